//! `fsgate policy test`: runs files of test cases against a policy.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use serde_json::json;

use super::context::describe;
use crate::admin::policy::cases::{self, FileResult};
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{inline, say};

#[derive(Args)]
pub(crate) struct TestFlags {
    /// Files of cases, or folders of *.cases.toml. --policy and --lock-root replace what the files name
    #[arg(value_name = "CASES", required = true, value_parser = path(), value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &TestFlags) -> Result<Answer, Error> {
    let mut reports = Vec::new();
    for named in &flags.files {
        for file in cases::files(named)? {
            let report = cases::run_file(
                settings.gateway.clone(),
                &settings.caller,
                &file,
                progress::items("Testing"),
            )?;
            if !flags.json {
                print(&report);
            }
            reports.push(report);
        }
    }
    let ok = reports.iter().all(|report| report.failed == 0);
    if flags.json {
        say(&json!({ "ok": ok, "files": reports }).to_string());
    }
    Ok(Answer::from(ok))
}

fn print(
    FileResult {
        file,
        policy,
        passed,
        failed,
        cases,
    }: &FileResult,
) {
    for case in cases.iter().filter(|case| !case.ok) {
        let name = case.name.as_ref().map(|name| format!(" {name}:")).unwrap_or_default();
        let wanted = case.rule.as_ref().map(|rule| format!(" by {rule}")).unwrap_or_default();
        let cause = match case.reason {
            Some(reason) if case.rules.is_empty() => format!("({reason})"),
            _ => format!("by {}", case.rules.join(", ")),
        };
        say(&inline(&format!(
            "FAIL {file}:{}:{name} {} {}, as {}",
            case.line,
            case.action.name(),
            case.subject,
            describe(&case.caller)
        )));
        say(&inline(&format!(
            "     expected {}{wanted}, got {} {cause}",
            case.expect.name(),
            case.verdict.name()
        )));
    }
    say(&inline(&format!(
        "{file}: {passed} passed, {failed} failed, under {}",
        policy.join(", ")
    )));
}
