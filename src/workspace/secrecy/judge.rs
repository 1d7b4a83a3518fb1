//! Judges whether a file is secret. Only the verdict leaves here, never a byte of the file.

use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use cap_std::fs::{File, Metadata};

use super::Secrecy;
use super::authors::Histories;
use super::examples::{Example, examples_in};
use super::stamp::Stamp;
use crate::base::digest::sha256_of;
use crate::secrets::guarded::{self, MAX_JUDGED_BYTES};
use crate::secrets::{Blocks, Origin, Stored};
use crate::workspace::handle::{EntryHandle, Folder, identity};

/// How much of a large file tells its format.
const HEAD_BYTES: usize = 4 << 10;

impl Secrecy {
    /// Whether the entry at `handle`, which has `metadata`, is secret for `agent` when it goes by `name`. On any doubt it
    /// is. The examples and the history are those at `handle`.
    pub(super) fn is_secret(&self, agent: &str, handle: &EntryHandle, metadata: &Metadata, name: &Path) -> bool {
        if metadata.is_dir() || metadata.is_symlink() {
            return false;
        }
        // A password manager may serve an env file through a pipe.
        if !metadata.is_file() {
            return true;
        }
        let is_secret = self.holds_secret(handle, metadata, name).unwrap_or(true) || self.is_sealed(handle, metadata);
        is_secret && !self.is_own(agent, handle, metadata).unwrap_or(false)
    }

    /// Whether `bytes` would be secret if a person saved them at `path`, with no example beside them.
    pub(crate) fn is_secret_content(&self, path: &Path, bytes: &[u8]) -> bool {
        self.judge(path, bytes, &[]).unwrap_or(true)
    }

    /// The same, with the examples in `folder`.
    pub(super) fn is_secret_content_in(&self, folder: &Folder, path: &Path, bytes: &[u8]) -> bool {
        examples_in(folder, path, None)
            .and_then(|examples| self.judge(path, bytes, &examples))
            .unwrap_or(true)
    }

    fn holds_secret(&self, handle: &EntryHandle, metadata: &Metadata, name: &Path) -> io::Result<bool> {
        let now = SystemTime::now();
        let is_guarded = guarded::has_guarded_name(name);
        let examples = if is_guarded {
            examples_in(&handle.folder, name, Some(metadata))?
        } else {
            Vec::new()
        };
        let mut stamps = vec![Stamp::of(metadata)];
        stamps.extend(examples.iter().map(|example| example.stamp));
        let known_values = (!is_guarded).then(|| self.values.version());
        let key = self.verdicts.key((&handle.path, name, &stamps, known_values));
        if let Some(verdict) = self.verdicts.get(key) {
            return Ok(verdict);
        }
        let verdict = self.judge(name, FileBytes(open_same(handle, metadata)?), &examples)?;
        if stamps.iter().all(|stamp| stamp.is_settled_at(now)) {
            self.verdicts.insert(key, verdict);
        }
        Ok(verdict)
    }

    fn judge(&self, name: &Path, stored: impl Stored, examples: &[Example]) -> io::Result<bool> {
        if !guarded::has_guarded_name(name) {
            return Blocks::new(stored, self.masker(Origin::File(name.into()))).holds_secret();
        }
        let mut bytes = stored.read_range(0..MAX_JUDGED_BYTES + 1)?;
        if bytes.len() as u64 > MAX_JUDGED_BYTES {
            bytes.truncate(HEAD_BYTES);
            return Ok(!guarded::is_other_format(name, &bytes));
        }
        let examples = self.trusted(examples)?;
        Ok(guarded::is_secret(&self.secrets.detector, name, &bytes, &examples))
    }

    fn is_sealed(&self, handle: &EntryHandle, metadata: &Metadata) -> bool {
        let is_sealed = |histories: &Histories| histories.get(&handle.path).is_some_and(|at| at.is_sealed(metadata));
        guarded::has_guarded_name(&handle.path) && self.authors.load().is_ok_and(|histories| is_sealed(&histories))
    }

    /// Whether `agent` wrote the version with this digest to `path`, and knows all that it holds.
    pub(crate) fn is_own_version(&self, agent: &str, path: &Path, sha256: &str) -> bool {
        let is_own = |histories: &Histories| {
            histories
                .get(path)
                .is_some_and(|history| history.is_own(agent, &self.version_digest(sha256)))
        };
        self.authors.load().is_ok_and(|histories| is_own(&histories))
    }

    fn is_own(&self, agent: &str, handle: &EntryHandle, metadata: &Metadata) -> io::Result<bool> {
        let histories = self.authors.load()?;
        let history = histories.get(&handle.path);
        let Some(history) = history.filter(|history| history.has_version_of(agent)) else {
            return Ok(false);
        };
        let digest = self.version_digest(&sha256_of(open_same(handle, metadata)?)?);
        Ok(history.is_own(agent, &digest))
    }
}

/// Fails if the name leads to another file than the one that has `metadata`.
fn open_same(handle: &EntryHandle, metadata: &Metadata) -> io::Result<File> {
    let (file, opened) = handle.open_file()?;
    if identity(&opened) != identity(metadata) {
        return Err(io::Error::other("the file was replaced"));
    }
    Ok(file)
}

struct FileBytes(File);

impl Stored for FileBytes {
    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut file = &self.0;
        file.seek(io::SeekFrom::Start(range.start))?;
        let mut bytes = Vec::with_capacity(HEAD_BYTES);
        file.take(range.end - range.start).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}
