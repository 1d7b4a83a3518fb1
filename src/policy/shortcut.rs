//! Groups entries that a policy cannot tell apart, so that Cedar decides once for each group.
//!
//! A decision depends only on which of the policy's tests on the resource are true. This module
//! finds those tests and runs them all in one match. It never decides anything itself.

#![expect(clippy::indexing_slicing, reason = "indexing a JSON value by name gives null, not a panic")]

use std::collections::BTreeSet;

use cedar_policy::PolicySet;
use regex::RegexSet;
use serde_json::Value;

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
            match policy.to_json() {
                Ok(json) => survey.visit(&json),
                Err(_) => (survey.opaque, survey.reads_clock) = (true, true),
            }
        }
        let compiled = survey.patterns.iter().map(|patterns| RegexSet::new(patterns).ok()).collect();
        Self { tests: if survey.opaque { None } else { compiled }, reads_clock: survey.reads_clock }
    }

    pub(super) fn key(&self, entry: &Entry) -> Key {
        let Some(tests) = &self.tests else { return Key::Whole(entry.values().join("\0")) };
        let mut true_tests = Vec::new();
        for (attribute, (set, value)) in tests.iter().zip(entry.values()).enumerate() {
            if !set.is_empty() && set.is_match(value) {
                true_tests.extend(set.matches(value).into_iter().map(|test| (attribute, test)));
            }
        }
        Key::TrueTests(true_tests)
    }
}

/// What a walk over the policies' JSON form found. Whatever it does not know makes it opaque.
#[derive(Default)]
struct Survey {
    patterns: [BTreeSet<String>; Entry::ATTRIBUTES.len()],
    opaque: bool,
    reads_clock: bool,
}

impl Survey {
    fn visit(&mut self, node: &Value) {
        match node {
            Value::Array(items) => items.iter().for_each(|item| self.visit(item)),
            Value::Object(fields) => {
                if node["type"] == "Entry"
                    && let Some(id) = node["id"].as_str()
                {
                    self.test("absolute", equal_to(id));
                }
                for (operator, operands) in fields {
                    if self.known_form(operator, operands).is_none() {
                        self.opaque |= operator == "Var" && operands == "resource";
                        self.reads_clock |= operator == "Var" && operands == "context";
                        self.visit(operands);
                    }
                }
            }
            _ => {}
        }
    }

    /// Accounts for one expression, if it uses `resource` or `context` in a way that we model.
    fn known_form(&mut self, operator: &str, operands: &Value) -> Option<()> {
        let (left, right) = (&operands["left"], &operands["right"]);
        match operator {
            "like" => self.test(attribute_of(left)?, like(&operands["pattern"])?),
            "==" | "!=" | "in" | "contains" => {
                self.compared(left, right).or_else(|| self.compared(right, left))?;
            }
            "." if left["Var"] == "context" && operands["attr"] != "time" => {}
            // Entries have none of the other types' attributes.
            "." if left["Var"] == "resource" && !Entry::ATTRIBUTES.contains(&operands["attr"].as_str()?) => {}
            "has" if left["Var"].is_string() => {}
            "is" if left["Var"].is_string() && operands["in"].is_null() => {}
            _ => return None,
        }
        Some(())
    }

    /// `subject` against a literal or a set of literals.
    fn compared(&mut self, subject: &Value, other: &Value) -> Option<()> {
        let literals = other["Set"].as_array().map_or(std::slice::from_ref(other), Vec::as_slice);
        if subject["Var"] == "resource" {
            literals.iter().all(|item| item["Value"]["__entity"].is_object()).then(|| self.visit(other))
        } else {
            let attribute = attribute_of(subject)?;
            let texts: Option<Vec<&str>> = literals.iter().map(|item| item["Value"].as_str()).collect();
            texts?.into_iter().for_each(|text| self.test(attribute, equal_to(text)));
            Some(())
        }
    }

    fn test(&mut self, attribute: &str, pattern: String) {
        let mut slots = Entry::ATTRIBUTES.iter().zip(&mut self.patterns);
        if let Some((_, patterns)) = slots.find(|(name, _)| **name == attribute) {
            patterns.insert(pattern);
        }
    }
}

/// The `X` of `resource.X`.
fn attribute_of(node: &Value) -> Option<&str> {
    node["."]["attr"].as_str().filter(|_| node["."]["left"]["Var"] == "resource")
}

fn equal_to(text: &str) -> String {
    format!("^{}$", regex::escape(text))
}

fn like(pattern: &Value) -> Option<String> {
    const ANYTHING: &str = "(?s:.*)";
    let mut parts = vec!["^".to_owned()];
    for part in pattern.as_array()? {
        parts.push(if part == "Wildcard" { ANYTHING.into() } else { regex::escape(part["Literal"].as_str()?) });
    }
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
    Some(parts.concat())
}
