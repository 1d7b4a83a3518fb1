//! Holds the approval of a command to the files as they were when it was shown.
//!
//! A command line says little of what will run: `make` runs the Makefile. So any change by the agent voids its
//! requests for commands, and none can land while an approved command runs.

use std::fs::TryLockError;
use std::io;
use std::path::Path;

use cap_std::fs::File;

use super::store::{Locked, Request};
use crate::audit::Status;
use crate::platform::{self, Dir};
use crate::policy::Resource;

const RUNNING: &str = ".running";

/// A used request, which stays under a lock while its command runs. A crash frees the lock.
pub(super) struct Running {
    pub name: String,
    folder: Dir,
    lock: Option<File>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.lock = None;
        // If this fails, the agent's next change removes it.
        let _ = self.folder.remove_file(&self.name);
    }
}

impl Request {
    /// Whether it asks to run a command, and not only to land the changes that it shows.
    pub(super) fn comes_before_the_run(&self) -> bool {
        self.asked
            .needs
            .iter()
            .any(|need| !matches!(need.resource, Resource::Entry { .. }))
    }

    fn shares_files_with(&self, roots: &[String]) -> bool {
        let overlap = |a: &String, b: &String| Path::new(a).starts_with(b) || Path::new(b).starts_with(a);
        self.roots.iter().any(|own| roots.iter().any(|root| overlap(own, root)))
    }
}

impl Locked {
    /// Uses up the request in the file `key`.
    pub(super) fn mark_running(&self, key: &str, request: &Request) -> io::Result<Running> {
        let name = format!("{key}.{}{RUNNING}", request.approval.id);
        self.dir.rename(key, &self.dir, &name)?;
        let mut running = Running {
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
            let is_denied = matches!(request.approval.status, Status::Denied(_));
            if is_denied || !request.comes_before_the_run() || !request.shares_files_with(roots) {
                continue;
            }
            if name.ends_with(RUNNING) && self.is_held(&name) {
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

    fn is_held(&self, name: &str) -> bool {
        self.dir
            .open(name)
            .is_ok_and(|file| matches!(platform::try_lock_file(&file), Err(TryLockError::WouldBlock)))
    }
}
