//! Turns `--policy` values into one strictly validated policy.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use cedar_policy::{PolicyId, PolicySet, Schema, ValidationMode, Validator};
use serde::Serialize;

use super::finding::{Finding, Severity, line_and_column};
use super::shortcut::Shortcut;
use super::{Policy, Rule, lint};
use crate::digest::sha256;
use crate::failure::Error;
use crate::host;

pub(crate) const SCHEMA: &str = include_str!("../../policies/fsgate.cedarschema");
const DEFAULT: (&str, &str) = ("builtin:default", include_str!("../../policies/default.cedar"));
const READ_ONLY: (&str, &str) = ("builtin:read-only", include_str!("../../policies/read-only.cedar"));
const ALLOW_ALL: (&str, &str) = ("builtin:allow-all", include_str!("../../policies/allow-all.cedar"));

/// Cedar recurses once for each level, and would overflow the stack.
const DEEPEST_RULE: usize = 256;

/// The text of one policy file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// A rule as it stands in its file.
pub(super) struct Written {
    pub rule: Arc<Rule>,
    pub cedar: cedar_policy::Policy,
    pub source: Arc<Source>,
    pub span: Range<usize>,
}

pub(crate) fn is_builtin(named: &Path) -> bool {
    named.to_string_lossy().starts_with("builtin:")
}

impl Source {
    fn builtin((name, text): (&str, &str)) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// The forbids that `--read-only` lays on top.
    pub(crate) fn read_only() -> Self {
        Self::builtin(READ_ONLY)
    }

    /// Reads a file, a folder of `.cedar` files, or `builtin:NAME`.
    pub(crate) fn read(named: &Path) -> Result<Vec<Self>, Error> {
        let unreadable = |path: &Path, error| {
            Error::new(format!("cannot read the policy {}: {error}. Check --policy.", path.display()))
        };
        if is_builtin(named) {
            return match named.to_string_lossy().as_ref() {
                "builtin:default" => Ok(vec![Self::builtin(DEFAULT)]),
                "builtin:read-only" => Ok(vec![Self::builtin(DEFAULT), Self::read_only()]),
                "builtin:allow-all" => Ok(vec![Self::builtin(ALLOW_ALL)]),
                other => Err(Error::new(format!(
                    "there is no policy {other}. Choose builtin:default, builtin:read-only or builtin:allow-all."
                ))),
            };
        }
        let files = if host::is_folder(named) {
            let mut files = host::files_in(named, "cedar").map_err(|error| unreadable(named, error))?;
            // Emacs keeps such a link beside the file that it is editing.
            files.retain(|file| !file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".#")));
            // Opening a pipe would wait for ever.
            if let Some(odd) = files.iter().find(|file| !host::is_file(file)) {
                return Err(unreadable(odd, std::io::Error::other("it is not a regular file")));
            }
            files
        } else {
            vec![named.to_owned()]
        };
        if files.is_empty() {
            let folder = named.display();
            return Err(Error::new(format!("the policy folder {folder} holds no .cedar file. Check --policy.")));
        }
        let read = |path: &Path| {
            let text = host::read_text(path).map_err(|error| unreadable(path, error))?;
            Ok(Self { name: path.display().to_string(), text })
        };
        files.iter().map(|path| read(path)).collect()
    }

    pub(crate) fn names(sources: &[Self]) -> Vec<&str> {
        sources.iter().map(|source| source.name.as_str()).collect()
    }

    pub(super) fn is_builtin(&self) -> bool {
        is_builtin(self.name.as_ref())
    }

    /// Its rules, if it is valid. What Cedar has to say of it goes to `findings`.
    fn parse(&self, validator: &Validator, findings: &mut Vec<Finding>) -> Option<Vec<Written>> {
        let set = match PolicySet::from_str_with_depth_limit(&self.text, DEEPEST_RULE) {
            Ok(set) => set,
            Err(errors) => {
                findings.extend(errors.iter().map(|error| Finding::from_cedar(Severity::Error, "syntax", self, error)));
                return None;
            }
        };
        if let Some(template) = set.templates().next() {
            let span = template.as_ref().loc().map_or(0..0, |place| place.start()..place.end());
            let (problem, mend) = ("a template (?principal, ?resource) would never apply", "write the rule out");
            let mut finding = Finding::warning("template", problem, mend).at(self, span);
            finding.severity = Severity::Error;
            findings.push(finding);
            return None;
        }
        let result = validator.validate(&set, ValidationMode::Strict);
        if !result.validation_passed() {
            let errors = result.validation_errors();
            findings.extend(errors.map(|error| Finding::from_cedar(Severity::Error, "schema", self, error)));
            return None;
        }
        let warnings = result.validation_warnings();
        findings.extend(warnings.map(|warning| Finding::from_cedar(Severity::Warning, "cedar", self, warning)));
        if set.is_empty() {
            let finding = Finding::warning("empty", "this file holds no rule", "write one, or leave the file out");
            findings.push(finding.marking(self, Vec::new()));
        }
        let source = Arc::new(self.clone());
        Some(set.policies().map(|cedar| Written::new(cedar, &source)).collect())
    }
}

impl Written {
    fn new(cedar: &cedar_policy::Policy, source: &Arc<Source>) -> Self {
        let span = cedar.as_ref().loc().map_or(0..0, |place| place.start()..place.end());
        let annotation = |key| cedar.annotation(key).filter(|text| !text.is_empty()).map(str::to_owned);
        let id = annotation("id")
            .unwrap_or_else(|| format!("{}:{}", source.name, line_and_column(&source.text, span.start).0));
        let rule = Arc::new(Rule { id, reason: annotation("reason") });
        Self { rule, cedar: cedar.clone(), source: Arc::clone(source), span }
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
        let (mut sources, mut written, mut findings, mut is_valid) = (Vec::new(), Vec::new(), Vec::new(), true);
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
        let position = |found: &Finding| sources.iter().position(|source| Some(&source.name) == found.file.as_ref());
        findings.sort_by_cached_key(|found| (position(found), found.offset(), found.message.clone()));
        // Cedar repeats an error for each action and type that a rule applies to.
        findings.dedup_by(|a, b| {
            a == b || (a.severity == Severity::Error && (&a.file, a.offset()) == (&b.file, b.offset()))
        });
        if !is_valid {
            return Ok((None, findings));
        }
        let (mut set, mut rules) = (PolicySet::new(), HashMap::new());
        for (number, Written { rule, cedar, .. }) in written.iter().enumerate() {
            let key = PolicyId::new(number.to_string());
            set.add(cedar.new_id(key.clone())).map_err(|error| broken(&error))?;
            rules.insert(key, Arc::clone(rule));
        }
        let texts: Vec<&str> = sources.iter().map(|source| source.text.as_str()).collect();
        let digest = sha256(texts.join("\n"));
        let shortcut = Shortcut::new(&set);
        let judges = Default::default();
        Ok((Some(Self { sources, written, digest, set, rules, actions, shortcut, judges }), findings))
    }
}
