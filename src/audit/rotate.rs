//! Replaces the signing key. This module touches only `audit.key` and a lock file in the state folder.
//!
//! The new key and the rotation that vouches for it are one file, so a single rename is the whole change.

use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::{File, OpenOptions};

use super::key::{AuditKey, SECRET_FILE};
use crate::platform::{self, Dir};
use crate::trusted::host;

/// Every stream repeats all rotations, at about 300 bytes each.
const MAX_ROTATIONS: usize = 1000;

/// The right to replace the key. Two rotations at once would give one key two successors.
pub(crate) struct KeyLock {
    state: Dir,
    _lock: std::fs::File,
}

impl KeyLock {
    pub(crate) fn take(state: &Path) -> io::Result<Self> {
        let lock = host::open_lock_file(&host::folder_in_state(state, "locks")?, "audit-key")?;
        lock.lock()?;
        Ok(Self {
            state: host::folder(state)?,
            _lock: lock,
        })
    }

    /// A new key that `old` has signed. Nothing is stored yet.
    pub(crate) fn prepare(&self, old: &AuditKey) -> io::Result<AuditKey> {
        if self.state.symlink_metadata(SECRET_FILE)?.is_symlink() {
            return Err(io::Error::other(
                "audit.key is a link, so the old key would be left where it leads; put the file itself there",
            ));
        }
        if old.rotations.len() >= MAX_ROTATIONS {
            return Err(io::Error::other(format!(
                "it was rotated {MAX_ROTATIONS} times, which is the limit; move audit.key and audit.pub away for a new pair"
            )));
        }
        Ok(old.with_new_secret())
    }

    /// Stores `new`, and destroys the key that it replaces.
    pub(crate) fn install(self, new: &AuditKey) -> io::Result<()> {
        self.remove_unfinished_keys()?;
        let old = if platform::replaces_open_files(&self.state) {
            self.state.open_with(SECRET_FILE, OpenOptions::new().write(true))
        } else {
            Err(io::Error::other("this disk cannot replace a file that is open"))
        };
        host::replace(&self.state, SECRET_FILE, new.file_text().as_bytes())?;
        if let Err(error) = old.and_then(overwrite) {
            tracing::warn!("the old key's file is deleted, but could not be overwritten first: {error}");
        }
        Ok(())
    }

    /// A crash before the rename leaves a temporary file, with a key that would be trusted.
    fn remove_unfinished_keys(&self) -> io::Result<()> {
        let prefix = format!(".{SECRET_FILE}.");
        for entry in self.state.entries()? {
            let name = entry?.file_name();
            if name.to_string_lossy().starts_with(&prefix) {
                self.state.remove_file(name)?;
            }
        }
        Ok(())
    }
}

fn overwrite(mut file: File) -> io::Result<()> {
    let length = file.metadata()?.len();
    io::copy(&mut io::repeat(0).take(length), &mut file)?;
    file.sync_all()
}
