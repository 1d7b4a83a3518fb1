//! A search term, compiled within bounds, and searched for in steps between which the deadline is checked.
//!
//! A regex engine cannot be interrupted, and at worst takes time in proportion to the text times the pattern. So it
//! gets only as much text as is safe, and a line longer than that is stepped through here.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};
use regex_automata::util::prefilter::Prefilter;
use regex_automata::util::primitives::StateID;
use regex_automata::{MatchKind, Span};
use regex_syntax::ast::{self, Ast, ClassSetItem};
use regex_syntax::hir::translate::TranslatorBuilder;
use regex_syntax::hir::{Hir, HirKind};

use crate::base::control::CallControl;
use crate::base::failure::{Code, Failure, Outcome};

/// Bytes of text times active states of the pattern: a quarter of a second at worst.
const MAX_WORK_AT_ONCE: usize = 1 << 25;
const MAX_COMPILED_BYTES: usize = 16 << 20;
const MAX_CACHE_BYTES: usize = 8 << 20;
/// A class such as `\w` holds hundreds of ranges. Ignoring case in one visits each of its characters.
const MAX_CLASS_COST: usize = 1024;
const COST_OF_FOLDED_CLASS: usize = 32;
const STEPS_BETWEEN_CHECKS: usize = 1 << 16;

#[derive(Clone)]
pub(super) struct Pattern {
    pub matcher: RegexMatcher,
    /// The longest text that `matcher` may be given.
    pub safe_bytes: usize,
    long_lines: Arc<LongLines>,
}

struct LongLines {
    hir: Hir,
    /// Compiled on first use, since few searches meet such a line.
    compiled: OnceLock<Option<(NFA, Option<Prefilter>)>>,
}

fn bad_regex(problem: &dyn std::fmt::Display) -> Failure {
    let message = format!("Argument 'search_term': {problem}\nMend it, or set is_regex to false.");
    Code::Validation.because("bad_regex", message)
}

fn too_complex() -> Failure {
    let message = "Argument 'search_term' is too complex. Use smaller {counts}, and ranges such as [a-z] \
                   for classes such as \\w, or split it over several calls.";
    Code::Validation.because("bad_regex", message)
}

impl Pattern {
    pub(super) fn new(term: &str, is_regex: bool, ignore_case: bool) -> Outcome<Self> {
        let regex = if is_regex { term.into() } else { regex::escape(term) };
        // The matcher wraps the term in a group, which would accept `a)(b` and garble any message.
        let ast = ast::parse::Parser::new()
            .parse(&regex)
            .map_err(|error| bad_regex(&error))?;
        let Ok(class_cost) = ast::visit(
            &ast,
            ClassCost {
                ignores_case: ignore_case,
                total: 0,
            },
        );
        if class_cost > MAX_CLASS_COST {
            return Err(too_complex());
        }
        let mut translator = TranslatorBuilder::new()
            .utf8(false)
            .multi_line(true)
            .case_insensitive(ignore_case)
            .build();
        let hir = translator.translate(&regex, &ast).map_err(|error| bad_regex(&error))?;
        let states = if hir.properties().is_literal() {
            1
        } else {
            max_active_states(&hir).max(1)
        };

        let matcher = RegexMatcherBuilder::new()
            .fixed_strings(!is_regex)
            .case_insensitive(ignore_case)
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .size_limit(MAX_COMPILED_BYTES)
            .dfa_size_limit(MAX_CACHE_BYTES)
            .build(term);
        Ok(Self {
            matcher: matcher.map_err(|error| match error.kind() {
                grep_regex::ErrorKind::Regex(_) => too_complex(),
                _ => bad_regex(&error),
            })?,
            safe_bytes: MAX_WORK_AT_ONCE / states,
            long_lines: Arc::new(LongLines {
                hir,
                compiled: OnceLock::new(),
            }),
        })
    }

    /// A match in `line` that starts at `from` or later: the end of the one that ends first, and a start.
    pub(super) fn find(&self, line: &[u8], from: usize, control: &CallControl) -> Outcome<Option<Range<usize>>> {
        control.check()?;
        if line.len() > self.safe_bytes {
            return self.long_lines.find(line, from, control);
        }
        let Some(end) = self.matcher.shortest_match_at(line, from).ok().flatten() else {
            return Ok(None);
        };
        let start = self
            .matcher
            .find_at(line, from)
            .ok()
            .flatten()
            .map_or(end, |found| found.start());
        Ok(Some(start..end))
    }
}

/// How many states of the pattern can be active at once.
fn max_active_states(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(capture) => max_active_states(&capture.sub).saturating_add(1),
        HirKind::Repetition(repeated) => {
            max_active_states(&repeated.sub).saturating_mul(repeated.max.unwrap_or(repeated.min).max(1) as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(max_active_states).fold(0, usize::saturating_add)
        }
    }
}

/// Estimates the cost of a pattern's large character classes before they are built.
struct ClassCost {
    ignores_case: bool,
    total: usize,
}

