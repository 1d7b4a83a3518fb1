//! Sorts entries into classes that a policy cannot tell apart, so that Cedar decides once for each class.
//!
//! A decision depends only on which of the policy's tests on the resource are true. This module finds those tests, and
//! runs them as one automaton for each attribute. If the policy uses the resource in any way that is not modelled here,
//! each entry is a class of its own. `secret` and `inert` are no part of a class, which has rulings for all their
//! values. This module never decides anything itself.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use cedar_policy::PolicySet;
use cedar_policy_core::ast::{self, BinaryOp, Expr, ExprKind, Literal, PatternElem, Var};
use parking_lot::Mutex;

use super::pattern_set::{Pattern, PatternSet, Progress};
use super::{Entry, Kind};

pub(super) struct Classifier {
    collected: TestCollector,
    /// The tests on each attribute that has any, with its index. `None` if the policy uses an entry in any other way.
    /// They are compiled on first use, to keep start-up short.
    tests: OnceLock<Option<Vec<(usize, PatternSet)>>>,
    /// Each has one for each set. Threads share them, so that an automaton is seldom built twice.
    idle: Mutex<Vec<Vec<Progress>>>,
    /// Whether a rule may read `context.time`.
    pub reads_clock: bool,
}

/// Entries of one class get equal decisions.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum EntryClass {
    /// The index of the attribute, and of the test, for each test that is true.
    TrueTests(Vec<(usize, usize)>),
    /// The values of all the attributes.
    Unique(String),
}

impl Classifier {
    pub(super) fn new(set: &PolicySet) -> Self {
        let mut collector = TestCollector::default();
        for policy in set.policies() {
            for expression in policy.as_ref().condition().subexpressions() {
                collector.visit(expression);
            }
        }
        Self {
            reads_clock: collector.unmodelled_context_uses != 0,
            collected: collector,
            tests: OnceLock::new(),
            idle: Mutex::default(),
        }
    }

    pub(super) fn classify(&self, entry: &Entry) -> EntryClass {
        match self.true_tests(entry) {
            Some(true_tests) => EntryClass::TrueTests(true_tests),
            None => EntryClass::Unique(entry.values().join("\0")),
        }
    }

    fn true_tests(&self, entry: &Entry) -> Option<Vec<(usize, usize)>> {
        let tests = self.tests.get_or_init(|| self.collected.compile()).as_ref()?;
        let idle = self.idle.lock().pop();
        let mut progress = idle.unwrap_or_else(|| tests.iter().map(|(_, set)| set.start()).collect());
        let values = entry.values();
        let mut true_tests = Vec::new();
        for ((attribute, set), progress) in tests.iter().zip(&mut progress) {
            let matches = set.matches(progress, values.get(*attribute)?)?;
            true_tests.extend(matches.map(|test| (*attribute, test)));
        }
        self.idle.lock().push(progress);
        true_tests.sort_unstable();
        Some(true_tests)
    }
}

/// Collects the tests from the rules' expressions. Each mention of `resource` or `context` adds one to its count, and
/// each expression that uses it in a modelled way subtracts one. A count of zero means that every use is modelled.
#[derive(Default)]
struct TestCollector {
    patterns: [BTreeSet<Pattern>; Entry::ATTRIBUTES.len()],
    unmodelled_resource_uses: isize,
    unmodelled_context_uses: isize,
}

impl TestCollector {
    fn compile(&self) -> Option<Vec<(usize, PatternSet)>> {
        (self.unmodelled_resource_uses == 0).then_some(())?;
        let tested = self
            .patterns
            .iter()
            .enumerate()
            .filter(|(_, patterns)| !patterns.is_empty());
        tested
            .map(|(attribute, patterns)| Some((attribute, PatternSet::new(patterns)?)))
            .collect()
    }

    fn visit(&mut self, expression: &Expr) {
        match expression.expr_kind() {
            ExprKind::Var(_) => self.count(expression, 1),
            ExprKind::Lit(Literal::EntityUID(uid)) if uid.entity_type().to_string() == "Entry" => {
                self.add_test("absolute", equal_to(uid.eid().as_ref()));
            }
            ExprKind::Like { expr, pattern } => {
                if let Some(attribute) = attribute_of(expr) {
                    self.add_test(attribute, like(pattern));
                    self.unmodelled_resource_uses -= 1;
                }
            }
            ExprKind::BinaryApp {
                op: BinaryOp::Eq | BinaryOp::In | BinaryOp::Contains,
                arg1,
                arg2,
            } => {
                let is_modelled = self.add_equality_tests(arg1, arg2) || self.add_equality_tests(arg2, arg1);
                self.unmodelled_resource_uses -= isize::from(is_modelled);
            }
            ExprKind::GetAttr { expr, attr } if attr == "secret" || attr == "inert" => {
                // Only a file can be either, so no other kind may share its class. Most entries match neither test.
                for kind in [Kind::Directory, Kind::Symlink] {
                    self.add_test("kind", equal_to(kind.name()));
                }
                self.count(expr, -1);
            }
            // Any other attribute is one that entries lack, or a part of the context that is constant for a cache.
            ExprKind::GetAttr { expr, attr } if attr != "time" && attribute_of(expression).is_none() => {
                self.count(expr, -1)
            }
            ExprKind::HasAttr { expr, .. } | ExprKind::Is { expr, .. } => self.count(expr, -1),
            _ => {}
        }
    }

    fn count(&mut self, variable: &Expr, step: isize) {
        match variable.expr_kind() {
            ExprKind::Var(Var::Resource) => self.unmodelled_resource_uses += step,
            ExprKind::Var(Var::Context) => self.unmodelled_context_uses += step,
            _ => {}
        }
    }

    /// Returns whether this compares the resource, or an attribute of an entry, with a literal or a set of literals.
    fn add_equality_tests(&mut self, subject: &Expr, other: &Expr) -> bool {
        let items = match other.expr_kind() {
            ExprKind::Set(items) => items.as_slice(),
            _ => std::slice::from_ref(other),
        };
        let Some(attribute) = attribute_of(subject) else {
            // `visit` adds the test for each `Entry` literal when it comes to it.
            return is_resource(subject)
                && items
                    .iter()
                    .all(|item| matches!(item.expr_kind(), ExprKind::Lit(Literal::EntityUID(_))));
        };
        for item in items {
            match item.expr_kind() {
                ExprKind::Lit(Literal::String(text)) => self.add_test(attribute, equal_to(text)),
                _ => return false,
            }
        }
        true
    }

    fn add_test(&mut self, attribute: &str, pattern: Pattern) {
        for (name, patterns) in Entry::ATTRIBUTES.into_iter().zip(&mut self.patterns) {
            if name == attribute {
                patterns.insert(pattern.clone());
            }
        }
    }
}

fn is_resource(expression: &Expr) -> bool {
    matches!(expression.expr_kind(), ExprKind::Var(Var::Resource))
}

/// The `X` of `resource.X`, if entries have it.
fn attribute_of(expression: &Expr) -> Option<&str> {
    let ExprKind::GetAttr { expr, attr } = expression.expr_kind() else {
        return None;
    };
    Some(attr.as_str()).filter(|name| is_resource(expr) && Entry::ATTRIBUTES.contains(name))
}

fn equal_to(text: &str) -> Pattern {
    text.bytes().map(Some).collect()
}

fn like(written: &ast::Pattern) -> Pattern {
    let parts = written.iter().flat_map(|part| match part {
        PatternElem::Wildcard => vec![None],
        PatternElem::Char(literal) => equal_to(literal.encode_utf8(&mut [0; 4])),
    });
    parts.collect()
}
