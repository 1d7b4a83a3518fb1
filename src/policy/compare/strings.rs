//! Finds the shortest text that takes some automata to a goal, or shows that there is none.
//!
//! A pattern cannot tell apart the characters that it does not name, so a small alphabet stands for all of Unicode.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::hash::Hash;
use std::time::Instant;

use super::glob::{Glob, Position};
use crate::policy::fold;

const MAX_STATES: usize = 200_000;

/// The characters outside ASCII whose folded or lower-case form holds an ASCII character.
const FOLD_TO_ASCII: &str = "\u{df}\u{130}\u{149}\u{17f}\u{37e}\u{1e9a}\u{1e9e}\u{1fef}\u{212a}\
                             \u{fb00}\u{fb01}\u{fb02}\u{fb03}\u{fb04}\u{fb05}\u{fb06}";

pub(super) enum Found<T> {
    Yes(T),
    /// It is proved that there is none.
    No,
    Unknown,
}

impl<T> Found<T> {
    pub(super) fn and_then<U>(self, next: impl FnOnce(T) -> Found<U>) -> Found<U> {
        match self {
            Self::Yes(found) => next(found),
            Self::No => Found::No,
            Self::Unknown => Found::Unknown,
        }
    }
}

/// A symbol of the alphabet, in the form that each attribute has it.
pub(super) struct Letter {
    pub raw: String,
    pub lower: String,
    pub folded: String,
}

impl Letter {
    pub(super) fn new(raw: impl Into<String>) -> Self {
        let raw = raw.into();
        Self {
            lower: raw.to_lowercase(),
            folded: fold(&raw),
            raw,
        }
    }
}

/// One character that is not in `named` in either case, followed by those that are.
pub(super) fn alphabet(named: &BTreeSet<char>) -> Vec<String> {
    let is_free = |c: &char| !named.contains(c) && !named.contains(&c.to_ascii_uppercase());
    "xyzq0123456789"
        .chars()
        .chain('\u{4e00}'..='\u{9fff}')
        .find(is_free)
        .into_iter()
        .chain(named.iter().copied())
        .map(String::from)
        .collect()
}

pub(super) fn other_cases(named: &BTreeSet<char>) -> impl Iterator<Item = String> {
    named
        .iter()
        .flat_map(|c| [c.to_lowercase().to_string(), c.to_uppercase().to_string()])
}

/// The texts that folding turns into or out of the ASCII characters in `named`: a letter with a combining accent, or a
/// sign such as the Kelvin sign. With these, an alphabet covers all of Unicode for patterns in ASCII.
pub(super) fn folding_edge_cases(named: &BTreeSet<char>) -> Vec<String> {
    let ascii = named
        .iter()
        .filter(|c| c.is_ascii())
        .flat_map(|c| [c.to_ascii_lowercase(), c.to_ascii_uppercase()]);
    let accented = |base: char| {
        let merges = |text: &String| fold(text).starts_with(|first: char| !first.is_ascii());
        ('\u{300}'..='\u{36f}')
            .map(|accent| String::from_iter([base, accent]))
            .find(merges)
    };
    ascii
        .chain(FOLD_TO_ASCII.chars())
        .filter_map(accented)
        .chain(FOLD_TO_ASCII.chars().map(String::from))
        .collect()
}

/// A breadth-first search. Each start and each move is paired with the text that leads there.
pub(super) fn shortest<'a, S: Clone + Eq + Hash>(
    starts: Vec<(String, S)>,
    moves: impl Fn(&S) -> Vec<(&'a str, S)>,
    is_goal: impl Fn(&S) -> bool,
    deadline: Instant,
) -> Found<String> {
    let mut seen: HashSet<S> = starts.iter().map(|(_, state)| state.clone()).collect();
    let mut queue = VecDeque::from(starts);
    while let Some((text, state)) = queue.pop_front() {
        if is_goal(&state) {
            return Found::Yes(text);
        }
        if seen.len() > MAX_STATES || Instant::now() > deadline {
            return Found::Unknown;
        }
        for (piece, next) in moves(&state) {
            if seen.insert(next.clone()) {
                queue.push_back((format!("{text}{piece}"), next));
            }
        }
    }
    Found::No
}

/// Finds a text that matches each pattern that is paired with `true`, and no pattern that is paired with `false`.
pub(super) fn text(constraints: &[(Glob, bool)], deadline: Instant) -> Found<String> {
    let alphabet = alphabet(&constraints.iter().flat_map(|(glob, _)| glob.characters()).collect());
    let read = |state: &[Position], letter: &str| -> Option<Vec<Position>> {
        let next = |((glob, wanted), at): (&(Glob, bool), &Position)| {
            Some(glob.read(*at, letter)).filter(|at| !glob.rules_out(*at, *wanted))
        };
        constraints.iter().zip(state).map(next).collect()
    };
    shortest(
        vec![(
            String::new(),
            constraints.iter().map(|(glob, _)| glob.start()).collect::<Vec<_>>(),
        )],
        |state| {
            alphabet
                .iter()
                .filter_map(|letter| Some((letter.as_str(), read(state, letter)?)))
                .collect()
        },
        |state| {
            constraints
                .iter()
                .zip(state)
                .all(|((glob, wanted), at)| glob.accepts(*at) == *wanted)
        },
        deadline,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_other_character_folds_to_ascii() {
        let reaches_ascii = |c: &char| {
            let letter = Letter::new(*c);
            letter.lower.chars().chain(letter.folded.chars()).any(|c| c.is_ascii())
        };
        assert_eq!(
            ('\u{80}'..=char::MAX).filter(reaches_ascii).collect::<String>(),
            FOLD_TO_ASCII
        );
    }
}
