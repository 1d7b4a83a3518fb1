//! Finds the one place that an edit means: exactly, or else by lines whose indentation may differ.

use std::ops::Range;

use super::nearest;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Failure, Outcome};
use crate::secrets::mask_around;

/// The range of `text` to replace, and what with. It neither begins nor ends inside one of the sorted `masks`.
pub(super) fn find(
    text: &str,
    masks: &[Range<usize>],
    old: &str,
    new: &str,
    control: &CallControl,
) -> Outcome<(Range<usize>, String)> {
    if old.is_empty() && !text.is_empty() {
        return Err(Code::Validation.because("ambiguous_edit", "oldText is empty. Quote the text next to the place."));
    }
    // Occurrences that overlap are as ambiguous as any others.
    let mut starts = Vec::new();
    let mut from = 0;
    while let Some(start) = text
        .get(from..)
        .and_then(|rest| rest.find(old))
        .map(|offset| from + offset)
    {
        control.check()?;
        starts.push(start);
        from = start + old.chars().next().map_or(1, char::len_utf8);
    }
    let mask_cut_by = |start: usize| mask_around(masks, start).or(mask_around(masks, start + old.len()));
    let cut = starts.iter().find_map(|start| mask_cut_by(*start));
    starts.retain(|start| mask_cut_by(*start).is_none());
    if let Some(mask) = cut.filter(|_| starts.is_empty()) {
        let mask = &text[mask.clone()];
        let message = format!("oldText begins or ends inside the mask {mask}. Quote all of the mask, or none of it.");
        return Err(Code::Validation.because("altered_mask", message));
    }
    match starts[..] {
        [] => by_lines(text, old, new, control),
        [start] => Ok((start..start + old.len(), new.into())),
        _ => Err(ambiguous(
            starts.iter().map(|&start| text[..start].matches('\n').count()),
        )),
    }
}

fn ambiguous(lines: impl ExactSizeIterator<Item = usize>) -> Failure {
    let count = lines.len();
    let first: Vec<String> = lines.take(10).map(|line| (line + 1).to_string()).collect();
    let more = if count > first.len() { " and later" } else { "" };
    let message = format!(
        "oldText matches {count} times, at lines {}{more}. Add the text around it until it matches once.",
        first.join(", ")
    );
    Code::Validation.because("ambiguous_edit", message)
}

fn by_lines(text: &str, old: &str, new: &str, control: &CallControl) -> Outcome<(Range<usize>, String)> {
    let without_last_newline = old.strip_suffix('\n');
    let lines = Vec::from_iter(text.split('\n'));
    let wanted = Vec::from_iter(without_last_newline.unwrap_or(old).split('\n'));
    // What follows the last newline has none of its own.
    let candidates = lines
        .split_at(lines.len() - usize::from(without_last_newline.is_some()))
        .0;
    let mut places = Vec::new();
    for (first, window) in candidates.windows(wanted.len()).enumerate() {
        control.check()?;
        if window
            .iter()
            .zip(&wanted)
            .all(|(line, wanted)| line.trim() == wanted.trim())
        {
            places.push((first, window));
        }
    }
    let (first, found) = match places[..] {
        [] => return Err(Code::Validation.because("no_match", nearest::describe(text, &wanted, control)?)),
        [place] => place,
        _ => return Err(ambiguous(places.iter().map(|(first, _)| *first))),
    };

    let new_lines = Vec::from_iter(new.split('\n'));
    let units = Units {
        of_edit: unit(wanted.iter().chain(&new_lines)),
        of_file: unit(lines.iter()),
    };
    // Lines beyond those replaced are placed relative to the last of them.
    let pairs = found.iter().zip(&wanted);
    let anchors = pairs.clone().chain(pairs.clone().next_back().into_iter().cycle());
    let with: Vec<String> = new_lines
        .iter()
        .zip(anchors)
        .map(|(line, (file, old))| reindent(line, file, old, units))
        .collect();
    let length = |lines: &[&str]| lines.iter().map(|line| line.len() + 1).sum::<usize>();
    let start = length(lines.split_at(first).0);
    Ok((
        start..start + length(found) - usize::from(without_last_newline.is_none()),
        with.join("\n"),
    ))
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

/// One level of indentation.
#[derive(Clone, Copy)]
enum Unit {
    Tab,
    Spaces(usize),
}

/// `None` for a side that has no indented line.
#[derive(Clone, Copy)]
struct Units {
    of_edit: Option<Unit>,
    of_file: Option<Unit>,
}

fn unit<'a>(lines: impl Iterator<Item = &'a &'a str> + Clone) -> Option<Unit> {
    let indents = lines.filter(|line| !line.trim().is_empty()).map(|line| indent(line));
    if indents.clone().any(|indent| indent.contains('\t')) {
        return Some(Unit::Tab);
    }
    indents
        .map(|indent| indent.chars().count())
        .filter(|width| *width > 0)
        .min()
        .map(Unit::Spaces)
}

/// Indents the new `line` relative to `in_file` as the edit indents it relative to `in_edit`, its copy of that line.
fn reindent(line: &str, in_file: &str, in_edit: &str, units: Units) -> String {
    let body = line.trim_start();
    if body.is_empty() {
        return line.into();
    }
    let [own, base, old] = [line, in_file, in_edit].map(|line| indent(line).chars());
    let width = own.clone().count();
    let old_width = old.count();
    let distance = width.abs_diff(old_width);
    let (shift, deeper) = match (units.of_edit, units.of_file) {
        (Some(Unit::Tab), Some(Unit::Spaces(size))) => (distance * size, " ".repeat(distance * size)),
        (Some(Unit::Spaces(size)), Some(Unit::Tab)) => (distance / size, "\t".repeat(distance / size)),
        _ => (distance, own.skip(old_width).collect()),
    };
    if width >= old_width {
        return [base.as_str(), &deeper, body].concat();
    }
    base.clone()
        .take(base.count().saturating_sub(shift))
        .chain(body.chars())
        .collect()
}
