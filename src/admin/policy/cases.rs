//! Runs files of test cases against a policy.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::dry_run::DryRun;
use crate::admin::paths::nominal_roots;
use crate::base::caller::Caller;
use crate::base::failure::{Code, Error};
use crate::gateway::Builder;
use crate::policy::cases::{Case, Suite};
use crate::policy::{Action, Verdict};
use crate::trusted::host;

const SUFFIX: &str = ".cases.toml";

#[derive(Serialize)]
pub(crate) struct FileResult {
    pub file: String,
    pub policy: Vec<String>,
    pub passed: usize,
    pub failed: usize,
    pub cases: Vec<CaseResult>,
}

#[derive(Serialize)]
pub(crate) struct CaseResult {
    pub ok: bool,
    pub line: usize,
    pub name: Option<String>,
    pub action: Action,
    pub subject: String,
    pub expect: Verdict,
    pub rule: Option<String>,
    pub verdict: Verdict,
    pub rules: Vec<String>,
    pub reason: Option<&'static str>,
    #[serde(skip)]
    pub caller: Caller,
}

/// The file at `path`, or the files of cases in the folder there.
pub(crate) fn files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !host::is_folder(path) {
        return Ok(vec![path.into()]);
    }
    let not_found = |problem: String| {
        Error::new(format!(
            "cannot find cases in {}: {problem}. Name a file.",
            path.display()
        ))
    };
    let mut files = host::files_in(path, "toml").map_err(|error| not_found(error.to_string()))?;
    files.retain(|file| file.to_string_lossy().to_lowercase().ends_with(SUFFIX));
    if files.is_empty() {
        Err(not_found(format!("no name there ends with {SUFFIX}")))
    } else {
        Ok(files)
    }
}

/// If the gateway names a policy or roots, they replace those that the file names.
pub(crate) fn run_file(
    mut gateway: Builder,
    caller: &Caller,
    file: &Path,
    progress: impl Fn(u64, u64),
) -> Result<FileResult, Error> {
    let suite = Suite::read(file, caller)?;
    if gateway.policies.is_empty() {
        gateway.policies = suite.policy;
    }
    gateway.roots = if gateway.roots.is_empty() && !suite.roots.is_empty() {
        suite.roots
    } else {
        nominal_roots(&gateway.roots)
    };
    let file = file.display().to_string();
    let dry_run = DryRun::without_files(gateway).map_err(|error| Error::new(format!("for {file}: {error}")))?;
    let mut cases = Vec::new();
    for case in &suite.cases {
        progress(cases.len() as u64, suite.cases.len() as u64);
        let unusable = |problem| Error::new(format!("cannot use the case at {file}:{}: {problem}", case.line));
        cases.push(run_case(&dry_run, case).map_err(unusable)?);
    }
    Ok(FileResult {
        file,
        policy: dry_run.policy.source_names().into_iter().map(Into::into).collect(),
        passed: cases.iter().filter(|case| case.ok).count(),
        failed: cases.iter().filter(|case| !case.ok).count(),
        cases,
    })
}

fn run_case(dry_run: &DryRun, case: &Case) -> Result<CaseResult, String> {
    let found = dry_run
        .ask(&case.caller, case.time, &case.question)
        .map_err(|failure| failure.message)?;
    // Spelled as in a rule, "/secrets/key" would be denied under any policy, and so prove nothing.
    if let Some(escape) = found.refusal.as_ref().filter(|refusal| refusal.code == Code::Escape) {
        return Err(format!("{}. A path from the root has no leading /.", escape.message));
    }
    Ok(CaseResult {
        ok: found.verdict == case.expect && case.rule.as_ref().is_none_or(|rule| found.rules.contains(rule)),
        line: case.line,
        name: case.name.clone(),
        action: case.question.action,
        subject: case.question.subject.clone(),
        expect: case.expect,
        rule: case.rule.clone(),
        verdict: found.verdict,
        rules: found.rules,
        reason: found.refusal.map(|refusal| refusal.reason),
        caller: case.caller.clone(),
    })
}
