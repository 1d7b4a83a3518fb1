//! A unified diff, laid out as JavaScript's `diff` package does it.

use std::ops::Range;

use similar::{DiffOp, group_diff_ops};

use crate::base::control::CallControl;
use crate::base::failure::Outcome;

const CONTEXT_LINES: usize = 4;
/// The greedy search needs memory for the square of this.
const MAX_GREEDY_CHANGES: usize = 2000;
/// It compares no more lines than this for each line of the file, so that its time is linear.
const MAX_COMPARISONS_PER_LINE: usize = 16;

/// `origins` has, for each line of `after` that no edit touched, its index in `before`.
pub(super) fn unified(
    path: &str,
    before: &str,
    after: &str,
    origins: &[Option<u32>],
    control: &CallControl,
) -> Outcome<String> {
    let [old, new] = [before, after].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let steps = greedy(&old, &new, control)?.unwrap_or_else(|| by_origins(&old, &new, origins));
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

/// Takes all that lies between untouched lines as replaced, less its equal ends. This is linear, and not always shortest.
#[expect(
    clippy::indexing_slicing,
    reason = "the untouched lines are in order, and within both texts"
)]
fn by_origins(old: &[&str], new: &[&str], origins: &[Option<u32>]) -> Vec<DiffOp> {
    let pairs = origins.iter().zip(0..new.len());
    let untouched = pairs.filter_map(|(origin, y)| Some(((*origin)? as usize, y)));
    let mut steps = Vec::new();
    // Where the lines begin that are equal and have no step yet, and where the next gap begins.
    let mut equal_from = (0, 0);
    let mut gap = (0, 0);
    for (x, y) in untouched.chain([(old.len(), new.len())]) {
        let removed = &old[gap.0..x];
        let added = &new[gap.1..y];
        let lead = removed.iter().zip(added).take_while(|(a, b)| a == b).count();
        let ends = removed[lead..].iter().rev().zip(added[lead..].iter().rev());
        let trail = ends.take_while(|(a, b)| a == b).count();
        if removed != added {
            steps.push(DiffOp::Equal {
                old_index: equal_from.0,
                new_index: equal_from.1,
                len: gap.0 + lead - equal_from.0,
            });
            steps.push(DiffOp::Replace {
                old_index: gap.0 + lead,
                old_len: removed.len() - lead - trail,
                new_index: gap.1 + lead,
                new_len: added.len() - lead - trail,
            });
            equal_from = (x - trail, y - trail);
        }
        gap = (x + 1, y + 1);
    }
    steps.push(DiffOp::Equal {
        old_index: equal_from.0,
        new_index: equal_from.1,
        len: old.len() - equal_from.0,
    });
    steps.retain(|step| !matches!(step, DiffOp::Equal { len: 0, .. }));
    steps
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
    let mut comparisons_left = MAX_COMPARISONS_PER_LINE * old.len() + MAX_GREEDY_CHANGES.pow(2);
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
                comparisons_left -= 1;
                if comparisons_left == 0 {
                    return Ok(None);
                }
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
