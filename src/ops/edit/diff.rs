//! A unified diff, laid out as JavaScript's `diff` package does it.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, capture_diff_slices_deadline, group_diff_ops};

use crate::base::control::CallControl;
use crate::base::failure::Outcome;

const CONTEXT_LINES: usize = 4;
/// The greedy search needs memory for the square of this.
const MAX_GREEDY_CHANGES: usize = 2000;

pub(super) fn unified(path: &str, before: &str, after: &str, control: &CallControl) -> Outcome<String> {
    let [old, new] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let steps = greedy(&old, &new, control)?.unwrap_or_else(|| {
        capture_diff_slices_deadline(
            Algorithm::Myers,
            &old,
            &new,
            Some(Instant::now() + Duration::from_secs(2)),
        )
    });
    let mut diff = format!(
        "Index: {path}\n{}\n--- {path}\toriginal\n+++ {path}\tmodified\n",
        "=".repeat(67)
    );
    for hunk in group_diff_ops(steps, CONTEXT_LINES) {
        let span = |side: fn(&DiffOp) -> Range<usize>| {
            let length: usize = hunk.iter().map(|step| side(step).len()).sum();
            format!(
                "{},{length}",
                hunk.first().map_or(0, |step| side(step).start) + usize::from(length > 0)
            )
        };
        diff += &format!("@@ -{} +{} @@\n", span(DiffOp::old_range), span(DiffOp::new_range));
        for change in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            let line = change.value();
            let marker = if line.ends_with('\n') {
                ""
            } else {
                "\n\\ No newline at end of file\n"
            };
            diff += &format!("{}{line}{marker}", change.tag());
        }
    }
    Ok(diff)
}

/// Myers's forward search. Where several diffs are equally short, `similar` picks another than
/// that package does. `None` if too many lines differ.
#[expect(
    clippy::indexing_slicing,
    reason = "round d has d + 1 entries, and only its neighbours are looked up"
)]
fn greedy(old: &[&str], new: &[&str], control: &CallControl) -> Outcome<Option<Vec<DiffOp>>> {
    // `rounds[d][r]` is how far into `old` a path of `d` changes gets, `r` of them removals.
    let mut rounds: Vec<Vec<usize>> = Vec::new();
    let adds = |last: &[usize], r: usize| r == 0 || (r < last.len() && last[r - 1] < last[r]);
    let mut r = 'search: loop {
        control.check()?;
        let d = rounds.len();
        if d > MAX_GREEDY_CHANGES {
            return Ok(None);
        }
        let mut round = Vec::with_capacity(d + 1);
        for r in 0..=d {
            let mut x = rounds
                .last()
                .map_or(0, |last| if adds(last, r) { last[r] } else { last[r - 1] + 1 });
            while old.get(x).is_some_and(|line| new.get(x + d - 2 * r) == Some(line)) {
                x += 1;
            }
            if x >= old.len() && x + d - 2 * r >= new.len() {
                break 'search r;
            }
            round.push(x);
        }
        rounds.push(round);
    };
    let mut steps = Vec::new();
    let mut end = old.len();
    for (d, last) in rounds.iter().enumerate().rev() {
        let removed = usize::from(!adds(last, r));
        r -= removed;
        let x = last[r];
        let y = last[r] + d - 2 * r;
        let added = 1 - removed;
        steps.push(DiffOp::Equal {
            old_index: x + removed,
            new_index: y + added,
            len: end - x - removed,
        });
        steps.push(DiffOp::Replace {
            old_index: x,
            old_len: removed,
            new_index: y,
            new_len: added,
        });
        end = x;
    }
    steps.push(DiffOp::Equal {
        old_index: 0,
        new_index: 0,
        len: end,
    });
    Ok(Some(
        steps
            .into_iter()
            .rev()
            .filter(|step| !matches!(step, DiffOp::Equal { len: 0, .. }))
            .collect(),
    ))
}
