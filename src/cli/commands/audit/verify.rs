//! `fsgate audit verify`, with the flags and wording that `seal`, `checkpoint`, `archive`, `prune` and `report` share.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use crate::admin::log::{self, Verification, VerifyOptions};
use crate::audit::Finding;
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, say};

#[derive(Args)]
pub(crate) struct VerifyFlags {
    #[command(flatten)]
    trust: TrustFlags,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct TrustFlags {
    /// Require all that this checkpoint saw, and trust its keys (repeatable)
    #[arg(long, value_name = "FILE", value_parser = path())]
    pub against: Vec<PathBuf>,
    /// A folder of archived segments, or a checkpoint file of one to stand in for it (repeatable)
    #[arg(long, value_name = "PATH", value_parser = path())]
    archive: Vec<PathBuf>,
    /// Trust only this key and its successors (repeatable) [default: those of --against, else the state folder's audit.pub]
    #[arg(long, value_name = "FILE", value_parser = path())]
    public_key: Vec<PathBuf>,
    /// Also fail on a warning, such as a stream that is not sealed
    #[arg(long)]
    strict: bool,
}

impl TrustFlags {
    pub(super) fn options(&self) -> VerifyOptions {
        VerifyOptions {
            against: self.against.clone(),
            archives: self.archive.clone(),
            public_keys: self.public_key.clone(),
            strict: self.strict,
        }
    }

    pub(super) fn verify(&self, settings: &Settings) -> Result<Verification, Error> {
        log::verify(&settings.gateway, &self.options(), progress::bytes("Verifying"))
    }
}

pub(super) fn run(settings: &Settings, flags: &VerifyFlags) -> Result<Answer, Error> {
    let verified = flags.trust.verify(settings)?;
    say(&if flags.json {
        json!(verified).to_string()
    } else {
        as_text(&verified)
    });
    Ok(Answer::from(verified.ok))
}

/// The verification as JSON, with one more field for the command that it was part of.
pub(super) fn as_json_with(verified: &Verification, name: &str, value: impl Serialize) -> String {
    let mut result = json!(verified);
    if let Some(fields) = result.as_object_mut() {
        fields.insert(name.into(), json!(value));
    }
    result.to_string()
}

pub(super) fn as_text(verified: &Verification) -> String {
    let lines: Vec<String> = findings(verified).chain([conclusion(verified)]).collect();
    lines.join("\n")
}

pub(super) fn findings(Verification { report, .. }: &Verification) -> impl Iterator<Item = String> {
    let errors = report.errors.iter().map(|finding| describe("error", finding));
    errors.chain(report.warnings.iter().map(|finding| describe("warning", finding)))
}

fn describe(
    label: &str,
    Finding {
        file,
        line,
        seq,
        problem,
    }: &Finding,
) -> String {
    inline(&match (seq, line) {
        (0, _) => format!("{label}: {file}: {problem}"),
        (_, 0) => format!("{label}: record {seq} ({file}): {problem}"),
        _ => format!("{label}: record {seq} ({file}:{line}): {problem}"),
    })
}

pub(super) fn conclusion(Verification { ok, report, .. }: &Verification) -> String {
    let records = count(report.records, "record");
    let streams = count(report.streams, "stream");
    let conclusion = match (ok, report.errors.len()) {
        (true, _) if report.operator_signed > 0 => format!(
            "OK: {records} in {streams}. An operator signed {} of them as found after a crash.",
            report.operator_signed
        ),
        (true, _) => format!("OK: {records} in {streams}."),
        (false, 0) => format!("FAILED under --strict: {records} in {streams}, with warnings."),
        (false, bad) => format!("FAILED: {bad} of {streams} did not verify."),
    };
    let conclusion = match report.pruned {
        0 => conclusion,
        pruned => format!(
            "{conclusion} Pruned, with a signed account: {}.",
            count(pruned, "record")
        ),
    };
    match report.archived {
        0 => conclusion,
        archived => format!(
            "{conclusion} Not read: {}, for which a checkpoint file stood in.",
            count(archived, "archived record")
        ),
    }
}
