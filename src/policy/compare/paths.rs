//! Finds an entry whose attributes pass given checks, or proves that there is none.
//!
//! It builds absolute paths one character at a time, and feeds each check the characters that `Entry` would put into
//! its attribute.

#![expect(
    clippy::indexing_slicing,
    reason = "a state has one position for each constraint, and groups are ranges of those"
)]

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use super::check::{Attribute, Constraint};
use super::glob::Position;
use super::strings::{self, Found, Letter};
use crate::policy::{Entry, Kind};

/// Marks where the root ends. No path holds a NUL.
const END_OF_ROOT: &str = "\0/";

#[derive(Default)]
pub(super) struct Constraints<'a> {
    pub own: Vec<Constraint<'a>>,
    /// Some folder above the entry meets all of these.
    pub above: Vec<Constraint<'a>>,
    /// No folder above it meets all of any one of these.
    pub not_above: Vec<Vec<Constraint<'a>>>,
}

pub(super) fn find(constraints: &Constraints, roots: &[String], deadline: Instant) -> Found<Entry> {
    let all: Vec<Constraint> = [&constraints.own, &constraints.above]
        .into_iter()
        .chain(&constraints.not_above)
        .flatten()
        .copied()
        .collect();
    let mut end = 0;
    let mut range_of = |group: &Vec<Constraint>| {
        end += group.len();
        end - group.len()..end
    };
    let automaton = PathAutomaton {
        all: &all,
        own: range_of(&constraints.own),
        above: range_of(&constraints.above),
        not_above: constraints.not_above.iter().map(range_of).collect(),
    };

    let on_text = all
        .iter()
        .filter(|constraint| constraint.0.attribute != Attribute::Kind);
    // A dot is special whether or not a pattern names it.
    let named: BTreeSet<char> = on_text
        .flat_map(|constraint| constraint.0.glob.characters())
        .chain(['.'])
        .collect();
    let case_form = |constraint: &Constraint| match constraint.0.attribute {
        Attribute::Kind => None,
        Attribute::Extension | Attribute::Folded => Some(constraint.0.attribute),
        _ => Some(Attribute::Path),
    };
    let mixes_cases = all.iter().filter_map(case_form).collect::<BTreeSet<_>>().len() > 1;
    let letters = |is_thorough: bool| -> Vec<Letter> {
        let mut letters = strings::alphabet(&named);
        letters.extend(strings::other_cases(&named).filter(|_| mixes_cases));
        if is_thorough {
            letters.extend(strings::folding_edge_cases(&named));
        }
        let mut seen = BTreeSet::from(["/".to_owned(), "\0".to_owned()]);
        letters
            .into_iter()
            .filter(|letter| seen.insert(letter.clone()))
            .map(Letter::new)
            .collect()
    };

    // The attempts that give the simplest example come first. Only the last one has to cover every path.
    let attempts = roots
        .iter()
        .map(|root| (Some(root.as_str()), false))
        .chain([(None, false)]);
    let mut result = Found::No;
    for (root, is_thorough) in attempts.chain(mixes_cases.then_some((None, true))) {
        let letters = letters(is_thorough);
        for kind in Kind::ALL.into_iter().filter(|kind| automaton.must_try(*kind)) {
            match automaton.shortest_path(root, &letters, kind.name(), deadline) {
                Found::Yes(text) => return Found::Yes(entry(&text, kind)),
                Found::Unknown => result = Found::Unknown,
                Found::No => {}
            }
        }
    }
    // Outside ASCII, the letters above do not cover every way in which a name can fold.
    if mixes_cases && !named.iter().all(char::is_ascii) {
        Found::Unknown
    } else {
        result
    }
}

fn entry(text: &str, kind: Kind) -> Entry {
    let root = text
        .split(END_OF_ROOT)
        .next()
        .filter(|root| !root.is_empty())
        .unwrap_or("/");
    Entry::from_spelled(root, Path::new(&text.replace('\0', "")), kind)
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    at: Vec<Position>,
    in_root: bool,
    component: Component,
    in_extension: bool,
    /// Some folder in the text so far meets the constraints on a folder above.
    has_above: bool,
    /// The text so far is a folder that meets every constraint.
    is_wanted_folder: bool,
}

/// The last component so far. A path or a folder can end only after a `Name`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Component {
    Empty,
    Dot,
    DotDot,
    Name,
    /// A folder below which nothing may follow.
    Closed,
}

/// Runs the patterns of all the constraints at once. The ranges are indices into `all`.
struct PathAutomaton<'a> {
    all: &'a [Constraint<'a>],
    own: Range<usize>,
    above: Range<usize>,
    not_above: Vec<Range<usize>>,
}

