//! Parses policy texts, validates them strictly against the schema, and joins them into one policy.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use cedar_policy::{PolicyId, PolicySet, Schema, ValidationMode, Validator};

use super::finding::{Finding, Severity};
use super::parsed::ParsedRule;
use super::source::MAX_RULE_DEPTH;
use super::{Policy, Source, lint, version_1};
use crate::base::failure::Error;

pub(crate) const SCHEMA: &str = include_str!("../../policies/fsgate.cedarschema");

/// The built-in guards need none, so a start with the default policy does not parse the schema.
#[expect(clippy::expect_used, reason = "the schema is built in, and a test parses it")]
static VALIDATOR: LazyLock<Validator> =
    LazyLock::new(|| Validator::new(Schema::from_cedarschema_str(SCHEMA).expect("the schema is valid").0));

impl Policy {
    /// Loads a policy to decide with. It logs the warnings, and fails on any error.
    pub(crate) fn compile(sources: Vec<Source>) -> Result<Self, Error> {
        let (policy, findings) = Self::examine(&sources)?;
        let mut errors = String::new();
        for finding in findings {
            match finding.severity {
                Severity::Warning => tracing::warn!("{finding}"),
                Severity::Error => errors += &finding.excerpt(&sources),
            }
        }
        policy.ok_or_else(|| Error::new(format!("the policy is invalid.\n{}", errors.trim_end())))
    }

    /// Returns the policy if it is valid, and its errors and warnings in the order of the text.
    pub(crate) fn examine(given: &[Source]) -> Result<(Option<Self>, Vec<Finding>), Error> {
        let cannot_load = |error: &dyn std::error::Error| Error::new(format!("cannot load the policy: {error}"));
        let mut sources = Vec::new();
        let mut rules = Vec::new();
        let mut findings = Vec::new();
        let mut is_valid = true;
        for source in given {
            if !sources.contains(source) {
                match parse(source, &mut findings) {
                    Some(parsed) => rules.extend(parsed),
                    None => is_valid = false,
                }
                sources.push(source.clone());
            }
        }
        findings.extend(lint::check_rules(&rules));
        findings.retain(|finding| !lint::is_suppressed(finding, &rules));
        sort_and_deduplicate(&mut findings, &sources);
        if !is_valid {
            return Ok((None, findings));
        }
        let policy = Self::new(sources, rules).map_err(|error| cannot_load(&*error))?;
        Ok((Some(policy), findings))
    }
}

/// Returns the rules of `source` if it is valid. Its errors and warnings are added to `findings`.
fn parse(source: &Source, findings: &mut Vec<Finding>) -> Option<Vec<ParsedRule>> {
    let set = match PolicySet::from_str_with_depth_limit(&source.text, MAX_RULE_DEPTH) {
        Ok(set) => set,
        Err(errors) => {
            findings.extend(
                errors
                    .iter()
                    .map(|error| Finding::from_cedar(Severity::Error, "syntax", source, error)),
            );
            return None;
        }
    };
    if let Some(template) = set.templates().next() {
        let span = template.as_ref().loc().map_or(0..0, |place| place.start()..place.end());
        let problem = "a template (?principal, ?resource) would never apply";
        findings.push(Finding::error("template", problem, "write the rule out").at(source, span));
        return None;
    }
    let shared = Arc::new(source.clone());
    let mut rules: Vec<ParsedRule> = set.policies().map(|cedar| ParsedRule::new(cedar, &shared)).collect();
    // Start-up does not validate the built-in guards. They never change, and a unit test validates them.
    if !source.holds_guards() {
        let result = VALIDATOR.validate(&set, ValidationMode::Strict);
        let mut invalid: HashSet<&PolicyId> = result.validation_errors().map(|error| error.policy_id()).collect();
        for rule in &mut rules {
            if invalid.contains(rule.cedar.id())
                && let Some(narrowed) = version_1::without_reveal(rule, &VALIDATOR)
            {
                invalid.remove(narrowed.id());
                rule.cedar = narrowed;
            }
        }
        if !invalid.is_empty() {
            let errors = result
                .validation_errors()
                .filter(|error| invalid.contains(error.policy_id()));
            findings.extend(errors.map(|error| Finding::from_cedar(Severity::Error, "schema", source, error)));
            return None;
        }
        let warnings = result.validation_warnings();
        findings.extend(warnings.map(|warning| Finding::from_cedar(Severity::Warning, "cedar", source, warning)));
    }
    if set.is_empty() && !source.is_builtin() {
        let finding = Finding::warning("empty", "this file holds no rule", "write one, or leave the file out");
        findings.push(finding.with_marks(source, Vec::new()));
    }
    Some(rules)
}

fn sort_and_deduplicate(findings: &mut Vec<Finding>, sources: &[Source]) {
    findings.sort_by_cached_key(|finding| {
        let file = sources.iter().position(|source| finding.is_in(source));
        (file, finding.offset(), finding.message.clone())
    });
    // Cedar repeats an error for each action and type that a rule applies to.
    findings.dedup_by(|a, b| a == b || (a.severity == Severity::Error && a.file == b.file && a.offset() == b.offset()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::source::DEFAULT;

    #[test]
    fn the_actions_and_their_groups_are_the_schemas() {
        let policy = Policy::compile(vec![Source::builtin(DEFAULT)]).unwrap();
        assert!(policy.actions.deep_eq(&VALIDATOR.schema().action_entities().unwrap()));
    }

    #[test]
    fn the_built_in_guards_are_valid() {
        // Under another name, their validation is not skipped.
        let (policy, _) = Policy::examine(&[Source::builtin(("copy", DEFAULT.1))]).unwrap();
        assert!(policy.is_some());
    }
}
