//! The text of a policy file: where it is read from, and how rules are taken out of it.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use cedar_policy::PolicySet;
use serde::{Deserialize, Serialize};

use crate::base::failure::Error;
use crate::trusted::host;

pub(super) const DEFAULT: (&str, &str) = ("builtin:default", include_str!("../../policies/default.cedar"));
const READ_ONLY: (&str, &str) = ("builtin:read-only", include_str!("../../policies/read-only.cedar"));
pub(super) const ALLOW_ALL: (&str, &str) = ("builtin:allow-all", include_str!("../../policies/allow-all.cedar"));

/// The second rule of [`READ_ONLY`], with a placeholder for the tools that are not annotated as read-only.
const READ_ONLY_TOOLS: &str = r#"
// The rule above does the protecting. This one spares the agent tools that could only fail.
@id("read-only-tools")
@reason("The gateway is read-only. Describe the change to the user instead.")
forbid (principal, action == Action::"call", resource)
when {
  resource in [
    TOOLS
  ]
};
"#;

/// Cedar recurses once for each level of a rule, so a deeper one could overflow the stack.
pub(super) const MAX_RULE_DEPTH: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

pub(crate) fn is_builtin(named: &Path) -> bool {
    named.to_string_lossy().starts_with("builtin:")
}

/// The bytes of `rule` in its source text, annotations included.
pub(super) fn span_of(rule: &cedar_policy::Policy) -> Range<usize> {
    rule.as_ref().loc().map_or(0..0, |place| place.start()..place.end())
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(format!(
        "cannot read the policy {}: {error}. Check --policy.",
        path.display()
    ))
}

impl Source {
    pub(super) fn builtin((name, text): (&str, &str)) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }

    /// The forbids that `--read-only` adds. `changing_tools` are the tools to hide.
    pub(crate) fn read_only(changing_tools: &BTreeSet<String>) -> Self {
        let tools = Vec::from_iter(changing_tools.iter().map(|name| format!("Tool::{name:?}")));
        let text = format!(
            "{}{}",
            READ_ONLY.1,
            READ_ONLY_TOOLS.replace("TOOLS", &tools.join(",\n    "))
        );
        Self::builtin((READ_ONLY.0, &text))
    }

    /// Reads what `--policy` names: `builtin:read-only`, which depends on the tools, or what [`Self::read`] takes.
    pub(crate) fn read_named(named: &Path, changing_tools: fn() -> BTreeSet<String>) -> Result<Vec<Self>, Error> {
        if named.as_os_str() == READ_ONLY.0 {
            return Ok(vec![Self::builtin(DEFAULT), Self::read_only(&changing_tools())]);
        }
        Self::read(named)
    }

    /// Reads a file, a folder of `.cedar` files, `builtin:default` or `builtin:allow-all`.
    pub(crate) fn read(named: &Path) -> Result<Vec<Self>, Error> {
        if is_builtin(named) {
            return match named.to_string_lossy().as_ref() {
                "builtin:default" => Ok(vec![Self::builtin(DEFAULT)]),
                "builtin:allow-all" => Ok(vec![Self::builtin(ALLOW_ALL)]),
                other => Err(Error::new(format!(
                    "there is no policy {other}. Choose builtin:default, builtin:read-only or builtin:allow-all."
                ))),
            };
        }
        if !host::is_folder(named) {
            return Ok(vec![Self::read_any(named)?]);
        }
        let files = Self::files_in(named)?;
        if files.is_empty() {
            let folder = named.display();
            return Err(Error::new(format!(
                "the policy folder {folder} holds no .cedar file. Check --policy."
            )));
        }
        files.iter().map(|file| Self::read_regular(file)).collect()
    }

    pub(crate) fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Error> {
        let mut files = host::files_in(folder, "cedar").map_err(|error| unreadable(folder, &error))?;
        // Emacs keeps such a link beside the file that it is editing.
        files.retain(|file| {
            !file
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b".#"))
        });
        Ok(files)
    }

    /// Rejects a pipe, since opening one could wait for ever.
    pub(crate) fn read_regular(file: &Path) -> Result<Self, Error> {
        if !host::is_file(file) {
            return Err(unreadable(file, &io::Error::other("it is not a regular file")));
        }
        Self::read_any(file)
    }

    fn read_any(file: &Path) -> Result<Self, Error> {
        let text = host::read_text(file).map_err(|error| unreadable(file, &error))?;
        Ok(Self {
            name: file.display().to_string(),
            text,
        })
    }

    pub(crate) fn names(sources: &[Self]) -> Vec<&str> {
        sources.iter().map(|source| source.name.as_str()).collect()
    }

    pub(crate) fn is_builtin(&self) -> bool {
        is_builtin(self.name.as_ref())
    }

    /// Its rules in the order of the text, or `None` if it does not parse.
    pub(super) fn rules(&self) -> Option<Vec<cedar_policy::Policy>> {
        let set = PolicySet::from_str_with_depth_limit(&self.text, MAX_RULE_DEPTH).ok()?;
        let mut rules: Vec<_> = set.policies().cloned().collect();
        rules.sort_by_key(|rule| span_of(rule).start);
        set.templates().next().is_none().then_some(rules)
    }

    /// Whether it holds only white space and comments.
    pub(crate) fn holds_no_rule(&self) -> bool {
        self.rules().is_some_and(|rules| rules.is_empty())
    }

    /// Removes the rules that `keep` rejects. The others stay on their lines, because a rule without an `@id` is named
    /// by its line.
    pub(super) fn retain(&self, keep: impl Fn(&cedar_policy::Policy) -> bool) -> Self {
        let mut text = self.text.clone();
        for dropped in self.rules().unwrap_or_default().iter().rev().filter(|rule| !keep(rule)) {
            let span = span_of(dropped);
            let lines = text.get(span.clone()).unwrap_or_default().matches('\n').count();
            text.replace_range(span, &"\n".repeat(lines));
        }
        Self {
            name: self.name.clone(),
            text,
        }
    }

    /// What stays in force of a file that was deleted or emptied: its forbids, except those that moved to `others`.
    pub(crate) fn remnant(&self, others: &[Self]) -> Option<Self> {
        let moved = others.iter().filter_map(Self::rules).flatten();
        let moved: Vec<_> = moved.filter_map(|rule| rule.to_json().ok()).collect();
        let has_moved = |rule: &cedar_policy::Policy| rule.to_json().is_ok_and(|json| moved.contains(&json));
        let remnant = self.retain(|rule| rule.effect() == cedar_policy::Effect::Forbid && !has_moved(rule));
        (!remnant.holds_no_rule()).then_some(remnant)
    }
}
