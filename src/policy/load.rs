//! Turns policy texts into one strictly validated policy.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cedar_policy::{PolicyId, PolicySet, Schema, ValidationMode, Validator};

use super::finding::{Finding, Severity, line_and_column};
use super::shortcut::Shortcut;
use super::source::{MAX_RULE_DEPTH, span_of};
use super::{Policy, Rule, Source, folding, lint};
use crate::base::digest::sha256;
use crate::base::failure::Error;

pub(crate) const SCHEMA: &str = include_str!("../../policies/fsgate.cedarschema");

/// A rule as it stands in its file.
pub(super) struct Written {
    pub rule: Arc<Rule>,
    pub cedar: cedar_policy::Policy,
    pub source: Arc<Source>,
    pub span: Range<usize>,
    meaning: OnceLock<String>,
}

impl Source {
    /// Its rules, if it is valid. What Cedar has to say of it goes to `findings`.
    fn parse(&self, validator: &Validator, findings: &mut Vec<Finding>) -> Option<Vec<Written>> {
        let set = match PolicySet::from_str_with_depth_limit(&self.text, MAX_RULE_DEPTH) {
            Ok(set) => set,
            Err(errors) => {
                findings.extend(
                    errors
                        .iter()
                        .map(|error| Finding::from_cedar(Severity::Error, "syntax", self, error)),
                );
                return None;
            }
        };
        if let Some(template) = set.templates().next() {
            let span = template.as_ref().loc().map_or(0..0, |place| place.start()..place.end());
            let problem = "a template (?principal, ?resource) would never apply";
            let mend = "write the rule out";
            let mut finding = Finding::warning("template", problem, mend).at(self, span);
            finding.severity = Severity::Error;
            findings.push(finding);
            return None;
        }
        // The guards are the same at every start, and a test validates them.
        let unchecked = PolicySet::new();
        let result = validator.validate(
            if self.holds_guards() { &unchecked } else { &set },
            ValidationMode::Strict,
        );
        if !result.validation_passed() {
            let errors = result.validation_errors();
            findings.extend(errors.map(|error| Finding::from_cedar(Severity::Error, "schema", self, error)));
            return None;
        }
        let warnings = result.validation_warnings();
        findings.extend(warnings.map(|warning| Finding::from_cedar(Severity::Warning, "cedar", self, warning)));
        if set.is_empty() && !self.is_builtin() {
            let finding = Finding::warning("empty", "this file holds no rule", "write one, or leave the file out");
            findings.push(finding.marking(self, Vec::new()));
        }
        let source = Arc::new(self.clone());
        Some(set.policies().map(|cedar| Written::new(cedar, &source)).collect())
    }
}

impl Written {
    fn new(cedar: &cedar_policy::Policy, source: &Arc<Source>) -> Self {
        let span = span_of(cedar);
        let annotation = |key| cedar.annotation(key).filter(|text| !text.is_empty()).map(str::to_owned);
        let id = annotation("id")
            .unwrap_or_else(|| format!("{}:{}", source.name, line_and_column(&source.text, span.start).0));
        let rule = Arc::new(Rule {
            id,
            reason: annotation("reason"),
        });
        let text = source.text.get(span.clone()).unwrap_or_default();
        let cedar = folding::with_folded_texts(cedar, text).unwrap_or_else(|| cedar.clone());
        Self {
            rule,
            cedar,
            source: Arc::clone(source),
            span,
            meaning: OnceLock::new(),
        }
    }

    /// The rule without its comments and spacing.
    pub(super) fn meaning(&self) -> &str {
        self.meaning.get_or_init(|| {
            self.cedar
                .to_json()
                .map_or_else(|_| self.text().into(), |json| json.to_string())
        })
    }

    pub(super) fn line(&self) -> usize {
        line_and_column(&self.source.text, self.span.start).0
    }

    pub(super) fn text(&self) -> &str {
        self.source.text.get(self.span.clone()).unwrap_or_default()
    }
}

impl Policy {
    /// Logs the warnings, and fails on any error.
    pub(crate) fn compile(named: Vec<Source>) -> Result<Self, Error> {
        let (policy, findings) = Self::examine(&named)?;
        let (errors, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|found| found.severity == Severity::Error);
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        policy.ok_or_else(|| {
            let problems: String = errors.iter().map(|error| error.excerpt(&named)).collect();
            Error::new(format!("the policy is invalid.\n{}", problems.trim_end()))
        })
    }

    /// The policy if it is valid, and the errors and warnings about its text, in the order of that.
    pub(crate) fn examine(named: &[Source]) -> Result<(Option<Self>, Vec<Finding>), Error> {
        let broken = |error: &dyn std::error::Error| Error::new(format!("cannot load the policy: {error}"));
        let (schema, _) = Schema::from_cedarschema_str(SCHEMA).map_err(|error| broken(&error))?;
        let actions = schema.action_entities().map_err(|error| broken(&error))?;
        let validator = Validator::new(schema);
        let mut sources = Vec::new();
        let mut written = Vec::new();
        let mut findings = Vec::new();
        let mut is_valid = true;
        for source in named {
            if !sources.contains(source) {
                let parsed = source.parse(&validator, &mut findings);
                is_valid &= parsed.is_some();
                written.extend(parsed.into_iter().flatten());
                sources.push(source.clone());
            }
        }
        findings.extend(lint::of_rules(&written));
        findings.retain(|finding| !lint::is_intended(finding, &written));
        let position = |found: &Finding| {
            sources
                .iter()
                .position(|source| Some(&source.name) == found.file.as_ref())
        };
        findings.sort_by_cached_key(|found| (position(found), found.offset(), found.message.clone()));
        // Cedar repeats an error for each action and type that a rule applies to.
        findings.dedup_by(|a, b| {
            a == b || (a.severity == Severity::Error && (&a.file, a.offset()) == (&b.file, b.offset()))
        });
        if !is_valid {
            return Ok((None, findings));
        }
        let mut set = PolicySet::new();
        let mut rules = HashMap::new();
        for (number, Written { rule, cedar, .. }) in written.iter().enumerate() {
            let key = PolicyId::new(number.to_string());
            set.add(cedar.new_id(key.clone())).map_err(|error| broken(&error))?;
            rules.insert(key, Arc::clone(rule));
        }
        let texts: Vec<&str> = sources.iter().map(|source| source.text.as_str()).collect();
        let digest = sha256(texts.join("\n"));
        let shortcut = Shortcut::new(&set);
        let (meaning, decision_caches) = Default::default();
        Ok((
            Some(Self {
                sources,
                written,
                digest,
                meaning,
                set,
                rules,
                actions,
                shortcut,
                decision_caches,
            }),
            findings,
        ))
    }
}
