//! Holds the approval of a command to the files as they were when it was shown.
//!
//! A command line says little of what will run: `make` runs the Makefile. So any change by the agent voids its
//! requests for commands, and no change is committed while an approved command runs.

use std::fs::TryLockError;
use std::io;
use std::path::Path;

use cap_std::fs::File;

use super::request::Request;
use super::store::Locked;
use crate::platform::{self, Dir};

const RUNNING: &str = ".running";

/// A used request. Its file stays, locked, while its command runs. A crash frees the lock.
pub(super) struct RunningCommand {
    pub name: String,
    folder: Dir,
    lock: Option<File>,
}

impl Drop for RunningCommand {
    fn drop(&mut self) {
        self.lock = None;
        // If this fails, the agent's next change removes it.
        let _ = self.folder.remove_file(&self.name);
    }
}

impl Request {
    fn shares_files_with(&self, roots: &[String]) -> bool {
        let overlap = |a: &String, b: &String| Path::new(a).starts_with(b) || Path::new(b).starts_with(a);
        self.roots.iter().any(|own| roots.iter().any(|root| overlap(own, root)))
    }
}

impl Locked {
    /// Uses up the request in the file `key`.
    pub(super) fn mark_running(&self, key: &str, request: &Request) -> io::Result<RunningCommand> {
        let name = format!("{key}.{}{RUNNING}", request.approval.id);
        self.dir.rename(key, &self.dir, &name)?;
        let mut running = RunningCommand {
            name,
            folder: self.dir.try_clone()?,
            lock: None,
        };
        platform::sync_folder(&self.dir)?;
        platform::try_lock_file(running.lock.insert(self.dir.open(&running.name)?))?;
        Ok(running)
    }

    /// Drops the requests whose names start with `prefix` and that a change in `roots` would outdate. If such a
    /// command is running, other than `own`, it drops none and returns true.
    pub(super) fn void_commands(&self, prefix: &str, roots: &[String], own: Option<&str>) -> io::Result<bool> {
        let mut outdated = Vec::new();
        for name in self
            .all_names()?
            .into_iter()
            .filter(|name| name.starts_with(prefix) && Some(&**name) != own)
        {
            // A file that is no request approves nothing.
            let Ok(Some(request)) = self.read_at_any_age(&name) else {
                continue;
            };
            if request.is_denied() || !request.comes_before_the_run() || !request.shares_files_with(roots) {
                continue;
            }
            if name.ends_with(RUNNING) && self.is_locked(&name) {
                return Ok(true);
            }
            outdated.push(name);
        }
        for name in outdated {
            match self.remove(&name) {
                // A command that ends removes its own file, without the folder's lock.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => removed?,
            }
        }
        Ok(false)
    }

    fn is_locked(&self, name: &str) -> bool {
        self.dir
            .open(name)
            .is_ok_and(|file| matches!(platform::try_lock_file(&file), Err(TryLockError::WouldBlock)))
    }
}
