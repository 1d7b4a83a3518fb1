//! `fsgate audit`.

mod archive;
mod checkpoint;
mod detail;
mod formats;
mod out_file;
mod report;
mod seal;
mod selection;
mod show;
mod verify;

use std::io;
use std::path::{Path, PathBuf};

use clap::Subcommand;

use super::Answer;
use super::flags::Shared;
use crate::audit::segments::{self, Streams};
use crate::base::failure::Error;
use crate::trusted::host;

#[derive(Subcommand)]
pub(super) enum AuditCommand {
    /// List the records of all streams in order of time. Exit 1 if none matches
    Show(Box<show::ShowFlags>),
    /// Check that every record is chained and signed. Exit 1 names the first that is not
    Verify(verify::VerifyFlags),
    /// After a crash, sign what the dead servers left. Exit 1 if the log still does not verify
    Seal(seal::SealFlags),
    /// Export the public key and each stream's signed head, to verify against later
    Checkpoint(checkpoint::CheckpointFlags),
    /// Move finished segments to another folder, gzipped
    Archive(archive::ArchiveFlags),
    /// Write one self-contained HTML page. Exit 1 if the log does not verify
    Report(Box<report::ReportFlags>),
}

pub(super) fn run(shared: &Shared, command: &AuditCommand) -> Result<Answer, Error> {
    match command {
        AuditCommand::Show(flags) => show::run(shared, flags),
        AuditCommand::Verify(flags) => verify::run(shared, flags),
        AuditCommand::Seal(flags) => seal::run(shared, flags),
        AuditCommand::Checkpoint(flags) => checkpoint::run(shared, flags),
        AuditCommand::Archive(flags) => archive::run(shared, flags),
        AuditCommand::Report(flags) => report::run(shared, flags),
    }
}

/// The audit folder, and any archives, which together hold one log.
struct Folders {
    live: PathBuf,
    archives: Vec<PathBuf>,
}

impl Folders {
    fn new(shared: &Shared, archives: Vec<PathBuf>) -> Result<Self, Error> {
        Ok(Self {
            live: shared.builder().audit_folder()?,
            archives,
        })
    }

    fn list(&self) -> Result<Streams, Error> {
        let mut streams = Streams::new();
        let mut seen = Vec::new();
        let mut add = |folder: &Path| {
            let real = host::real_path(folder)?;
            if !seen.contains(&real) {
                segments::add_folder(&mut streams, folder)?;
                seen.push(real);
            }
            Ok(())
        };
        add(&self.live).map_err(|error| self.unreadable(&error))?;
        for folder in &self.archives {
            add(folder).map_err(|error: io::Error| {
                Error::new(format!(
                    "cannot read the archive {}: {error}. Check --archive.",
                    folder.display()
                ))
            })?;
        }
        Ok(streams)
    }

    fn unreadable(&self, error: &io::Error) -> Error {
        let folder = self.live.display();
        Error::new(format!(
            "cannot read the audit log in {folder}: {error}. Check --audit-dir or --state-dir."
        ))
    }

    fn empty(&self) -> Error {
        self.unreadable(&io::Error::other(
            "it holds no .jsonl file (name an archive with --archive)",
        ))
    }
}
