//! Turns `--policy` values into one strictly validated policy.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use cedar_policy::{PolicyId, PolicySet, Schema, ValidationMode, Validator};
use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic};
use serde::Serialize;

use super::shortcut::Shortcut;
use super::{Policy, Rule, command};
use crate::digest::sha256;
use crate::failure::Error;
use crate::host;

pub(crate) const SCHEMA: &str = include_str!("../../policies/fsgate.cedarschema");
const DEFAULT: (&str, &str) = ("builtin:default", include_str!("../../policies/default.cedar"));
const READ_ONLY: (&str, &str) = ("builtin:read-only", include_str!("../../policies/read-only.cedar"));
const ALLOW_ALL: (&str, &str) = ("builtin:allow-all", include_str!("../../policies/allow-all.cedar"));

/// The text of one policy file.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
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
            host::files_in(named, "cedar").map_err(|error| unreadable(named, error))?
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

    fn place(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        format!("{}:{line}", self.name)
    }

    /// Cedar's complaint, with the file, the line marked, and its suggestion.
    fn explain(&self, problem: &dyn Diagnostic) -> String {
        let labels: Vec<LabeledSpan> = problem.labels().into_iter().flatten().collect();
        let place = labels.first().map_or_else(|| self.name.clone(), |label| self.place(label.offset()));
        // Cedar numbers rules policy0, policy1 and so on, which means nothing to their author.
        let message = problem.to_string();
        let numbered = message.strip_prefix("for policy `").and_then(|rest| rest.split_once("`, "));
        let message = numbered.map_or(message.as_str(), |(_, rest)| rest);
        let mut help = problem.help().map(|help| help.to_string());
        if message.contains("on entity type `Tool`") || message.contains("on entity type `Command`") {
            help = Some("if this rule is about files, write `resource is Entry` in its scope".into());
        }
        let mut diagnostic = MietteDiagnostic::new(format!("{place}: {message}")).with_labels(labels);
        diagnostic.help = help;
        let report =
            miette::Report::new(diagnostic).with_source_code(miette::NamedSource::new(&self.name, self.text.clone()));
        let mut rendered = String::new();
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_wrap_lines(false);
        match handler.render_report(&mut rendered, report.as_ref()) {
            Ok(()) => rendered,
            Err(_) => report.to_string(),
        }
    }

    fn parse(&self, validator: &Validator) -> Result<PolicySet, Error> {
        let invalid = |problems: String| Error::new(format!("the policy is invalid.\n{}", problems.trim_end()));
        let set: PolicySet = self.text.parse().map_err(|error| invalid(self.explain(&error)))?;
        if set.templates().next().is_some() {
            return Err(invalid(format!(
                "{}: a template (?principal, ?resource) would never apply. Write the rule out.",
                self.name
            )));
        }
        if set.is_empty() {
            tracing::warn!("the policy {} holds no rule", self.name);
        }
        let result = validator.validate(&set, ValidationMode::Strict);
        let mut problems: Vec<String> = result.validation_errors().map(|error| self.explain(error)).collect();
        if !problems.is_empty() {
            problems.sort();
            problems.dedup();
            return Err(invalid(problems.concat()));
        }
        for warning in result.validation_warnings() {
            tracing::warn!("{}", self.explain(warning).trim());
        }
        Ok(set)
    }
}

impl Policy {
    pub(crate) fn compile(named: Vec<Source>) -> Result<Self, Error> {
        let broken = |error: &dyn std::error::Error| Error::new(format!("cannot load the policy: {error}"));
        let (schema, _) = Schema::from_cedarschema_str(SCHEMA).map_err(|error| broken(&error))?;
        let actions = schema.action_entities().map_err(|error| broken(&error))?;
        let validator = Validator::new(schema);
        let (mut sources, mut set, mut rules) = (Vec::new(), PolicySet::new(), HashMap::new());
        for source in named {
            if sources.contains(&source) {
                continue;
            }
            for policy in source.parse(&validator)?.policies() {
                let annotation = |key| policy.annotation(key).filter(|text| !text.is_empty()).map(str::to_owned);
                let id = annotation("id")
                    .unwrap_or_else(|| source.place(source.text.find(&policy.to_string()).unwrap_or_default()));
                if command::bans_by_words(policy) {
                    tracing::warn!(
                        "rule '{id}' bans commands by their words, which is easy to slip past, as with `env rm` or \
                         `git -C . push`. List what may run instead, or forbid the change itself."
                    );
                }
                let key = PolicyId::new(rules.len().to_string());
                set.add(policy.new_id(key.clone())).map_err(|error| broken(&error))?;
                rules.insert(key, Arc::new(Rule { id, reason: annotation("reason") }));
            }
            sources.push(source);
        }
        let texts: Vec<&str> = sources.iter().map(|source| source.text.as_str()).collect();
        let digest = sha256(texts.join("\n"));
        let shortcut = Shortcut::new(&set);
        Ok(Self { sources, digest, set, rules, actions, shortcut, judges: Default::default() })
    }
}
