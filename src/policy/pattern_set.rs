//! Tells which of many patterns match a text.
//!
//! The paths of a walk differ only in their last name. So the automaton goes on from the state that it had after the
//! last text's folder, which `regex::RegexSet` cannot do.

use regex_automata::MatchKind;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::start;

const MAX_NFA_BYTES: usize = 10 << 20;

pub(super) struct PatternSet(DFA);

/// The part of a set's automaton that has been built, and where it stood after the last folder.
pub(super) struct Progress {
    cache: Cache,
    folder: Option<FolderState>,
}

struct FolderState {
    text: Vec<u8>,
    state: LazyStateID,
    matches: Vec<usize>,
    /// A state is void once the cache has been cleared again.
    clear_count: usize,
}

impl PatternSet {
    /// `None` if the patterns are too large.
    pub(super) fn new(patterns: &[&String]) -> Option<Self> {
        let nfa = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_NFA_BYTES));
        let config = DFA::config().match_kind(MatchKind::All).skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).thompson(nfa).build_many(patterns);
        dfa.ok().map(Self)
    }

    pub(super) fn start(&self) -> Progress {
        Progress {
            cache: self.0.create_cache(),
            folder: None,
        }
    }

    /// The indexes of the patterns that match, in order. `None` if the automaton gave up.
    pub(super) fn matches(&self, progress: &mut Progress, text: &str) -> Option<Vec<usize>> {
        let Progress { cache, folder: last } = progress;
        let text = text.as_bytes();
        // A folder's path ends with a slash, which is a part of its own name.
        let before_end = text.split_last().map_or(text, |(_, before)| before);
        let (folder, name) = text.split_at(memchr::memrchr(b'/', before_end).map_or(0, |at| at + 1));
        let known = match last.take() {
            Some(known) if known.text == folder && known.clear_count == cache.clear_count() => known,
            _ => {
                let mut matches = Vec::new();
                let start = self.0.start_state(cache, &start::Config::new()).ok()?;
                FolderState {
                    text: folder.into(),
                    state: self.advance(cache, start, folder, &mut matches)?,
                    matches,
                    clear_count: cache.clear_count(),
                }
            }
        };
        let known = last.insert(known);
        let mut matches = known.matches.clone();
        let state = self.advance(cache, known.state, name, &mut matches)?;
        // A match shows one step after its last byte.
        let end = self.0.next_eoi_state(cache, state).ok()?;
        if end.is_match() {
            matches.extend(self.matches_in(cache, end));
        }
        matches.sort_unstable();
        matches.dedup();
        Some(matches)
    }

    fn advance(
        &self,
        cache: &mut Cache,
        mut state: LazyStateID,
        bytes: &[u8],
        matches: &mut Vec<usize>,
    ) -> Option<LazyStateID> {
        for byte in bytes {
            state = self.0.next_state(cache, state, *byte).ok()?;
            if state.is_match() {
                matches.extend(self.matches_in(cache, state));
            }
        }
        Some(state)
    }

    fn matches_in(&self, cache: &Cache, state: LazyStateID) -> impl Iterator<Item = usize> {
        let indexes = 0..self.0.match_len(cache, state);
        indexes.map(move |index| self.0.match_pattern(cache, state, index).as_usize())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use regex::RegexSet;

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_agrees_with_a_regex_set_whatever_came_before(
            patterns in vec(r"\^?([aé/]|\(\?s:\.\*\)){0,4}\$?", 1..12),
            texts in vec("(/|/a/|/é/a/)?[aé]{0,3}/?", 1..20),
            is_cache_tiny: bool,
        ) {
            let mut set = PatternSet::new(&Vec::from_iter(&patterns)).unwrap();
            if is_cache_tiny {
                let config = set.0.get_config().clone().cache_capacity(0);
                set.0 = DFA::builder().configure(config).build_from_nfa(set.0.get_nfa().clone()).unwrap();
            }
            let oracle = RegexSet::new(&patterns).unwrap();
            let mut progress = set.start();
            for text in &texts {
                prop_assert_eq!(set.matches(&mut progress, text), Some(Vec::from_iter(oracle.matches(text))), "{}", text);
            }
        }
    }
}
