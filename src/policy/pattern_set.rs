//! Tells which of many `like` patterns match a text.
//!
//! The patterns form a trie, which regex-automata runs as a lazy DFA. The paths of a walk differ only in their last
//! name, so it goes on from the state that it had after the last text's folder.

use std::collections::BTreeSet;
use std::collections::hash_map::{Entry, HashMap};

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{Builder, NFA, Transition};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

/// The bytes that a whole text must have. `None` stands for any run of bytes.
pub(super) type Pattern = Vec<Option<u8>>;

pub(super) struct PatternSet(DFA);

/// The part of a set's automaton that has been built, and where it stood after the last folder.
pub(super) struct Progress {
    cache: Cache,
    folder: String,
    /// With the cache's count of clearings at that time, since a later one makes the state void.
    after_folder: Option<(LazyStateID, usize)>,
}

impl PatternSet {
    /// `None` if the patterns are too large.
    pub(super) fn new(patterns: &BTreeSet<Pattern>) -> Option<Self> {
        let config = DFA::config().match_kind(MatchKind::All).skip_cache_capacity_check(true);
        let dfa = DFA::builder().configure(config).build_from_nfa(trie(patterns)?);
        dfa.ok().map(Self)
    }

    pub(super) fn start(&self) -> Progress {
        Progress {
            cache: self.0.create_cache(),
            folder: String::new(),
            after_folder: None,
        }
    }

    /// The indexes of the patterns that match, in no set order. `None` if the automaton gave up.
    pub(super) fn matches(&self, progress: &mut Progress, text: &str) -> Option<impl Iterator<Item = usize>> {
        let cache = &mut progress.cache;
        // A folder's path ends with a slash, which is a part of its own name.
        let before_end = text.strip_suffix('/').unwrap_or(text);
        let slash = memchr::memrchr(b'/', before_end.as_bytes());
        let (folder, name) = text.split_at(slash.map_or(0, |at| at + 1));
        // A text with no folder starts anew, which is quicker than comparing two empty strings.
        let after_folder = match progress.after_folder {
            Some((state, clearings))
                if slash.is_some() && clearings == cache.clear_count() && progress.folder == folder =>
            {
                state
            }
            _ => {
                let start = self.0.start_state(cache, &start::Config::new().anchored(Anchored::Yes));
                let state = self.read(cache, start.ok()?, folder)?;
                folder.clone_into(&mut progress.folder);
                progress.after_folder = Some((state, cache.clear_count()));
                state
            }
        };
        let after_name = self.read(cache, after_folder, name)?;
        // A match shows one step after its last byte.
        let end = self.0.next_eoi_state(cache, after_name).ok()?;
        let count = if end.is_match() {
            self.0.match_len(cache, end)
        } else {
            0
        };
        Some((0..count).map(move |index| self.0.match_pattern(cache, end, index).as_usize()))
    }

    fn read(&self, cache: &mut Cache, state: LazyStateID, text: &str) -> Option<LazyStateID> {
        let mut bytes = text.bytes();
        bytes.try_fold(state, |state, byte| self.0.next_state(cache, state, byte).ok())
    }
}

/// As regular expressions, each pattern would have a start of its own, and every new step would have to try them all.
fn trie(patterns: &BTreeSet<Pattern>) -> Option<NFA> {
    let mut builder = Builder::new();
    let root = builder.add_union(Vec::new()).ok()?;
    let mut children = HashMap::new();
    for pattern in patterns {
        let mut node = root;
        for part in pattern {
            node = match children.entry((node, *part)) {
                Entry::Occupied(child) => *child.get(),
                Entry::Vacant(place) => {
                    let next = builder.add_union(Vec::new()).ok()?;
                    let start = part.unwrap_or(u8::MIN);
                    let end = part.unwrap_or(u8::MAX);
                    let step = builder.add_range(Transition { start, end, next }).ok()?;
                    builder.patch(node, step).ok()?;
                    if part.is_none() {
                        // A wildcard may take no byte, or more.
                        builder.patch(node, next).ok()?;
                        builder.patch(next, step).ok()?;
                    }
                    *place.insert(next)
                }
            };
        }
        builder.start_pattern().ok()?;
        let matched = builder.add_match().ok()?;
        builder.patch(node, matched).ok()?;
        builder.finish_pattern(root).ok()?;
    }
    builder.build(root, root).ok()
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_set, vec};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use regex::RegexSet;

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_agrees_with_regular_expressions_whatever_came_before(
            // The star sorts first, as a wildcard does.
            globs in btree_set("[aé/*]{0,5}", 1..12),
            texts in vec("(/|/a/|/é/a/)?[aé]{0,3}/?", 1..20),
            is_cache_tiny: bool,
        ) {
            let pattern = |glob: &String| glob.bytes().map(|byte| (byte != b'*').then_some(byte)).collect();
            let mut set = PatternSet::new(&globs.iter().map(pattern).collect()).unwrap();
            if is_cache_tiny {
                let config = set.0.get_config().clone().cache_capacity(0);
                set.0 = DFA::builder().configure(config).build_from_nfa(set.0.get_nfa().clone()).unwrap();
            }
            let oracle = RegexSet::new(globs.iter().map(|glob| format!("^{}$", glob.replace('*', ".*")))).unwrap();
            let mut progress = set.start();
            for text in &texts {
                let found = BTreeSet::from_iter(set.matches(&mut progress, text).unwrap());
                prop_assert_eq!(found, BTreeSet::from_iter(oracle.matches(text)), "{}", text);
            }
        }
    }
}
