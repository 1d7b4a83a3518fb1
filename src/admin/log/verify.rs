//! Verifying a log: which keys to trust, which folders to read, and whether the result is good enough.

use std::path::PathBuf;

use ed25519_dalek::VerifyingKey;
use serde::Serialize;

use super::folders::LogFolders;
use crate::audit::segments::{Streams, total_bytes};
use crate::audit::{self, Checkpoint, Report, Trust};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

pub(crate) struct VerifyOptions {
    /// Checkpoint files whose heads the log must reach.
    pub against: Vec<PathBuf>,
    /// Folders of archived segments, or checkpoint files that stand in for them.
    pub archives: Vec<PathBuf>,
    pub public_keys: Vec<PathBuf>,
    /// Whether a warning fails the verification.
    pub strict: bool,
}

#[derive(Serialize)]
pub(crate) struct Verification {
    pub ok: bool,
    #[serde(flatten)]
    pub report: Report,
    #[serde(skip)]
    pub trust: Trust,
    #[serde(skip)]
    pub folders: LogFolders,
    #[serde(skip)]
    pub streams: Streams,
}

impl Verification {
    /// The text of a checkpoint file. A log that failed has none: it would vouch for the damage.
    pub(crate) fn checkpoint(&self) -> Option<String> {
        self.ok
            .then(|| Checkpoint::text(&self.trust.keys, &self.report.rotations, &self.report.heads))
    }
}

pub(crate) fn verify(
    gateway: &Builder,
    options: &VerifyOptions,
    progress: impl Fn(u64, u64),
) -> Result<Verification, Error> {
    let (archives, stand_ins): (Vec<_>, Vec<_>) =
        options.archives.iter().cloned().partition(|path| host::is_folder(path));
    let against = read_checkpoints(&options.against)?;
    let trust = Trust {
        archived: read_checkpoints(&stand_ins)?,
        keys: trusted_keys(gateway, &options.public_keys, &against)?,
        against,
    };
    let folders = LogFolders::new(gateway, archives)?;
    let streams = folders.streams()?;
    let total = total_bytes(&streams);
    let report =
        audit::verify(&streams, &trust, |done| progress(done, total)).map_err(|error| folders.unreadable(&error))?;
    if report.streams == 0 {
        return Err(folders.empty());
    }
    Ok(Verification {
        ok: report.errors.is_empty() && (report.warnings.is_empty() || !options.strict),
        report,
        trust,
        folders,
        streams,
    })
}

fn read_checkpoints(files: &[PathBuf]) -> Result<Vec<Checkpoint>, Error> {
    files.iter().map(|file| Checkpoint::read(file)).collect()
}

/// Whoever could rewrite the log could swap the key beside it. So that key is trusted only if no other is named,
/// directly or by a checkpoint.
fn trusted_keys(gateway: &Builder, key_files: &[PathBuf], against: &[Checkpoint]) -> Result<Vec<VerifyingKey>, Error> {
    let mut keys = match (key_files, against) {
        ([], []) => vec![audit::public_key(&gateway.state_folder()?)?],
        ([], _) => against.iter().flat_map(|checkpoint| checkpoint.keys.clone()).collect(),
        _ => key_files
            .iter()
            .map(|file| audit::public_key(file))
            .collect::<Result<_, _>>()?,
    };
    keys.sort_by_key(|key| key.to_bytes());
    keys.dedup();
    Ok(keys)
}
