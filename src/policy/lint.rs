//! Warns of rules that are valid, but are unlikely to do what their author meant.

mod commands;
mod comparisons;
mod patterns;
mod principals;
mod reach;
mod scope;

use std::collections::HashMap;
use std::ops::Range;

pub(crate) use reach::ToolNames;

use super::additions::guard_ids;
use super::finding::{Finding, Severity};
use super::load::Written;

/// The warnings that follow from the text alone. Built-in rules are passed over, to keep start-up short.
pub(super) fn of_rules(written: &[Written]) -> Vec<Finding> {
    let mut findings = duplicate_ids(written);
    for rule in written.iter().filter(|rule| !rule.source.is_builtin()) {
        findings.extend(guard_id(rule, written));
        let Ok(json) = rule.cedar.to_json() else { continue };
        findings.extend(patterns::mistakes(rule, &comparisons::of(&json)));
        if commands::bans_by_words(&json) {
            let problem =
                "bans commands by their words, which is easy to slip past, as with `env rm` or `git -C . push`";
            let mend = "list what may run instead, or forbid the change itself";
            findings.push(rule.warn("command-ban", rule.head(), problem, mend));
        }
    }
    findings
}

/// Whether the rule that `finding` is about has its code in `@intended`.
pub(super) fn is_intended(finding: &Finding, written: &[Written]) -> bool {
    let holds = |rule: &&Written| {
        finding.offset().is_some_and(|at| rule.span.contains(&at)) && Some(&rule.source.name) == finding.file.as_ref()
    };
    let codes = written
        .iter()
        .find(holds)
        .and_then(|rule| rule.cedar.annotation("intended"))
        .unwrap_or_default();
    finding.severity == Severity::Warning && codes.split([',', ' ']).any(|code| code == finding.code)
}

/// Whoever gives a rule a guard's id may think that it takes the guard's place.
fn guard_id(rule: &Written, written: &[Written]) -> Option<Finding> {
    let id = &rule.rule.id;
    let is_on = is_guard(id)
        && written
            .iter()
            .any(|other| other.source.is_builtin() && other.rule.id == *id);
    let mend = format!("to have only yours, add --without-guard {id}; otherwise rename or delete it");
    is_on.then(|| rule.warn("guard-id", rule.head(), "has the @id of a guard, and adds to it", &mend))
}

fn is_guard(id: &str) -> bool {
    guard_ids().any(|guard| guard == id)
}

fn duplicate_ids(written: &[Written]) -> Vec<Finding> {
    let mut first_with = HashMap::new();
    let mut findings = Vec::new();
    let is_built_in_guard = |rule: &Written| rule.source.is_builtin() && is_guard(&rule.rule.id);
    for rule in written
        .iter()
        .filter(|rule| rule.cedar.annotation("id").is_some() && !is_built_in_guard(rule))
    {
        let Some(first) = first_with.get(&rule.rule.id).copied() else {
            first_with.insert(&rule.rule.id, rule);
            continue;
        };
        let (own, other) = if rule.source.is_builtin() {
            (first, rule)
        } else {
            (rule, first)
        };
        if !own.source.is_builtin() {
            let problem = format!("has the same @id as the rule at {}:{}", other.source.name, other.line());
            let mend = "rename one, so that refusals, tests and the log can tell them apart";
            findings.push(own.warn("duplicate-id", own.head(), &problem, mend));
        }
    }
    findings
}

/// "did you mean ...?", if one of `known` is close to `word`.
pub(super) fn nearest(word: &str, known: &[&str]) -> Option<String> {
    let lower: Vec<String> = known.iter().map(|name| name.to_lowercase()).collect();
    let lower: Vec<&str> = lower.iter().map(String::as_str).collect();
    let word = word.to_lowercase();
    let close = *similar::get_close_matches(word.as_str(), &lower, 1, 0.6).first()?;
    let (name, _) = known.iter().zip(&lower).find(|(_, name)| **name == close)?;
    Some(format!("did you mean {name:?}?"))
}

impl Written {
    fn warn(&self, code: &'static str, span: Range<usize>, problem: &str, mend: &str) -> Finding {
        let subject = self
            .cedar
            .annotation("id")
            .map_or_else(|| "this rule".into(), |id| format!("rule '{id}'"));
        Finding::warning(code, format!("{subject} {problem}"), mend).at(&self.source, span)
    }

    /// Its first line.
    fn head(&self) -> Range<usize> {
        self.span.start..self.span.start + self.text().lines().next().map_or(0, str::len)
    }

    /// Where `literal` stands, preferably after `word` on its line. Cedar's JSON form has no positions.
    fn find(&self, literal: &str, word: &str) -> Range<usize> {
        let text = self.text();
        let lead = |at: usize| text.split_at(at).0.rsplit('\n').next().unwrap_or_default();
        let places = text
            .match_indices(literal)
            .map(|(at, _)| at)
            .filter(|&at| !lead(at).trim_start().starts_with("//"));
        let best = places.min_by_key(|&at| !lead(at).contains(word));
        best.map_or_else(
            || self.head(),
            |at| self.span.start + at..self.span.start + at + literal.len(),
        )
    }
}
