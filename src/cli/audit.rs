//! `fsgate audit`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde::Serialize;

use super::Answer;
use super::flags::{Shared, path};
use super::terminal::{inline, say};
use crate::audit::{self, Report};
use crate::failure::Error;

#[derive(Subcommand)]
pub(super) enum AuditCommand {
    /// Check the chain and signatures of every stream. Exit 1 names the first bad record
    Verify(Verify),
}

#[derive(Args)]
pub(super) struct Verify {
    /// Also fail on an unsealed tail or a torn last line
    #[arg(long)]
    strict: bool,
    /// Trust this key (repeatable) instead of the state folder's audit.pub
    #[arg(long, value_name = "FILE", value_parser = path())]
    public_key: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(shared: &Shared, command: &AuditCommand) -> Result<Answer, Error> {
    match command {
        AuditCommand::Verify(flags) => verify(shared, flags),
    }
}

#[derive(Serialize)]
struct Verdict<'a> {
    ok: bool,
    #[serde(flatten)]
    report: &'a Report,
}

fn verify(shared: &Shared, flags: &Verify) -> Result<Answer, Error> {
    let places = shared.builder();
    let key_files = if flags.public_key.is_empty() { vec![places.state_folder()?] } else { flags.public_key.clone() };
    let keys = key_files.iter().map(|file| audit::public_key(file)).collect::<Result<Vec<_>, _>>()?;
    let report = audit::verify(&places.audit_folder()?, &keys)?;
    let ok = report.errors.is_empty() && (report.warnings.is_empty() || !flags.strict);
    if flags.json {
        say(&serde_json::json!(Verdict { ok, report: &report }).to_string());
    } else {
        for (label, findings) in [("error", &report.errors), ("warning", &report.warnings)] {
            for finding in findings {
                say(&format!(
                    "{label}: record {} ({}:{}): {}",
                    finding.seq,
                    inline(&finding.file),
                    finding.line,
                    finding.problem
                ));
            }
        }
        let count = |number, noun| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
        let (records, streams) = (count(report.records, "record"), count(report.streams, "stream"));
        say(&match (ok, report.errors.len()) {
            (true, _) if report.unsigned > 0 => {
                format!(
                    "OK as far as signed: {records} in {streams}, but no signature covers {} of them.",
                    report.unsigned
                )
            }
            (true, _) => format!("OK: {records} in {streams}."),
            (false, 0) => format!("FAILED under --strict: {records} in {streams}, not all sealed."),
            (false, bad) => format!("FAILED: {bad} of {streams} did not verify."),
        });
    }
    Ok(if ok { Answer::Yes } else { Answer::No })
}
