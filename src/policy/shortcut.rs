//! Groups entries that a policy cannot tell apart, so that Cedar decides once for each group.
//!
//! A decision depends only on which of the policy's tests on the resource are true. This module
//! finds those tests and runs them all in one match. It never decides anything itself.

use std::collections::BTreeSet;

use cedar_policy::PolicySet;
use cedar_policy_core::ast::{BinaryOp, Expr, ExprKind, Literal, Pattern, PatternElem, Var};
use regex::RegexSet;

use super::Entry;

pub(super) struct Shortcut {
    /// For each attribute, its tests. `None` if the policy looks at an entry in any other way.
    tests: Option<Vec<RegexSet>>,
    pub reads_clock: bool,
}

/// Entries with equal keys get equal decisions.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    TrueTests(Vec<(usize, usize)>),
    Whole(String),
}

impl Shortcut {
    pub(super) fn new(set: &PolicySet) -> Self {
        let mut survey = Survey::default();
        for policy in set.policies() {
            policy
                .as_ref()
                .condition()
                .subexpressions()
                .for_each(|expression| survey.visit(expression));
        }
        let compiled = survey
            .patterns
            .iter()
            .map(|patterns| RegexSet::new(patterns).ok())
            .collect();
        Self {
            tests: if survey.resource_uses == 0 { compiled } else { None },
            reads_clock: survey.context_uses != 0,
        }
    }

    pub(super) fn key(&self, entry: &Entry) -> Key {
        let Some(tests) = &self.tests else {
            return Key::Whole(entry.values().join("\0"));
        };
        let mut true_tests = Vec::new();
        for (attribute, (set, value)) in tests.iter().zip(entry.values()).enumerate() {
            if !set.is_empty() && set.is_match(value) {
                true_tests.extend(set.matches(value).into_iter().map(|test| (attribute, test)));
            }
        }
        Key::TrueTests(true_tests)
    }
}

/// What a walk over the policies' expressions found. Each mention of a variable counts up, and each expression that uses
/// it in a way that is modelled here counts down.
#[derive(Default)]
struct Survey {
    patterns: [BTreeSet<String>; Entry::ATTRIBUTES.len()],
    resource_uses: isize,
    context_uses: isize,
}

impl Survey {
    fn visit(&mut self, expression: &Expr) {
        match expression.expr_kind() {
            ExprKind::Var(_) => self.count(expression, 1),
            ExprKind::Lit(Literal::EntityUID(uid)) if uid.entity_type().to_string() == "Entry" => {
                self.test("absolute", equal_to(uid.eid().as_ref()));
            }
            ExprKind::Like { expr, pattern } => {
                if let Some(attribute) = attribute_of(expr) {
                    self.test(attribute, like(pattern));
                    self.resource_uses -= 1;
                }
            }
            ExprKind::BinaryApp {
                op: BinaryOp::Eq | BinaryOp::In | BinaryOp::Contains,
                arg1,
                arg2,
            } => {
                let compared = self.compared(arg1, arg2).or_else(|| self.compared(arg2, arg1));
                self.resource_uses -= isize::from(compared.is_some());
            }
            // Entries have none of the other types' attributes.
            ExprKind::GetAttr { expr, attr } if attr != "time" && attribute_of(expression).is_none() => {
                self.count(expr, -1)
            }
            ExprKind::HasAttr { expr, .. } | ExprKind::Is { expr, .. } => self.count(expr, -1),
            _ => {}
        }
    }

    fn count(&mut self, variable: &Expr, step: isize) {
        match variable.expr_kind() {
            ExprKind::Var(Var::Resource) => self.resource_uses += step,
            ExprKind::Var(Var::Context) => self.context_uses += step,
            _ => {}
        }
    }

    /// The resource, or one of an entry's attributes, against a literal or a set of literals.
    fn compared(&mut self, subject: &Expr, other: &Expr) -> Option<()> {
        let items = if let ExprKind::Set(items) = other.expr_kind() {
            &items[..]
        } else {
            std::slice::from_ref(other)
        };
        let mut items = items.iter().map(Expr::expr_kind);
        if is_resource(subject) {
            return items
                .all(|item| matches!(item, ExprKind::Lit(Literal::EntityUID(_))))
                .then_some(());
        }
        let attribute = attribute_of(subject)?;
        let texts = items.map(|item| {
            if let ExprKind::Lit(Literal::String(text)) = item {
                Some(text)
            } else {
                None
            }
        });
        texts
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .for_each(|text| self.test(attribute, equal_to(text)));
        Some(())
    }

    fn test(&mut self, attribute: &str, pattern: String) {
        let mut slots = Entry::ATTRIBUTES.iter().zip(&mut self.patterns);
        if let Some((_, patterns)) = slots.find(|(name, _)| **name == attribute) {
            patterns.insert(pattern);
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

fn equal_to(text: &str) -> String {
    format!("^{}$", regex::escape(text))
}

fn like(pattern: &Pattern) -> String {
    const ANYTHING: &str = "(?s:.*)";
    let mut parts = vec!["^".to_owned()];
    parts.extend(pattern.iter().map(|part| match part {
        PatternElem::Wildcard => ANYTHING.into(),
        PatternElem::Char(literal) => regex::escape(literal.encode_utf8(&mut [0; 4])),
    }));
    parts.push("$".into());
    // An unanchored end matches the same texts, and keeps the automaton small.
    let mut parts = parts.as_slice();
    if let [_, first, rest @ ..] = parts
        && first == ANYTHING
    {
        parts = rest;
    }
    if let [rest @ .., last, _] = parts
        && last == ANYTHING
    {
        parts = rest;
    }
    parts.concat()
}
