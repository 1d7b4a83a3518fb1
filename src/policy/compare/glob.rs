//! A `like` pattern as an automaton, which reads a text one character at a time.

#![expect(clippy::indexing_slicing, reason = "a position is at most the pattern's length")]

use cedar_policy_core::ast::PatternElem;

/// Each `None` is a wildcard. No two wildcards are adjacent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Glob(Vec<Option<char>>);

/// How much of the pattern is matched, or `None` if it never will be.
pub(super) type Position = Option<u32>;

impl Glob {
    fn new(parts: impl IntoIterator<Item = Option<char>>) -> Self {
        let mut parts = Vec::from_iter(parts);
        parts.dedup_by(|a, b| a.is_none() && b.is_none());
        Self(parts)
    }

    pub(super) fn from_cedar<'a>(pattern: impl Iterator<Item = &'a PatternElem>) -> Self {
        Self::new(pattern.map(|part| match part {
            PatternElem::Char(c) => Some(*c),
            PatternElem::Wildcard => None,
        }))
    }

    pub(super) fn exactly(text: &str) -> Self {
        Self::new(text.chars().map(Some))
    }

    /// Matches `start` literally and then `pattern`, in which `*` is a wildcard.
    pub(super) fn after(start: &str, pattern: &str) -> Self {
        Self::new(
            start
                .chars()
                .map(Some)
                .chain(pattern.chars().map(|c| (c != '*').then_some(c))),
        )
    }

    pub(super) fn characters(&self) -> impl Iterator<Item = char> {
        self.0.iter().flatten().copied()
    }

    /// The text before the first wildcard.
    pub(super) fn prefix(&self) -> String {
        self.0.iter().map_while(|part| *part).collect()
    }

    /// The one text that matches, if there is no wildcard.
    pub(super) fn only_match(&self) -> Option<String> {
        self.0.iter().copied().collect()
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.accepts(self.read(self.start(), text))
    }

    pub(super) fn start(&self) -> Position {
        self.skip_wildcard(0)
    }

    pub(super) fn read(&self, from: Position, text: &str) -> Position {
        text.chars().try_fold(from?, |at, c| self.step(at as usize, c))
    }

    pub(super) fn accepts(&self, at: Position) -> bool {
        at == Some(self.0.len() as u32)
    }

    /// Whether the result of the match cannot be `wanted`, whatever text follows.
    pub(super) fn rules_out(&self, at: Position, wanted: bool) -> bool {
        if wanted {
            at.is_none()
        } else {
            self.accepts(at) && self.0.last() == Some(&None)
        }
    }

    fn skip_wildcard(&self, at: usize) -> Position {
        Some((at + usize::from(self.0.get(at) == Some(&None))) as u32)
    }

    /// On a mismatch, it falls back to the longest overlap since the last wildcard, as Knuth-Morris-Pratt does.
    fn step(&self, at: usize, c: char) -> Position {
        let parts = &self.0;
        if parts.get(at) == Some(&Some(c)) {
            return self.skip_wildcard(at + 1);
        }
        let start = parts[..at].iter().rposition(Option::is_none)? + 1;
        let overlaps = |last: &usize| parts[*last] == Some(c) && parts[..at].ends_with(&parts[start..*last]);
        Some((start..at).rev().find(overlaps).map_or(start, |last| last + 1) as u32)
    }
}

#[cfg(test)]
mod tests {
    use cedar_policy_core::ast::Pattern;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_glob_matches_what_cedar_matches(pattern in "[aab*]{0,7}", text in "[aab]{0,9}") {
            let parts = pattern.chars().map(|c| if c == '*' { PatternElem::Wildcard } else { PatternElem::Char(c) });
            let cedar = Pattern::from(parts.collect::<Vec<_>>());
            prop_assert_eq!(Glob::after("", &pattern).matches(&text), cedar.wildcard_match(&text));
        }
    }
}
