//! Carries the indentation of an edit over to a file that is indented otherwise, where only one result is possible.

use std::collections::{BTreeMap, HashMap, HashSet};

pub(super) fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start().len()]
}

pub(super) fn has_text(line: &&str) -> bool {
    !line.trim().is_empty()
}

/// The lines that an edit puts after its first one. If the old text lacks some of the file's indentation, so may they.
#[derive(Default)]
pub(super) struct AddedLines {
    /// The indentation of the first, if the line before it opens a block.
    block_width: Option<usize>,
    /// The first that is indented just like the old text.
    sibling: Option<Sibling>,
}

enum Sibling {
    Statement,
    /// A function or class after a blank line, which may well belong further out.
    Definition,
}

impl AddedLines {
    pub(super) fn of(old: &str, new: &str) -> Self {
        let is_indented = |line: &str| has_text(&line) && !indent(line).is_empty();
        let quotes_indentation = old.lines().skip(1).any(is_indented);
        if quotes_indentation && !is_indented(old) {
            // It quotes the file's indentation, and only begins at the first word.
            return Self::default();
        }
        let quoted = HashSet::<&str>::from_iter(old.lines().skip(1));
        let opening = new.lines().next().unwrap_or_default().trim();
        let is_code = |line: &&str| has_text(line) && !line.trim_start().starts_with(['#', '/']);
        let first = new.lines().skip(1).find(is_code).unwrap_or_default();
        let is_item_with_more = opening.starts_with("- ") && !first.trim_start().starts_with("- ");
        let opens_block = opening.ends_with([':', '{', '(', '[']) || is_item_with_more;

        let pairs = new.lines().zip(new.lines().skip(1));
        let added = pairs.filter(|(_, line)| is_code(line) && !quoted.contains(line));
        let is_closer = |line: &str| line.trim_start().starts_with(['}', ')', ']']);
        // A part of the indentation, with none quoted in full, suggests that the whole edit is written to another step.
        let has_other_step = is_indented(old) && !quotes_indentation;
        let mut level = added
            .filter(|(_, line)| indent(line) == indent(old) || has_other_step && is_indented(line))
            // A bracket that the edit has not opened takes it out of the block that the old text lies in.
            .take_while(|(_, line)| opens_block || !is_closer(line));
        let kind = |(above, line): (&str, &str)| {
            let defines = ["def ", "async def ", "class ", "@"]
                .iter()
                .any(|start| line.starts_with(start));
            match defines && !has_text(&above) {
                true => Sibling::Definition,
                false => Sibling::Statement,
            }
        };
        Self {
            block_width: (opens_block && is_indented(first) && !quoted.contains(first)).then(|| indent(first).len()),
            sibling: level.find(|(_, line)| !is_closer(line)).map(kind),
        }
    }

    /// `in_file` is the whole indentation of the line at which the old text begins. `next` gives the first line with
    /// text after the old text.
    pub(super) fn seem_misplaced<'a>(&self, in_file: &str, next: impl FnOnce() -> Option<&'a str>) -> bool {
        self.block_width.is_some_and(|width| width <= in_file.len())
            || self.sibling.as_ref().is_some_and(|sibling| match sibling {
                Sibling::Statement => true,
                Sibling::Definition => next().is_some_and(|next| !indent(next).is_empty()),
            })
    }
}

/// Lines of a file that an edit has quoted with other white space.
pub(super) struct Passage<'a> {
    pub in_file: &'a [&'a str],
    pub quoted: &'a [&'a str],
    /// The next line of the file that has text.
    pub next: Option<&'a str>,
    /// One level, as [`usual_step`] gives it for the file.
    pub file_step: Option<&'a str>,
}