impl ClassCost {
    fn add_foldable(&mut self) {
        self.total += if self.ignores_case { COST_OF_FOLDED_CLASS } else { 1 };
    }

    fn apply_flags(&mut self, flags: &ast::Flags) {
        self.ignores_case |= flags.flag_state(ast::Flag::CaseInsensitive) == Some(true);
    }
}

impl ast::Visitor for ClassCost {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(self.total)
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), Infallible> {
        match node {
            Ast::Flags(set) => self.apply_flags(&set.flags),
            Ast::Group(group) => {
                if let Some(flags) = group.flags() {
                    self.apply_flags(flags);
                }
            }
            Ast::ClassPerl(_) => self.total += 1,
            Ast::ClassUnicode(_) => self.add_foldable(),
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        match item {
            ClassSetItem::Perl(_) | ClassSetItem::Unicode(_) | ClassSetItem::Bracketed(_) => self.add_foldable(),
            ClassSetItem::Ascii(class) if class.negated => self.add_foldable(),
            ClassSetItem::Range(range) if u32::from(range.end.c) - u32::from(range.start.c) > 1024 => {
                self.add_foldable()
            }
            _ => {}
        }
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ast::ClassSetBinaryOp) -> Result<(), Infallible> {
        self.add_foldable();
        Ok(())
    }
}

impl LongLines {
    fn compile(&self) -> Option<(NFA, Option<Prefilter>)> {
        let config = thompson::Config::new().utf8(false).which_captures(WhichCaptures::None);
        let nfa = thompson::Compiler::new()
            .configure(config)
            .build_from_hir(&self.hir)
            .ok()?;
        Some((
            nfa,
            Prefilter::from_hir_prefix(MatchKind::All, &self.hir).filter(Prefilter::is_fast),
        ))
    }

    /// Simulates the NFA, a byte at a time.
    fn find(&self, line: &[u8], from: usize, control: &CallControl) -> Outcome<Option<Range<usize>>> {
        let (nfa, prefilter) = self
            .compiled
            .get_or_init(|| self.compile())
            .as_ref()
            .ok_or_else(too_complex)?;
        // Each state to enter at `at`, with where its match would start.
        let mut entering = Vec::<(StateID, usize)>::new();
        let mut next = Vec::new();
        let mut entered_at = vec![usize::MAX; nfa.states().len()];
        let mut at = from;
        let mut steps = 0_usize;
        while at <= line.len() {
            if let Some(prefilter) = prefilter.as_ref().filter(|_| entering.is_empty()) {
                let Some(candidate) = prefilter.find(
                    line,
                    Span {
                        start: at,
                        end: line.len(),
                    },
                ) else {
                    break;
                };
                at = candidate.start;
            }
            // Taken from the end, so the earliest start goes first.
            entering.push((nfa.start_anchored(), at));
            entering.reverse();
            while let Some((id, start)) = entering.pop() {
                steps += 1;
                if steps.is_multiple_of(STEPS_BETWEEN_CHECKS) {
                    control.check()?;
                }
                if entered_at
                    .get_mut(id.as_usize())
                    .is_none_or(|last| std::mem::replace(last, at) == at)
                {
                    continue;
                }
                let mut enter = |id: &StateID| entering.push((*id, start));
                let mut advance = |id: Option<StateID>| next.extend(id.map(|id| (id, start)));
                match nfa.state(id) {
                    State::Match { .. } => return Ok(Some(start..at)),
                    State::ByteRange { trans } => advance(trans.matches(line, at).then_some(trans.next)),
                    State::Sparse(transitions) => advance(transitions.matches(line, at)),
                    State::Dense(transitions) => advance(transitions.matches(line, at)),
                    State::Look { look, next } if nfa.look_matcher().matches(*look, line, at) => enter(next),
                    State::Union { alternates } => alternates.iter().for_each(enter),
                    State::BinaryUnion { alt1, alt2 } => [alt1, alt2].into_iter().for_each(enter),
                    State::Capture { next, .. } => enter(next),
                    State::Look { .. } | State::Fail => {}
                }
            }
            std::mem::swap(&mut entering, &mut next);
            at += 1;
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn stepping_finds_what_the_engine_finds(
            term in r"((a|b|é|K|ab|\.|\[ab\]|\\w|\(a\|bb\)|\(\))(\*|\+|\?|\{2\})?|\\b|\^|\$|\|){1,5}",
            line in "[abéÉk\u{212a} ]{0,12}",
            from in 0..3_usize,
            ignore_case: bool,
        ) {
            let control = CallControl::new(Duration::MAX);
            let from = line.floor_char_boundary(from);
            let pattern = Pattern::new(&term, true, ignore_case).unwrap();
            let by_engine = pattern.find(line.as_bytes(), from, &control).unwrap();
            let stepped = pattern.long_lines.find(line.as_bytes(), from, &control).unwrap();
            prop_assert_eq!(stepped.is_some(), by_engine.is_some());
            if let Some((stepped, by_engine)) = stepped.zip(by_engine) {
                prop_assert!(by_engine.start <= stepped.start && stepped.end <= by_engine.end);
            }
        }
    }
}
