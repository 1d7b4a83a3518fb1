//! Requests for approval, a file each in `approvals` in the state folder.
//!
//! Servers and `fsgate approvals` share the folder, and change it only under its lock.

use std::io::{self, ErrorKind};

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde::Deserialize;

use super::request::{Request, VERSION};
use super::scope::Scope;
use super::standing::{Remembered, Standing};
use crate::audit::Answer;
use crate::base::digest::random;
use crate::base::failure::Error;
use crate::platform::{self, Dir};
use crate::trusted::host;

/// Limits for one agent. Past either, its oldest requests are dropped.
const MAX_REQUESTS: usize = 32;
const MAX_BYTES: u64 = 256 << 20;

pub(crate) struct Store {
    pub folder: PathBuf,
    pub standing: Standing,
}

/// The folder, locked.
pub(super) struct Locked {
    pub dir: Dir,
    _lock: std::fs::File,
}

impl Store {
    /// `given` are the standing approvals of `--approve`.
    pub(crate) fn new(state: &Path, given: Vec<Scope>) -> Self {
        Self {
            folder: state.join("approvals"),
            standing: Standing::new(state, given),
        }
    }

    pub(crate) fn unusable(&self, error: &io::Error) -> Error {
        let folder = self.folder.display();
        Error::new(format!(
            "cannot use {folder}: {error}. Run this as the server's user, with its --state-dir."
        ))
    }

    pub(super) fn is_unused(&self) -> bool {
        !host::is_folder(&self.folder)
    }

    pub(super) fn lock(&self) -> io::Result<Locked> {
        let dir = host::private_folder(&self.folder)?;
        let lock = platform::lockable_folder(&dir, ".")?;
        lock.lock().map(|()| Locked { dir, _lock: lock })
    }

    /// The requests that have not expired, oldest first, and an error for each file that cannot be read as one.
    pub(crate) fn list(&self) -> io::Result<(Vec<Request>, Vec<io::Error>)> {
        let mut requests = Vec::new();
        let mut problems = Vec::new();
        if let Some(folder) = self.existing()? {
            for name in folder.names()? {
                folder
                    .read(&name)
                    .map_or_else(|error| problems.push(error), |found| requests.extend(found));
            }
        }
        requests.sort_by_key(|request: &Request| request.created);
        Ok((requests, problems))
    }

    /// Returns the answered request, or `None` if it is used, expired or unknown. `accept` is shown it first, under
    /// the lock. If that fails or says no, the request stays as it was.
    pub(crate) fn answer(
        &self,
        id: &str,
        approves: bool,
        answer: Answer,
        accept: impl FnOnce(&Request) -> io::Result<bool>,
    ) -> io::Result<Option<Request>> {
        let Some(folder) = self.existing()? else {
            return Ok(None);
        };
        for name in folder.names()? {
            if let Some(mut request) = folder
                .read(&name)
                .ok()
                .flatten()
                .filter(|request| request.approval.id == id)
            {
                if accept(&request)? {
                    self.keep_answer(&folder, &name, &mut request, approves, answer)?;
                }
                return Ok(Some(request));
            }
        }
        Ok(None)
    }

    /// `request` lies in the file `name`. What an earlier answer to it had remembered is forgotten.
    pub(super) fn keep_answer(
        &self,
        folder: &Locked,
        name: &str,
        request: &mut Request,
        approves: bool,
        mut answer: Answer,
    ) -> io::Result<()> {
        if request.approval.status.is_remembered() {
            self.standing.forget(|earlier| earlier.request == request.approval.id)?;
        }
        let scopes = request.to_remember();
        answer.remembered_until.take_if(|_| !approves || scopes.is_empty());
        if let Some(expires) = answer.remembered_until {
            let mut roots = request.roots.clone();
            roots.sort();
            let remembered = |scope: &Scope| Remembered {
                id: hex::encode(random::<6>()),
                scope: scope.clone(),
                agent: request.agent.clone(),
                roots: roots.clone(),
                expires,
                request: request.approval.id.clone(),
                answer: Answer {
                    remembered_until: None,
                    ..answer.clone()
                },
            };
            self.standing.add(scopes.into_iter().map(remembered).collect())?;
        }
        request.set_answer(approves, answer);
        folder.write(name, request)
    }

    /// Does not create the folder: if `sudo fsgate approvals` did, the server could not write in it.
    fn existing(&self) -> io::Result<Option<Locked>> {
        match host::folder(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.and_then(|_| self.lock()).map(Some),
        }
    }
}

impl Locked {
    fn names(&self) -> io::Result<Vec<String>> {
        Ok(self
            .all_names()?
            .into_iter()
            .filter(|name| name.ends_with(".json"))
            .collect())
    }

    pub(super) fn all_names(&self) -> io::Result<Vec<String>> {
        self.dir
            .entries()?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    /// `None` if there is none, or it has expired.
    pub(super) fn read(&self, name: &str) -> io::Result<Option<Request>> {
        Ok(self
            .read_at_any_age(name)?
            .filter(|request| request.expires > Timestamp::now()))
    }

    pub(super) fn read_at_any_age(&self, name: &str) -> io::Result<Option<Request>> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let unusable = |problem: &dyn std::fmt::Display| io::Error::other(format!("{name}: {problem}"));
        let bytes = match self.dir.read(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| unusable(&error))?,
        };
        if serde_json::from_slice::<Versioned>(&bytes)
            .map_err(|error| unusable(&error))?
            .version
            != VERSION
        {
            return Err(unusable(&format!("this fsgate knows only format version {VERSION}")));
        }
        serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|error| unusable(&error))
    }

    pub(super) fn write(&self, name: &str, request: &Request) -> io::Result<()> {
        host::replace(&self.dir, name, &serde_json::to_vec(request)?)
    }

    /// Synced, so that a crash cannot bring a used approval back.
    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        self.dir
            .remove_file(name)
            .and_then(|()| platform::sync_folder(&self.dir))
    }

    /// Drops what has expired, and the oldest files of the agent whose names start with `prefix`.
    pub(super) fn make_room(&self, prefix: &str, timeout: Duration) -> io::Result<()> {
        let mut own = Vec::new();
        for name in self.names()? {
            let metadata = self.dir.metadata(&name)?;
            let written = metadata.modified()?.into_std();
            let is_old = SystemTime::now().duration_since(written).is_ok_and(|age| age > timeout);
            if is_old && matches!(self.read(&name), Ok(None)) {
                self.dir.remove_file(&name)?;
            } else if name.starts_with(prefix) {
                own.push((written, metadata.len(), name));
            }
        }
        own.sort();
        let mut bytes = 0;
        for (newer, (_, size, name)) in own.iter().rev().enumerate() {
            bytes += size;
            if newer + 1 >= MAX_REQUESTS || bytes > MAX_BYTES {
                self.dir.remove_file(name)?;
            }
        }
        Ok(())
    }
}
