//! Finds the places that an edit means: exactly, or else by lines whose indentation may differ.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::Finder;

use super::document::{Splice, newlines};
use super::indentation::{AddedLines, Passage, has_text, indent, usual_step};
use super::nearest;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Failure, Outcome};
use crate::secrets::mask_around;

const MAX_PLACES: usize = 100_000;

pub(crate) struct Edit<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// If not, `old` must match once.
    pub is_for_all: bool,
}

/// Fails if a text of this length is more than an edit may hold.
type RequireRoom<'a> = &'a dyn Fn(usize) -> Outcome<()>;

/// What to replace in `text`, in order. No range begins or ends inside one of the sorted `masks`.
pub(super) fn find<'a>(
    text: &str,
    masks: &[Range<usize>],
    edit: &Edit<'a>,
    require_room: RequireRoom,
    control: &CallControl,
) -> Outcome<Vec<Splice<'a>>> {
    if edit.old.is_empty() && !text.is_empty() {
        let message = "the old text is empty. Quote the text next to the place.";
        return Err(Code::Validation.because("ambiguous_edit", message));
    }
    let mut cut = None;
    let is_whole = |start: usize| {
        let mask = mask_around(masks, start).or(mask_around(masks, start + edit.old.len()));
        cut = cut.or(mask);
        mask.is_none()
    };
    let starts = occurrences(text, edit.old, edit.old.len(), edit, is_whole, control)?;
    if !starts.is_empty() {
        return exactly(text, starts, edit);
    }
    if let Some(mask) = cut {
        let mask = &text[mask.clone()];
        let message =
            format!("the old text begins or ends inside the mask {mask}. Quote all of the mask, or none of it.");
        return Err(Code::Validation.because("altered_mask", message));
    }
    by_lines(text, edit, require_room, control)
}

/// Where `wanted` begins in `text`. Occurrences that lie less than `stride` apart overlap.
fn occurrences(
    text: &str,
    wanted: &str,
    stride: usize,
    edit: &Edit,
    mut counts: impl FnMut(usize) -> bool,
    control: &CallControl,
) -> Outcome<Vec<usize>> {
    let finder = Finder::new(wanted);
    let mut starts = Vec::new();
    let mut from = 0;
    while starts.len() <= MAX_PLACES
        && let Some(offset) = text.as_bytes().get(from..).and_then(|rest| finder.find(rest))
    {
        control.check()?;
        let start = from + offset;
        from = start + 1;
        if counts(start) {
            starts.push(start);
            // One that overlaps the first makes an edit ambiguous too. To count all such would take quadratic time.
            if edit.is_for_all || starts.len() > 1 {
                from = start + stride.max(1);
            }
        }
    }
    if starts.len() > 1 && !edit.is_for_all {
        return Err(ambiguous(text, &starts));
    }
    if starts.len() > MAX_PLACES {
        let message = format!("the old text matches over {MAX_PLACES} times. Use fs_file_replace.");
        return Err(Code::LimitExceeded.because("too_many_matches", message));
    }
    Ok(starts)
}

fn line_number(text: &str, at: usize) -> usize {
    newlines(&text[..at]) + 1
}

fn ambiguous(text: &str, starts: &[usize]) -> Failure {
    let first = Vec::from_iter(starts.iter().take(10).map(|at| line_number(text, *at).to_string()));
    let over = if starts.len() > MAX_PLACES { "at least " } else { "" };
    let later = if starts.len() > first.len() { " and later" } else { "" };
    let message = format!(
        "the old text matches {over}{} times, at lines {}{later}. Add the text around it until it matches once.",
        starts.len(),
        first.join(", ")
    );
    Code::Validation.because("ambiguous_edit", message)
}

fn uncertain(text: &str, first_line: usize, line_count: usize) -> Failure {
    let message = format!(
        "the old text is indented otherwise than the file, so it is not certain where the new lines belong. \
         Quote whole lines, and indent both texts as these lines are, without their numbers:{}",
        nearest::numbered(text, first_line, line_count)
    );
    Code::Validation.because("uncertain_indentation", message)
}

