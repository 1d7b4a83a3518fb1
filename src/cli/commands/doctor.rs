//! `fsgate doctor`: prints what this host can enforce.

use clap::Args;
use serde_json::json;

use super::Answer;
use crate::admin::doctor::{Check, Health, run_checks};
use crate::cli::settings::Settings;
use crate::cli::terminal::{inline, say};

#[derive(Args)]
pub(crate) struct DoctorFlags {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &DoctorFlags) -> Answer {
    let checks = run_checks(settings.gateway.clone(), &settings.caller);
    let ok = checks.iter().all(|check| check.status != Health::Fail);
    if flags.json {
        say(&json!({ "ok": ok, "checks": checks }).to_string());
    } else {
        checks.iter().for_each(print);
    }
    Answer::from(ok)
}

/// Leaves out each sandbox's guarantees, and the sandboxes themselves if no commands are served.
pub(super) fn run_briefly(settings: &Settings) -> Answer {
    let mut checks = run_checks(settings.gateway.clone(), &settings.caller);
    let serves_commands = settings.gateway.tool_sets.iter().any(|set| set == "exec");
    checks.retain(|check| serves_commands || !check.name.starts_with("sandbox"));
    for check in &mut checks {
        check.guarantees.clear();
        print(check);
    }
    Answer::from(checks.iter().all(|check| check.status != Health::Fail))
}

fn print(
    Check {
        name,
        status,
        detail,
        fix,
        guarantees,
    }: &Check,
) {
    let status = match status {
        Health::Ok => "ok",
        Health::Warn => "warn",
        Health::Fail => "FAIL",
    };
    say(&format!("{status:4}  {name}: {}", detail.replace('\n', "\n      ")));
    for guarantee in guarantees {
        let gap = guarantee.gap.map(|gap| format!(": {gap}")).unwrap_or_default();
        say(&format!("      {:7} {}{gap}", guarantee.kept, guarantee.name));
    }
    if let Some(fix) = fix {
        say(&format!("      fix: {}", inline(fix)));
    }
}