impl Passage<'_> {
    /// `new`, indented as the file is. `None` if the quoted lines do not show where each of its lines belongs.
    pub(super) fn reindent(&self, new: &str) -> Option<String> {
        let pairs = self.quoted.iter().zip(self.in_file).filter(|(line, _)| has_text(line));
        let mut levels = BTreeMap::new();
        for (quoted, in_file) in pairs.clone() {
            if *levels.entry(indent(quoted)).or_insert(indent(in_file)) != indent(in_file) {
                return None;
            }
        }
        let is_same = levels.iter().all(|(quoted, in_file)| quoted == in_file);
        let mut widths = Vec::from_iter(levels.iter().map(|(quoted, in_file)| (quoted.len(), in_file.len())));
        widths.sort_unstable();
        if !is_same && !widths.is_sorted_by(|a, b| a.1 < b.1) {
            return None;
        }
        let scale = self.scale(&widths, new);
        // A line that is only quoted keeps the spaces at its end, which mean a line break in Markdown.
        let unchanged = HashMap::<_, _>::from_iter(pairs);
        let place = |line: &str| match (unchanged.get(&line), levels.get(indent(line))) {
            (Some(in_file), _) => Some(in_file.to_string()),
            _ if is_same || !has_text(&line) => Some(line.into()),
            (_, Some(known)) => Some([known, line.trim_start()].concat()),
            _ => Some(scale.as_ref()?.in_file(indent(line).len())? + line.trim_start()),
        };
        Some(new.split('\n').map(place).collect::<Option<Vec<_>>>()?.join("\n"))
    }

    /// `widths` has each quoted level and the file's, from the shallowest.
    fn scale(&self, widths: &[(usize, usize)], new: &str) -> Option<Scale> {
        let new_lines = new.split('\n').filter(has_text);
        let edit_blank = only_blank(self.quoted.iter().copied().chain(new_lines.clone()))?;
        let in_file = self.in_file.iter().copied().filter(has_text).map(indent);
        let (&base, deeper) = widths.split_first()?;
        let Some(second) = deeper.first() else {
            // One level shows no step, so each side's own step must do. Neither tells where a shallower line belongs.
            let edit_step = usual_step(new_lines.clone()).filter(|step| ["\t", "  ", "    "].contains(step))?;
            let file_step = self.file_step?;
            let fits_next = |next| indent(next).len() <= base.1 || indent(next).len() == base.1 + file_step.len();
            let is_certain = indent(new_lines.clone().next()?).len() == base.0
                && new_lines.clone().all(|line| indent(line).len() >= base.0)
                && self.next.is_none_or(fits_next);
            let blank = only_blank(in_file.chain([file_step])).filter(|_| is_certain)?;
            return Some(Scale {
                base,
                step: (edit_step.len(), file_step.len()),
                blank,
            });
        };
        let blank = only_blank(in_file)?;
        let step = (second.0 - base.0, second.1 - base.1);
        // If the edit is only shifted, lines that are aligned within a level shift with it.
        let is_shifted = step.0 == step.1 && blank == edit_blank;
        let scale = Scale {
            base,
            step: if is_shifted { (1, 1) } else { step },
            blank,
        };
        let fits = |level: &(usize, usize)| scale.in_file(level.0).is_some_and(|indent| indent.len() == level.1);
        deeper.iter().all(fits).then_some(scale)
    }
}

/// In each pair, the edit's width comes first and the file's second.
struct Scale {
    base: (usize, usize),
    step: (usize, usize),
    /// What the file indents with.
    blank: &'static str,
}

impl Scale {
    fn in_file(&self, width: usize) -> Option<String> {
        let distance = width.abs_diff(self.base.0);
        let shift = distance.checked_div(self.step.0)? * self.step.1;
        let in_file = if width < self.base.0 {
            self.base.1.checked_sub(shift)?
        } else {
            self.base.1 + shift
        };
        (distance.is_multiple_of(self.step.0) && in_file <= MAX_WIDTH).then(|| self.blank.repeat(in_file))
    }
}

/// Scaling multiplies widths, so they need a bound.
const MAX_WIDTH: usize = 256;

/// `None` if tabs and spaces are mixed.
fn only_blank<'a>(lines: impl Iterator<Item = &'a str> + Clone) -> Option<&'static str> {
    let is_only = |blank: &&str| {
        lines
            .clone()
            .all(|line| indent(line).trim_start_matches(*blank).is_empty())
    };
    [" ", "\t"].into_iter().find(is_only)
}

/// What most lines add to the indentation of the line before them, of those that add any.
pub(super) fn usual_step<'a>(lines: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
    let indents = lines.filter(has_text).map(indent);
    let steps = indents
        .clone()
        .zip(indents.skip(1))
        .filter_map(|(above, own)| own.strip_prefix(above).filter(|step| !step.is_empty()));
    let mut counts = HashMap::new();
    for step in steps {
        *counts.entry(step).or_insert(0_usize) += 1;
    }
    let total: usize = counts.values().sum();
    counts
        .into_iter()
        .find(|(_, count)| 2 * count > total)
        .map(|(step, _)| step)
}
