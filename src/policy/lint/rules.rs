//! Runs the lints that need only the text of the rules, and applies the `@intended` annotation.

use std::collections::HashMap;

use super::{commands, comparisons, patterns, secrets};
use crate::policy::additions::guard_ids;
use crate::policy::finding::{Finding, Severity};
use crate::policy::parsed::ParsedRule;

/// Built-in rules are skipped, to keep start-up short.
pub(crate) fn check_rules(rules: &[ParsedRule]) -> Vec<Finding> {
    let mut findings = duplicate_ids(rules);
    let guards_reveal = rules
        .iter()
        .any(|rule| rule.label.id == secrets::REVEAL_GUARD && is_guard(rule));
    for rule in rules.iter().filter(|rule| !rule.source.is_builtin()) {
        findings.extend(secrets::always_false(rule));
        findings.extend(secrets::reveal_needs_approval(rule).filter(|_| guards_reveal));
        findings.extend(reused_guard_id(rule, rules));
        let Ok(json) = rule.cedar.to_json() else { continue };
        findings.extend(patterns::mistakes(rule, &comparisons::in_rule(&json)));
        if commands::is_denylist(&json) {
            findings.push(rule.warn(
                "command-ban",
                "bans commands by their words, which is easy to slip past, as with `env rm` or `git -C . push`",
                "list what may run instead, or forbid the change itself",
            ));
        }
    }
    findings
}

/// Whether `finding` is a warning whose code its rule lists in `@intended`.
pub(crate) fn is_suppressed(finding: &Finding, rules: &[ParsedRule]) -> bool {
    let codes = rules
        .iter()
        .find(|rule| finding.is_in(&rule.source) && finding.offset().is_some_and(|at| rule.span.contains(&at)))
        .and_then(|rule| rule.cedar.annotation("intended"))
        .unwrap_or_default();
    finding.severity == Severity::Warning && codes.split([',', ' ']).any(|code| code == finding.code)
}

/// An author who gives a rule the id of a guard may think that it replaces the guard. Both apply.
fn reused_guard_id(rule: &ParsedRule, rules: &[ParsedRule]) -> Option<Finding> {
    let id = &rule.label.id;
    rules
        .iter()
        .any(|other| other.label.id == *id && is_guard(other))
        .then(|| {
            rule.warn(
                "guard-id",
                "has the @id of a guard, and adds to it",
                &format!("to have only yours, add --without-guard {id}; otherwise rename or delete it"),
            )
        })
}

fn is_guard(rule: &ParsedRule) -> bool {
    rule.source.is_builtin() && guard_ids().any(|guard| guard == rule.label.id)
}

fn duplicate_ids(rules: &[ParsedRule]) -> Vec<Finding> {
    let mut first_with_id = HashMap::new();
    let mut findings = Vec::new();
    for rule in rules
        .iter()
        .filter(|rule| rule.cedar.annotation("id").is_some() && !is_guard(rule))
    {
        let first = *first_with_id.entry(&rule.label.id).or_insert(rule);
        // The warning goes on a rule that the operator can edit.
        let (own, other) = if rule.source.is_builtin() {
            (first, rule)
        } else {
            (rule, first)
        };
        if !std::ptr::eq(own, other) && !own.source.is_builtin() {
            findings.push(own.warn(
                "duplicate-id",
                &format!("has the same @id as the rule at {}:{}", other.source.name, other.line()),
                "rename one, so that refusals, tests and the log can tell them apart",
            ));
        }
    }
    findings
}