/// The splices for exact matches. One that leaves out some of its first line's indentation is exact only by chance.
fn exactly<'a>(text: &str, starts: Vec<usize>, edit: &Edit<'a>) -> Outcome<Vec<Splice<'a>>> {
    let begins_with_text = edit.old.lines().next().is_some_and(|line| has_text(&line));
    let removes_lines = edit.new.is_empty() && edit.old.ends_with('\n');
    let added = AddedLines::of(edit.old, edit.new);
    let splice = |start: usize| {
        let mut range = start..start + edit.old.len();
        let before = begins_with_text.then(|| text[..start].trim_end_matches([' ', '\t']));
        let line_start = before.filter(|before| before.is_empty() || before.ends_with('\n'));
        if let Some(line_start) = line_start.map(str::len).filter(|at| *at < start) {
            let mut later = text[range.end..].lines().skip(usize::from(!edit.old.ends_with('\n')));
            if removes_lines {
                // What it leaves out would be added to the next line's indentation.
                range.start = line_start;
            } else if added.seem_misplaced(indent(&text[line_start..]), || later.find(has_text)) {
                return Err(uncertain(text, line_number(text, start) - 1, edit.old.lines().count()));
            }
        }
        Ok(Splice {
            range,
            with: edit.new.into(),
        })
    };
    starts.into_iter().map(splice).collect()
}

fn by_lines<'a>(text: &str, edit: &Edit, require_room: RequireRoom, control: &CallControl) -> Outcome<Vec<Splice<'a>>> {
    let without_last_newline = edit.old.strip_suffix('\n');
    let lines = Vec::from_iter(text.split('\n'));
    let quoted = Vec::from_iter(without_last_newline.unwrap_or(edit.old).split('\n'));
    // What follows the last newline has none of its own.
    let candidates = lines.split_at(lines.len() - usize::from(without_last_newline.is_some()));
    // With a newline on either side of each line, one search of the text finds whole lines.
    let trimmed = |lines: &[&str]| String::from_iter(lines.iter().flat_map(|line| ["\n", line.trim()]).chain(["\n"]));
    let searched = trimmed(candidates.0);
    let wanted = trimmed(&quoted);
    let starts = occurrences(&searched, &wanted, wanted.len() - 1, edit, |_| true, control)?;
    if starts.is_empty() {
        return Err(Code::Validation.because("no_match", nearest::describe(text, &quoted, control)?));
    }

    let quotes_text = quoted.iter().any(has_text);
    let file_step = usual_step(lines.iter().copied());
    let length = |lines: &[&str]| lines.iter().map(|line| line.len() + 1).sum::<usize>();
    let mut splices = Vec::new();
    // The lines from the last match on, and where they begin in `searched` and in `text`.
    let mut rest = lines.as_slice();
    let mut searched_at = 0;
    let mut text_at = 0;
    let mut new_bytes = 0;
    for start in starts {
        control.check()?;
        let passed = rest.split_off(..newlines(&searched[searched_at..start]));
        text_at += length(passed.unwrap_or_default());
        searched_at = start;
        let (in_file, after) = rest.split_at(quoted.len());
        let passage = Passage {
            in_file,
            quoted: &quoted,
            next: quotes_text.then(|| after.iter().copied().find(has_text)).flatten(),
            file_step,
        };
        let with = passage.reindent(edit.new);
        let with = with.ok_or_else(|| uncertain(text, lines.len() - rest.len(), quoted.len()))?;
        new_bytes += with.len();
        require_room(new_bytes)?;
        splices.push(Splice {
            range: text_at..text_at + length(in_file) - usize::from(without_last_newline.is_none()),
            with: Cow::Owned(with),
        });
    }
    Ok(splices)
}
