//! The rules in force: the built-in ones that are not switched off, and those that the operator added.

use std::path::PathBuf;

use super::finding::{CONTEXT_KINDS, Finding, KNOWN_VALUE};
use super::placeholder::is_documented_example;
use super::rules::{self, Fault, Rule};
use super::{cues, text, tokens};
use crate::base::failure::Error;
use crate::secrets::format::Format;

#[derive(Default)]
pub(crate) struct Detector {
    added: Vec<Rule>,
    switched_off: Vec<String>,
}

/// An operator's rules.
pub(crate) struct RulesFile {
    pub path: PathBuf,
    pub text: String,
}

impl Detector {
    pub(crate) fn new(files: &[RulesFile], without_rules: &[String]) -> Result<Self, Error> {
        let mut detector = Self::default();
        for file in files {
            detector.add(&file.text).map_err(|fault| {
                let before = text::slice(file.text.as_bytes(), 0..fault.offset);
                let line = memchr::memchr_iter(b'\n', before).count() + 1;
                Error::new(format!(
                    "--secret-rules {}:{line}: {}.",
                    file.path.display(),
                    fault.problem
                ))
            })?;
        }
        for id in without_rules {
            detector.switch_off(id.trim().to_lowercase())?;
        }
        Ok(detector)
    }

    fn add(&mut self, text: &str) -> Result<(), Fault> {
        let rules = rules::parse(text)?;
        if rules.is_empty() {
            return Err(Fault {
                offset: 0,
                problem: "it has no rules. Add one, or leave the file out".into(),
            });
        }
        for rule in rules {
            rule.validate()?;
            if self.kinds().any(|kind| *kind == *rule.id) {
                return Err(Fault {
                    offset: rule.offset,
                    problem: format!(
                        "there is a rule {0} already. Give yours another id. To have only yours, also add --without-secret-rule {0}",
                        rule.id
                    ),
                });
            }
            self.added.push(rule);
        }
        Ok(())
    }

    fn switch_off(&mut self, id: String) -> Result<(), Error> {
        let mut known: Vec<&str> = self.kinds().filter(|kind| *kind != KNOWN_VALUE).collect();
        if !known.contains(&id.as_str()) {
            known.sort_unstable();
            known.dedup();
            let known = known.join(", ");
            return Err(Error::new(format!(
                "there is no secret rule {id:?}. --without-secret-rule takes: {known}."
            )));
        }
        if !self.switched_off.contains(&id) {
            self.switched_off.push(id);
        }
        Ok(())
    }

    pub(crate) fn switched_off(&self) -> &[String] {
        &self.switched_off
    }

    /// Findings may overlap and span lines. Of two for the same bytes, the first has the more exact kind.
    pub(crate) fn find(&self, text: &[u8], format: Format) -> Vec<Finding> {
        let mut findings = Vec::new();
        for rule in &self.added {
            let values = rule.values_in(text, 0..text.len());
            let values = values.filter(|value| !is_documented_example(text::slice(text, value.clone())));
            findings.extend(values.map(|value| Finding::new(value, &rule.id)));
        }
        findings.extend(tokens::find(text, format));
        cues::find(text, format, &mut findings);
        findings.retain(|finding| !self.switched_off.iter().any(|id| **id == *finding.kind));
        findings
    }

    /// Every kind that a finding can have, those of known values too.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &str> {
        let rules = tokens::built_in_rules().iter().chain(&self.added);
        rules.map(|rule| &*rule.id).chain(CONTEXT_KINDS).chain([KNOWN_VALUE])
    }
}
