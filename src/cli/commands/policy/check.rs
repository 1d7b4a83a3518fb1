//! `fsgate policy check`: what a server would say of the policy at start, without starting one.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use serde_json::json;

use super::context::nominal_roots;
use crate::authz::tokens::TokenStore;
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, say};
use crate::policy::{Policy, Severity, Source};
use crate::tools::tool_names;

#[derive(Args)]
pub(crate) struct CheckFlags {
    /// Further parts of the policy, as with --policy
    #[arg(value_name = "POLICY", value_parser = path(), value_hint = ValueHint::AnyPath)]
    parts: Vec<PathBuf>,
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &CheckFlags) -> Result<Answer, Error> {
    let mut builder = settings.gateway.clone();
    builder.policies.extend(flags.parts.clone());
    let sources = builder.policy_sources()?;
    let (policy, mut findings) = Policy::examine(&sources)?;
    let roots = nominal_roots(&builder.roots);
    let roots: Vec<&Path> = roots.iter().map(AsRef::as_ref).collect();
    let tokens = builder
        .state_folder()
        .map(|state| TokenStore::new(&state).active())
        .unwrap_or_default();
    findings.extend(
        policy
            .iter()
            .flat_map(|policy| policy.gaps(&roots, &settings.caller, &tokens, tool_names)),
    );

    let ok = policy.is_some() && (findings.is_empty() || !flags.strict);
    if flags.json {
        let result =
            json!({ "ok": ok, "valid": policy.is_some(), "policy": Source::names(&sources), "findings": findings });
        say(&result.to_string());
    } else {
        findings
            .iter()
            .for_each(|finding| say(&format!("{}\n", finding.excerpt(&sources).trim_end())));
        let errors = findings
            .iter()
            .filter(|finding| finding.severity == Severity::Error)
            .count();
        let names = inline(&Source::names(&sources).join(", "));
        let warnings = findings.len() - errors;
        let state = if policy.is_some() {
            "valid".into()
        } else {
            format!("invalid, {}", count(errors, "error"))
        };
        say(&format!("{names}: {state}, {}", count(warnings, "warning")));
        if findings
            .iter()
            .any(|finding| finding.severity == Severity::Warning && finding.line.is_some())
        {
            say("If a rule is as you meant it, put the warning's code above it, as in @intended(\"open-prefix\").");
        }
    }
    Ok(Answer::from(ok))
}
