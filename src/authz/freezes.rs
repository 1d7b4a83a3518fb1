//! The agents that an operator has frozen, in `frozen.json` in the state folder.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::digest::random_id;
use crate::base::failure::Error;
use crate::platform;
use crate::trusted::host;

const FILE: &str = "frozen.json";
const VERSION: u32 = 1;
const MAX_NAME_BYTES: usize = 1024;
const MAX_FROZEN: usize = 4096;
/// A freeze is kept after its thaw, so that even a brief one stops the calls that it met, and is announced.
const KEPT_AFTER_THAW: SignedDuration = SignedDuration::from_mins(10);
/// Every server knows of a freeze this long after it was stored.
pub(crate) const REREAD_AFTER: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    freezes: Vec<StoredFreeze>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Freeze {
    /// `None` stands for every agent.
    pub agent: Option<String>,
    pub by: String,
    pub time: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StoredFreeze {
    pub id: String,
    #[serde(flatten)]
    pub freeze: Freeze,
    thawed: Option<Timestamp>,
    /// A digest of each webhook's URL that a server has taken it on to tell.
    #[serde(default)]
    announced: Vec<String>,
}

impl StoredFreeze {
    fn is_in_force(&self) -> bool {
        self.thawed.is_none()
    }

    fn is_outdated(&self) -> bool {
        self.thawed
            .is_some_and(|thawed| Timestamp::now().duration_since(thawed) > KEPT_AFTER_THAW)
    }

    fn stops(&self, agent: &str, started: Timestamp) -> bool {
        // A thaw that seems to lie ahead, by another host's clock, must not go on refusing calls.
        let was_running = |thawed| started < thawed && thawed <= Timestamp::now();
        self.freeze.agent.as_deref().is_none_or(|frozen| frozen == agent) && self.thawed.is_none_or(was_running)
    }
}

pub(crate) struct FreezeStore {
    state: PathBuf,
}

impl FreezeStore {
    pub(crate) fn new(state: &Path) -> Self {
        Self {
            state: state.to_owned(),
        }
    }

    /// Oldest first.
    pub(crate) fn in_force(&self) -> Result<Vec<Freeze>, Error> {
        let in_force = self.read()?.into_iter().filter(StoredFreeze::is_in_force);
        Ok(in_force.map(|stored| stored.freeze).collect())
    }

    /// The freeze that stops a call of `agent` which began at `started`.
    pub(crate) fn find(&self, agent: &str, started: Timestamp) -> Result<Option<Freeze>, Error> {
        let found = self.read()?.into_iter().find(|stored| stored.stops(agent, started));
        Ok(found.map(|stored| stored.freeze))
    }

    /// A freeze that is in force already stays as it is.
    pub(crate) fn freeze(&self, agent: Option<&str>, by: &str) -> Result<(), Error> {
        if agent.is_some_and(|name| !(1..=MAX_NAME_BYTES).contains(&name.len())) {
            return Err(Error::new(format!(
                "an agent's name takes 1 to {MAX_NAME_BYTES} bytes. `fsgate ps` shows who is connected."
            )));
        }
        let added = self.change(|all| {
            let in_force = Vec::from_iter(all.iter().filter(|stored| stored.is_in_force()));
            if in_force.iter().any(|stored| stored.freeze.agent.as_deref() == agent) {
                return Ok(false);
            }
            if agent.is_some() && in_force.len() >= MAX_FROZEN {
                return Err(Error::new(format!(
                    "{MAX_FROZEN} agents are frozen, which is the limit. Thaw some, or use --all."
                )));
            }
            all.push(StoredFreeze {
                id: random_id(),
                freeze: Freeze {
                    agent: agent.map(Into::into),
                    by: by.into(),
                    time: Timestamp::now(),
                },
                thawed: None,
                announced: Vec::new(),
            });
            Ok(true)
        });
        added.map(drop)
    }

    /// Ends the freeze of `agent`, or every freeze, and returns whether there was one. `record` runs first, and if it
    /// fails nothing is thawed.
    pub(crate) fn thaw(&self, agent: Option<&str>, record: impl FnOnce() -> Result<(), Error>) -> Result<bool, Error> {
        let is_meant = |stored: &StoredFreeze| {
            stored.is_in_force() && (agent.is_none() || stored.freeze.agent.as_deref() == agent)
        };
        if !self.read()?.iter().any(is_meant) {
            return Ok(false);
        }
        self.change(|all| {
            if !all.iter().any(is_meant) {
                return Ok(false);
            }
            record()?;
            for stored in all.iter_mut().filter(|stored| is_meant(stored)) {
                stored.thawed = Some(Timestamp::now());
            }
            Ok(true)
        })
    }

    /// The oldest freeze that `webhook` has not been told of. Only one of the servers that ask gets it.
    pub(crate) fn claim_announcement(&self, webhook: &str) -> Result<Option<StoredFreeze>, Error> {
        let is_due = |stored: &StoredFreeze| !stored.is_outdated() && !stored.announced.iter().any(|to| to == webhook);
        if !self.read()?.iter().any(is_due) {
            return Ok(None);
        }
        let mut claimed = None;
        self.change(|all| {
            if let Some(stored) = all.iter_mut().find(|stored| is_due(stored)) {
                stored.announced.push(webhook.into());
                claimed = Some(stored.clone());
            }
            Ok(claimed.is_some())
        })?;
        Ok(claimed)
    }

    /// Saves the freezes if `edit` returns true. A lock keeps two processes from losing an edit.
    fn change(&self, edit: impl FnOnce(&mut Vec<StoredFreeze>) -> Result<bool, Error>) -> Result<bool, Error> {
        let unwritable = |error: io::Error| {
            Error::new(format!(
                "cannot write {}: {error}. No freeze was changed. Mend the folder or check --state-dir.",
                self.state.join(FILE).display()
            ))
        };
        let folder = host::private_folder(&self.state).map_err(unwritable)?;
        let lock = platform::lockable_folder(&folder, ".").map_err(unwritable)?;
        lock.lock().map_err(unwritable)?;
        let mut freezes = self.read()?;
        freezes.retain(|stored| !stored.is_outdated());
        if !edit(&mut freezes)? {
            return Ok(false);
        }
        let save = || {
            let stored = Stored {
                version: VERSION,
                freezes,
            };
            host::replace(
                &folder,
                FILE,
                (serde_json::to_string_pretty(&stored)? + "\n").as_bytes(),
            )
        };
        save().map(|()| true).map_err(unwritable)
    }

    fn read(&self) -> Result<Vec<StoredFreeze>, Error> {
        let file = self.state.join(FILE);
        let unreadable = |problem: &dyn std::fmt::Display| {
            Error::new(format!(
                "cannot read the freezes in {}: {problem}. Servers refuse every call while they cannot. Mend the \
                 file, or delete it to thaw every agent.",
                file.display()
            ))
        };
        // This takes no descriptor, so a server that has run out of them still knows that nobody is frozen.
        if host::is_absent(&file) {
            return Ok(Vec::new());
        }
        let text = match host::read_text(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound && host::is_absent(&file) => return Ok(Vec::new()),
            read => read.map_err(|error| unreadable(&error))?,
        };
        let stored: serde_json::Value = serde_json::from_str(&text).map_err(|error| unreadable(&error))?;
        if stored.get("version") != Some(&VERSION.into()) {
            return Err(unreadable(&format!(
                "this fsgate knows only its format version {VERSION}"
            )));
        }
        let stored: Stored = serde_json::from_value(stored).map_err(|error| unreadable(&error))?;
        Ok(stored.freezes)
    }
}

/// A server's cached copy of the store, never older than [`REREAD_AFTER`].
pub(crate) struct WatchedFreezes {
    pub store: FreezeStore,
    view: Mutex<Option<View>>,
}

struct View {
    read_at: Instant,
    /// `None` while the file cannot be read.
    freezes: Option<Vec<StoredFreeze>>,
}

impl WatchedFreezes {
    pub(crate) fn new(store: FreezeStore) -> Self {
        Self {
            store,
            view: Mutex::default(),
        }
    }

    /// As [`FreezeStore::find`]. Only "not frozen" is taken from the copy, so a thaw takes effect at once.
    pub(crate) fn find(&self, agent: &str, started: Timestamp) -> Result<Option<Freeze>, Error> {
        let mut view = self.view.lock();
        if view.as_ref().is_none_or(|view| view.read_at.elapsed() >= REREAD_AFTER) {
            let read_at = Instant::now();
            let read = self.store.read();
            if let Err(error) = &read
                && view.as_ref().is_none_or(|view| view.freezes.is_some())
            {
                tracing::error!("{error}");
            }
            *view = Some(View {
                read_at,
                freezes: read.ok(),
            });
        }
        let known = view.as_ref().and_then(|view| view.freezes.as_ref());
        if known.is_some_and(|all| !all.iter().any(|stored| stored.stops(agent, started))) {
            return Ok(None);
        }
        drop(view);
        self.store.find(agent, started)
    }
}
