//! `fsgate policy check`: what a server would say of the policy at start, without starting one.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use serde_json::json;

use crate::admin::policy::{Checked, check};
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, say};
use crate::policy::{Severity, Source};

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
    let mut gateway = settings.gateway.clone();
    gateway.policies.extend(flags.parts.clone());
    let checked = check(&gateway, &settings.caller)?;
    let ok = checked.is_valid && (checked.findings.is_empty() || !flags.strict);
    if flags.json {
        let names = Source::names(&checked.sources);
        say(&json!({ "ok": ok, "valid": checked.is_valid, "policy": names, "findings": checked.findings }).to_string());
    } else {
        print(&checked);
    }
    Ok(Answer::from(ok))
}

fn print(
    Checked {
        is_valid,
        sources,
        findings,
    }: &Checked,
) {
    for finding in findings {
        say(&format!("{}\n", finding.excerpt(sources).trim_end()));
    }
    let (errors, warnings): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.severity == Severity::Error);
    let state = if *is_valid {
        "valid".into()
    } else {
        format!("invalid, {}", count(errors.len(), "error"))
    };
    let names = inline(&Source::names(sources).join(", "));
    say(&format!("{names}: {state}, {}", count(warnings.len(), "warning")));
    if warnings.iter().any(|warning| warning.line.is_some()) {
        say("If a rule is as you meant it, put the warning's code above it, as in @intended(\"open-prefix\").");
    }
}
