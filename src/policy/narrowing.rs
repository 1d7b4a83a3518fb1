//! Writes the Cedar rules that flags stand for. Each is a `forbid`, so a flag can only narrow a policy.

use std::path::Path;

use super::{Source, fold};
use crate::platform::slashed;

pub(super) const VS_CONFIG_GUARD: &str = "code-vs-config";

impl Source {
    fn forbidding(flag: &str, reason: &str, scope_and_condition: &str) -> Self {
        let text = format!("@id(\"{flag}\")\n@reason({reason:?})\nforbid (principal, {scope_and_condition};\n");
        Self {
            name: format!("builtin:--{flag}"),
            text,
        }
    }

    /// The rule that applies when `--allow-write` is not given.
    pub(crate) fn without_writes() -> Self {
        let reason = "Writing is off. The operator can start the server with --allow-write.";
        Self::forbidding("allow-write", reason, r#"action in Action::"change", resource)"#)
    }

    /// Each of `extensions` must be case-folded and begin with its dot.
    pub(crate) fn only_extensions(extensions: &[String]) -> Self {
        let reason = match extensions {
            [] => "No extension is allowed. The operator can name some with --allowed-extensions.".into(),
            _ => format!(
                "Only files that end in {} are allowed (--allowed-extensions).",
                extensions.join(", ")
            ),
        };
        let allowed: String = extensions
            .iter()
            .map(|end| format!(" || resource.folded like \"*{}\"", literal(end)))
            .collect();
        let actions = r#"action in [Action::"read", Action::"change"], resource is Entry)"#;
        Self::forbidding(
            "allowed-extensions",
            &reason,
            &format!("{actions}\nunless {{ resource.kind == \"directory\"{allowed} }}"),
        )
    }

    /// Forbids changes to the config file. An agent could otherwise put `allow_write` there, which would take effect
    /// when the server is next started without the flag that overrides it.
    pub(crate) fn fixed_vs_config(file: &Path) -> Self {
        let reason = "The server may take its settings from this file. Ask the user to change it.";
        Self::forbidding("vs-config", reason, &changes_to(file))
    }

    /// The part of a guard that depends on where the server starts.
    pub(super) fn guarded_vs_config(file: &Path) -> Self {
        let reason = "A server with the vs tools would take its roots and rights from this file.";
        let rule = format!("{}\nunless {{ context.approved }}", changes_to(file));
        Self {
            name: format!("builtin:{VS_CONFIG_GUARD}"),
            ..Self::forbidding(VS_CONFIG_GUARD, reason, &rule)
        }
    }

    /// `folder` must be canonical.
    pub(crate) fn read_only_folder(folder: &Path) -> Self {
        let pattern = literal(slashed(folder).trim_end_matches('/'));
        let rule = format!(
            "action in Action::\"change\", resource is Entry)\nwhen {{ resource.absolute like \"{pattern}/*\" }}"
        );
        Self::forbidding(
            "read-only-dir",
            "This folder is read-only. Describe the change to the user instead.",
            &rule,
        )
    }
}

fn changes_to(file: &Path) -> String {
    let pattern = literal(&fold(&slashed(file)));
    format!("action in Action::\"change\", resource is Entry)\nwhen {{ resource.folded like \"{pattern}\" }}")
}

/// Escapes `text` so that a `like` pattern matches it literally.
fn literal(text: &str) -> String {
    text.escape_default().to_string().replace('*', r"\*")
}