impl PathAutomaton<'_> {
    /// Only a check on `kind` can tell a link from a file, so a link is tried only if a file is ruled out.
    fn must_try(&self, kind: Kind) -> bool {
        self.may_be(kind) && !(kind == Kind::Symlink && self.may_be(Kind::File))
    }

    fn may_be(&self, kind: Kind) -> bool {
        self.all[self.own.clone()]
            .iter()
            .filter(|(check, _)| check.attribute == Attribute::Kind)
            .all(|(check, wanted)| check.glob.matches(kind.name()) == *wanted)
    }

    fn shortest_path(&self, root: Option<&str>, letters: &[Letter], kind: &str, deadline: Instant) -> Found<String> {
        let moves = |state: &State| {
            if state.component == Component::Closed {
                return Vec::new();
            }
            let mut moves: Vec<_> = letters
                .iter()
                .map(|letter| (letter.raw.as_str(), self.letter(state, letter)))
                .collect();
            if state.component == Component::Name && state.in_root {
                moves.extend([
                    (END_OF_ROOT, self.end_root(state.clone())),
                    ("/", self.slash_in_root(state.clone())),
                ]);
            } else if state.component == Component::Name {
                moves.extend(self.slash(state).into_iter().map(|next| ("/", next)));
            }
            moves.retain(|(_, next)| !self.is_dead(next));
            moves
        };
        let is_goal = |state: &State| match kind {
            "directory" => state.is_wanted_folder,
            _ => !state.in_root && state.component == Component::Name && self.is_wanted(state, kind),
        };
        strings::shortest(self.starts(root), moves, is_goal, deadline)
    }

    fn starts(&self, root: Option<&str>) -> Vec<(String, State)> {
        let blank = State {
            at: self.all.iter().map(|(check, _)| check.glob.start()).collect(),
            in_root: true,
            component: Component::Empty,
            in_extension: false,
            has_above: self.above.is_empty(),
            is_wanted_folder: false,
        };
        let mut top = blank.clone();
        self.feed(&mut top, &[Attribute::Root], "/");
        let top = (END_OF_ROOT.to_owned(), self.end_root(top));
        match root {
            None => vec![top, ("/".into(), self.slash_in_root(blank))],
            Some("/") => vec![top],
            Some(root) => {
                let read = |state, c| match c {
                    '/' => self.slash_in_root(state),
                    _ => self.letter(&state, &Letter::new(c)),
                };
                vec![(
                    format!("{root}{END_OF_ROOT}"),
                    self.end_root(root.chars().fold(blank, read)),
                )]
            }
        }
    }

    fn letter(&self, from: &State, letter: &Letter) -> State {
        let mut state = State {
            is_wanted_folder: false,
            ..from.clone()
        };
        let part = if state.in_root {
            Attribute::Root
        } else {
            Attribute::Path
        };
        self.feed(&mut state, &[part, Attribute::Name, Attribute::Absolute], &letter.raw);
        self.feed(&mut state, &[Attribute::Folded], &letter.folded);
        let is_dot = letter.raw == ".";
        if is_dot && state.component != Component::Empty && !state.in_root {
            self.restart(&mut state, Attribute::Extension);
            state.in_extension = true;
        } else if state.in_extension {
            self.feed(&mut state, &[Attribute::Extension], &letter.lower);
        }
        state.component = match state.component {
            Component::Empty if is_dot => Component::Dot,
            Component::Dot if is_dot => Component::DotDot,
            _ => Component::Name,
        };
        state
    }

    fn slash_in_root(&self, mut state: State) -> State {
        self.feed(
            &mut state,
            &[Attribute::Root, Attribute::Absolute, Attribute::Folded],
            "/",
        );
        self.next_component(state)
    }

    /// The root may be the entry, but is never a folder above it.
    fn end_root(&self, state: State) -> State {
        self.next_component(self.close_folder(State {
            in_root: false,
            ..state
        }))
    }

    /// Ends a folder in the root. It may be the entry even where nothing may lie below it.
    fn slash(&self, state: &State) -> Option<State> {
        let mut folder = self.close_folder(state.clone());
        if self
            .not_above
            .iter()
            .any(|group| self.meets(&folder, group, "directory"))
        {
            return folder.is_wanted_folder.then_some(State {
                component: Component::Closed,
                ..folder
            });
        }
        folder.has_above |= self.meets(&folder, &self.above, "directory");
        Some(self.next_component(folder))
    }

    fn close_folder(&self, mut state: State) -> State {
        self.feed(
            &mut state,
            &[Attribute::Path, Attribute::Absolute, Attribute::Folded],
            "/",
        );
        self.restart(&mut state, Attribute::Extension);
        State {
            is_wanted_folder: self.is_wanted(&state, "directory"),
            ..state
        }
    }

    fn next_component(&self, mut state: State) -> State {
        self.restart(&mut state, Attribute::Name);
        State {
            component: Component::Empty,
            in_extension: false,
            ..state
        }
    }

    fn feed(&self, state: &mut State, attributes: &[Attribute], text: &str) {
        for ((check, _), at) in self.all.iter().zip(&mut state.at) {
            if attributes.contains(&check.attribute) {
                *at = check.glob.read(*at, text);
            }
        }
    }

    fn restart(&self, state: &mut State, attribute: Attribute) {
        for ((check, _), at) in self.all.iter().zip(&mut state.at) {
            if check.attribute == attribute {
                *at = check.glob.start();
            }
        }
    }

    fn is_wanted(&self, state: &State, kind: &str) -> bool {
        state.has_above && self.meets(state, &self.own, kind)
    }

    fn meets(&self, state: &State, group: &Range<usize>, kind: &str) -> bool {
        self.all[group.clone()]
            .iter()
            .zip(&state.at[group.clone()])
            .all(|((check, wanted), at)| match check.attribute {
                Attribute::Kind => check.glob.matches(kind) == *wanted,
                _ => check.glob.accepts(*at) == *wanted,
            })
    }

    /// Whether no text that follows can meet the constraints on the entry.
    fn is_dead(&self, state: &State) -> bool {
        self.all[self.own.clone()]
            .iter()
            .zip(&state.at)
            .any(|((check, wanted), at)| match check.attribute {
                Attribute::Root if !state.in_root => check.glob.accepts(*at) != *wanted,
                Attribute::Root | Attribute::Path | Attribute::Absolute | Attribute::Folded => {
                    check.glob.rules_out(*at, *wanted)
                }
                _ => false,
            })
    }
}
