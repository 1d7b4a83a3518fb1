//! `fsgate audit`.

mod archive;
mod checkpoint;
mod detail;
mod filter;
mod formats;
mod prune;
mod report;
mod rotate_key;
mod seal;
mod show;
mod verify;

use clap::Subcommand;

use super::Answer;
use crate::base::failure::Error;
use crate::cli::settings::Settings;

#[derive(Subcommand)]
pub(crate) enum AuditCommand {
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
    /// Delete old segments, and leave a signed account of them. Exit 1 if the log does not verify
    Prune(prune::PruneFlags),
    /// Replace the signing key. The old key signs the new one, so audit.pub still verifies the log
    RotateKey(rotate_key::RotateKeyFlags),
    /// Write one self-contained HTML page. Exit 1 if the log does not verify
    Report(Box<report::ReportFlags>),
}

pub(super) fn run(settings: &Settings, command: &AuditCommand) -> Result<Answer, Error> {
    match command {
        AuditCommand::Show(flags) => show::run(settings, flags),
        AuditCommand::Verify(flags) => verify::run(settings, flags),
        AuditCommand::Seal(flags) => seal::run(settings, flags),
        AuditCommand::Checkpoint(flags) => checkpoint::run(settings, flags),
        AuditCommand::Archive(flags) => archive::run(settings, flags),
        AuditCommand::Prune(flags) => prune::run(settings, flags),
        AuditCommand::RotateKey(flags) => rotate_key::run(settings, flags),
        AuditCommand::Report(flags) => report::run(settings, flags),
    }
}
