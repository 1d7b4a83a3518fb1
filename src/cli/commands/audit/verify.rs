//! `fsgate audit verify`, which `checkpoint`, `archive` and `report` also begin with.

use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::folders::Folders;
use crate::audit::segments::{Streams, total_bytes};
use crate::audit::{self, Checkpoint, Finding, Report, Trust};
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, say};
use crate::trusted::host;

#[derive(Args)]
pub(crate) struct VerifyFlags {
    #[command(flatten)]
    checks: Checks,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct Checks {
    /// Require all that this checkpoint file saw, and trust its keys (repeatable)
    #[arg(long, value_name = "FILE", value_parser = path())]
    against: Vec<PathBuf>,
    /// A folder of archived segments, or a checkpoint file of one to stand in for it (repeatable)
    #[arg(long, value_name = "PATH", value_parser = path())]
    archive: Vec<PathBuf>,
    /// Trust only this key (repeatable) [default: those of --against, else the state folder's audit.pub]
    #[arg(long, value_name = "FILE", value_parser = path())]
    public_key: Vec<PathBuf>,
    /// Also fail on a warning, such as a stream that is not sealed
    #[arg(long)]
    strict: bool,
}

#[derive(Serialize)]
pub(super) struct Checked {
    pub ok: bool,
    #[serde(flatten)]
    pub report: Report,
    #[serde(skip)]
    pub trust: Trust,
    #[serde(skip)]
    pub folders: Folders,
    #[serde(skip)]
    pub streams: Streams,
}

pub(super) fn run(settings: &Settings, flags: &VerifyFlags) -> Result<Answer, Error> {
    let checked = flags.checks.run(settings, None)?;
    say(&if flags.json {
        serde_json::json!(checked).to_string()
    } else {
        checked.text()
    });
    Ok(checked.answer())
}

impl Checks {
    pub(super) fn run(&self, settings: &Settings, further_archive: Option<&PathBuf>) -> Result<Checked, Error> {
        let (archives, stand_ins): (Vec<_>, Vec<_>) = self
            .archive
            .iter()
            .chain(further_archive)
            .cloned()
            .partition(|path| host::is_folder(path));
        let read = |files: &[PathBuf]| {
            files
                .iter()
                .map(|file| Checkpoint::read(file))
                .collect::<Result<Vec<_>, _>>()
        };
        let against = read(&self.against)?;
        let archived = read(&stand_ins)?;
        // Whoever could rewrite the log could swap the key beside it, so a checkpoint's keys stand instead of that one.
        let mut keys = match (self.public_key.as_slice(), against.as_slice()) {
            ([], []) => vec![audit::public_key(&settings.gateway.state_folder()?)?],
            ([], files) => files.iter().flat_map(|file| file.keys.clone()).collect(),
            (files, _) => files
                .iter()
                .map(|file| audit::public_key(file))
                .collect::<Result<_, _>>()?,
        };
        keys.sort_by_key(|key| key.to_bytes());
        keys.dedup();
        let trust = Trust {
            keys,
            against,
            archived,
        };
        let folders = Folders::new(settings, archives)?;
        let streams = folders.list()?;
        let bar = progress::bytes("Verifying", total_bytes(&streams));
        let report = audit::verify(&streams, &trust, |read| bar.set_position(read));
        let report = report.map_err(|error| folders.unreadable(&error))?;
        if report.streams == 0 {
            return Err(folders.empty());
        }
        let ok = report.errors.is_empty() && (report.warnings.is_empty() || !self.strict);
        Ok(Checked {
            ok,
            report,
            trust,
            folders,
            streams,
        })
    }

    pub(super) fn against(&self) -> &[PathBuf] {
        &self.against
    }
}

impl Checked {
    pub(super) fn answer(&self) -> Answer {
        if self.ok { Answer::Yes } else { Answer::No }
    }

    pub(super) fn trusts_key_in(&self, state: &Path) -> bool {
        audit::public_key(state).is_ok_and(|key| self.trust.keys.contains(&key))
    }

    pub(super) fn text(&self) -> String {
        self.findings()
            .chain([self.conclusion()])
            .collect::<Vec<_>>()
            .join("\n")
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = String> {
        let line = |label: &str,
                    Finding {
                        file,
                        line,
                        seq,
                        problem,
                    }: &Finding| {
            inline(&match (seq, line) {
                (0, _) => format!("{label}: {file}: {problem}"),
                (_, 0) => format!("{label}: record {seq} ({file}): {problem}"),
                _ => format!("{label}: record {seq} ({file}:{line}): {problem}"),
            })
        };
        let errors = self.report.errors.iter().map(move |finding| line("error", finding));
        errors.chain(self.report.warnings.iter().map(move |finding| line("warning", finding)))
    }

    pub(super) fn conclusion(&self) -> String {
        let Report {
            operator_signed,
            archived,
            ..
        } = self.report;
        let records = count(self.report.records, "record");
        let streams = count(self.report.streams, "stream");
        let conclusion = match (self.ok, self.report.errors.len()) {
            (true, _) if operator_signed > 0 => {
                format!(
                    "OK: {records} in {streams}. An operator signed {operator_signed} of them as found after a crash."
                )
            }
            (true, _) => format!("OK: {records} in {streams}."),
            (false, 0) => format!("FAILED under --strict: {records} in {streams}, with warnings."),
            (false, bad) => format!("FAILED: {bad} of {streams} did not verify."),
        };
        match archived {
            0 => conclusion,
            _ => format!(
                "{conclusion} Not read: {}, for which a checkpoint file stood in.",
                count(archived, "archived record")
            ),
        }
    }

    /// The result as JSON, with the fields of the command that it was part of.
    pub(super) fn json_with(&self, name: &str, value: impl Serialize) -> String {
        let mut result = serde_json::json!(self);
        result
            .as_object_mut()
            .map(|fields| fields.insert(name.into(), serde_json::json!(value)));
        result.to_string()
    }
}
