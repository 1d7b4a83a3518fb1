//! `fsgate policy test`: holds a policy to files of cases.

use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use serde::Serialize;
use serde_json::json;

use super::context::{describe, nominal_roots};
use crate::base::failure::{Code, Error};
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{inline, say};
use crate::gateway::dry_run::DryRun;
use crate::policy::cases::{Case, Suite};
use crate::policy::{Action, Verdict};
use crate::trusted::host;

const ENDING: &str = ".cases.toml";

#[derive(Args)]
pub(crate) struct TestFlags {
    /// Files of cases, or folders of *.cases.toml. --policy and --lock-root replace what the files name
    #[arg(value_name = "CASES", required = true, value_parser = path(), value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    file: String,
    policy: Vec<String>,
    passed: usize,
    failed: usize,
    cases: Vec<Tried>,
}

#[derive(Serialize)]
struct Tried {
    ok: bool,
    line: usize,
    name: Option<String>,
    action: Action,
    subject: String,
    expect: Verdict,
    rule: Option<String>,
    verdict: Verdict,
    rules: Vec<String>,
    reason: Option<&'static str>,
    #[serde(skip)]
    caller: String,
}

pub(super) fn run(settings: &Settings, flags: &TestFlags) -> Result<Answer, Error> {
    let mut reports = Vec::new();
    for named in &flags.files {
        for file in files_of(named)? {
            let report = try_file(settings, &file)?;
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

fn files_of(named: &Path) -> Result<Vec<PathBuf>, Error> {
    if !host::is_folder(named) {
        return Ok(vec![named.into()]);
    }
    let bad = |problem: String| {
        Error::new(format!(
            "cannot find cases in {}: {problem}. Name a file.",
            named.display()
        ))
    };
    let mut files = host::files_in(named, "toml").map_err(|error| bad(error.to_string()))?;
    files.retain(|file| file.to_string_lossy().to_lowercase().ends_with(ENDING));
    if files.is_empty() {
        Err(bad(format!("no name there ends with {ENDING}")))
    } else {
        Ok(files)
    }
}

fn try_file(settings: &Settings, file: &Path) -> Result<Report, Error> {
    let suite = Suite::read(file, &settings.caller)?;
    let mut builder = settings.gateway.clone();
    if builder.policies.is_empty() {
        builder.policies = suite.policy;
    }
    builder.roots = if builder.roots.is_empty() && !suite.roots.is_empty() {
        suite.roots
    } else {
        nominal_roots(&builder.roots)
    };
    let file = file.display().to_string();
    let dry_run = builder
        .dry_run_without_files()
        .map_err(|error| Error::new(format!("for {file}: {error}")))?;
    let bar = progress::count("Testing", Some(suite.cases.len() as u64));
    let attempt = |case: Case| {
        let line = case.line;
        try_case(&dry_run, case)
            .map_err(|problem| Error::new(format!("cannot use the case at {file}:{line}: {problem}")))
    };
    let cases: Vec<Tried> = bar
        .wrap_iter(suite.cases.into_iter())
        .map(attempt)
        .collect::<Result<_, _>>()?;
    let passed = cases.iter().filter(|case| case.ok).count();
    let policy = dry_run.policy.source_names().into_iter().map(Into::into).collect();
    Ok(Report {
        file,
        policy,
        passed,
        failed: cases.len() - passed,
        cases,
    })
}

fn try_case(
    dry_run: &DryRun,
    Case {
        name,
        line,
        caller,
        time,
        question,
        expect,
        rule,
    }: Case,
) -> Result<Tried, String> {
    let found = dry_run
        .ask(&caller, time, &question)
        .map_err(|failure| failure.message)?;
    // Spelled as in a rule, "/secrets/key" would be denied under any policy, and so prove nothing.
    if let Some(escape) = found.refusal.as_ref().filter(|refusal| refusal.code == Code::Escape) {
        return Err(format!("{}. A path from the root has no leading /.", escape.message));
    }
    Ok(Tried {
        ok: found.verdict == expect && rule.as_ref().is_none_or(|rule| found.rules.contains(rule)),
        line,
        name,
        action: question.action,
        subject: question.subject,
        expect,
        rule,
        verdict: found.verdict,
        rules: found.rules,
        reason: found.refusal.map(|refusal| refusal.reason),
        caller: describe(&caller),
    })
}

fn print(
    Report {
        file,
        policy,
        passed,
        failed,
        cases,
    }: &Report,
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
            case.caller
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
