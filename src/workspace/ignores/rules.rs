//! The patterns of one ignore file, matched as git matches them.

use std::collections::HashMap;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};

use crate::base::control::CallControl;
use crate::base::failure::Outcome;

/// gix-glob gives up on a pattern with 64, and reports no match.
pub(super) const MAX_STARS: usize = 60;
/// Each one can double the time of a match, which cannot be interrupted.
pub(super) const MAX_DOUBLE_STARS: usize = 8;

pub(super) struct Rules {
    patterns: Vec<Pattern>,
    /// The numbers of the patterns that match only paths with one [`ending`], so that a path is not tried on all.
    by_ending: HashMap<Vec<u8>, Vec<usize>>,
    others: Vec<usize>,
}

/// An entry to match, by its path below the folder of the rules.
pub(super) struct Candidate<'a> {
    pub path: &'a [u8],
    pub ending: &'a [u8],
    pub is_folder: bool,
    pub case: Case,
}

/// What follows the last dot or slash, in lower case.
pub(super) fn ending(text: &[u8]) -> Vec<u8> {
    let start = memchr::memrchr2(b'.', b'/', text).map_or(0, |at| at + 1);
    text.split_at(start).1.to_ascii_lowercase()
}

impl Rules {
    /// `None` if there are more than `max_patterns`, or one has too many stars.
    pub(super) fn parse(text: &[u8], max_patterns: usize) -> Option<Self> {
        let mut rules = Self {
            patterns: Vec::new(),
            by_ending: HashMap::new(),
            others: Vec::new(),
        };
        // Git drops a carriage return at the very end too.
        let text = [text, b"\n"].concat();
        for (number, (pattern, ..)) in gix_ignore::parse(&text, false).enumerate() {
            let stars = || pattern.text.split(|byte| *byte != b'*').filter(|run| !run.is_empty());
            let double_stars = stars().filter(|run| run.len() > 1).count();
            if number == max_patterns || stars().count() > MAX_STARS || double_stars > MAX_DOUBLE_STARS {
                return None;
            }
            let ending = ending(&pattern.text);
            if ending.iter().any(|byte| br"*?[]\".contains(byte)) {
                rules.others.push(number);
            } else {
                rules.by_ending.entry(ending).or_default().push(number);
            }
            rules.patterns.push(pattern);
        }
        Some(rules)
    }

    pub(super) fn count(&self) -> usize {
        self.patterns.len()
    }

    /// Whether the last pattern that matches ignores the entry. `None` if none matches.
    pub(super) fn verdict(&self, entry: &Candidate, control: &CallControl) -> Outcome<Option<bool>> {
        let name_start = memchr::memrchr(b'/', entry.path).map(|slash| slash + 1);
        let matches = |pattern: &&Pattern| {
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            pattern.matches_repo_relative_path(entry.path.into(), name_start, Some(entry.is_folder), entry.case, mode)
        };
        let mut last: Option<(usize, &Pattern)> = None;
        for numbers in self.by_ending.get(entry.ending).into_iter().chain([&self.others]) {
            for (tried, &number) in numbers.iter().rev().enumerate() {
                if last.is_some_and(|(later, _)| later > number) {
                    break;
                }
                if tried % 256 == 255 {
                    control.check()?;
                }
                last = self
                    .patterns
                    .get(number)
                    .filter(matches)
                    .map(|pattern| (number, pattern))
                    .or(last);
            }
        }
        Ok(last.map(|(_, pattern)| !pattern.is_negative()))
    }
}
