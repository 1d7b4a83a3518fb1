//! The folders that hold a log.

use std::io;
use std::path::{Path, PathBuf};

use crate::audit::segments::{self, Streams};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

/// The audit folder, and any archives, which together hold one log.
pub(crate) struct LogFolders {
    pub live: PathBuf,
    pub(super) archives: Vec<PathBuf>,
}

impl LogFolders {
    pub(crate) fn new(gateway: &Builder, archives: Vec<PathBuf>) -> Result<Self, Error> {
        Ok(Self {
            live: gateway.audit_folder()?,
            archives,
        })
    }

    pub(crate) fn streams(&self) -> Result<Streams, Error> {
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

    pub(crate) fn unreadable(&self, error: &io::Error) -> Error {
        let folder = self.live.display();
        Error::new(format!(
            "cannot read the audit log in {folder}: {error}. Check --audit-dir or --state-dir."
        ))
    }

    pub(crate) fn empty(&self) -> Error {
        self.unreadable(&io::Error::other(
            "it holds no .jsonl file (name an archive with --archive)",
        ))
    }
}
