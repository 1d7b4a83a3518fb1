//! A `like` pattern as an automaton, which reads a text one character at a time.

#![expect(clippy::indexing_slicing, reason = "a position is at most the pattern's length")]

/// `None` is a wildcard, and no two are adjacent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Glob(Vec<Option<char>>);

/// How much of the pattern is matched, or `None` if it never will be.
pub(super) type Position = Option<u32>;

impl Glob {
    pub(super) fn new(parts: impl IntoIterator<Item = Option<char>>) -> Self {
        let mut parts = Vec::from_iter(parts);
        parts.dedup_by(|a, b| a.is_none() && b.is_none());
        Self(parts)
    }

    pub(super) fn exactly(text: &str) -> Self {
        Self::new(text.chars().map(Some))
    }

    /// `start` as it is, and then `pattern`, in which `*` is a wildcard.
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

    /// What comes before any wildcard.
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
        self.settle(0)
    }

    pub(super) fn read(&self, from: Position, text: &str) -> Position {
        text.chars().try_fold(from?, |at, c| self.step(at as usize, c))
    }

    pub(super) fn accepts(&self, at: Position) -> bool {
        at == Some(self.0.len() as u32)
    }

    /// Whether the answer will not be `wanted`, whatever follows.
    pub(super) fn rules_out(&self, at: Position, wanted: bool) -> bool {
        if wanted {
            at.is_none()
        } else {
            self.accepts(at) && self.0.last() == Some(&None)
        }
    }

    fn settle(&self, at: usize) -> Position {
        Some((at + usize::from(self.0.get(at) == Some(&None))) as u32)
    }

    /// Past a wildcard, nothing before it matters. On a mismatch, keep the longest overlap since then.
    fn step(&self, at: usize, c: char) -> Position {
        let parts = &self.0;
        if parts.get(at) == Some(&Some(c)) {
            return self.settle(at + 1);
        }
        let start = parts[..at].iter().rposition(Option::is_none)? + 1;
        let overlaps = |last: &usize| parts[*last] == Some(c) && parts[..at].ends_with(&parts[start..*last]);
        Some((start..at).rev().find(overlaps).map_or(start, |last| last + 1) as u32)
    }
}

#[cfg(test)]
mod tests {
    use cedar_policy_core::ast::{Pattern, PatternElem};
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
