//! Standing approvals: those that the operator gave with `--approve`, and those that a person had remembered.
//!
//! The remembered ones lie in one file of the state folder. Servers and `fsgate approvals` replace it under a lock.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::scope::Scope;
use crate::audit::{Answer, StandingApproval};
use crate::trusted::host;

const FILE: &str = "standing-approvals.json";
const VERSION: u32 = 1;
const MAX_REMEMBERED: usize = 2000;
/// What is in use is checked again at this interval, against a copy of the file that is no older.
pub(crate) const RECHECK_INTERVAL: Duration = Duration::from_millis(200);

/// What a form offers, with the hours of each.
pub(crate) const REMEMBER_CHOICES: [(&str, i64); 4] = [("1h", 1), ("8h", 8), ("7d", 7 * 24), ("30d", 30 * 24)];

/// `None` unless `choice` is one of those.
pub(crate) fn remember_until(choice: &str) -> Option<Timestamp> {
    let (_, hours) = REMEMBER_CHOICES.iter().find(|(offered, _)| *offered == choice)?;
    Timestamp::now().checked_add(SignedDuration::from_hours(*hours)).ok()
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Remembered {
    pub id: String,
    pub scope: Scope,
    pub agent: String,
    /// Sorted.
    pub roots: Vec<String>,
    pub expires: Timestamp,
    /// The id of the request that it came from.
    pub request: String,
    pub answer: Answer,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    approvals: Vec<Remembered>,
}

pub(crate) struct Standing {
    state: PathBuf,
    /// They hold for every agent.
    given: Vec<Scope>,
    last_read: Mutex<Option<(Instant, Arc<[Remembered]>)>>,
}

impl Standing {
    pub(super) fn new(state: &Path, given: Vec<Scope>) -> Self {
        Self {
            state: state.into(),
            given,
            last_read: Mutex::default(),
        }
    }

    /// The approval that covers `needed`, by a copy of the file that is at most `max_age` old.
    pub(super) fn find(
        &self,
        agent: &str,
        roots: &[String],
        needed: &Scope,
        max_age: Duration,
    ) -> Option<StandingApproval> {
        let used = |id: Option<&String>, scope: &Scope| StandingApproval {
            id: id.cloned(),
            scope: scope.to_string(),
        };
        if let Some(scope) = self.given.iter().find(|scope| scope.includes(needed)) {
            return Some(used(None, scope));
        }
        let now = Timestamp::now();
        let remembered = self.recent(max_age);
        let mut own = remembered.iter().filter(|one| one.agent == agent && one.roots == roots);
        own.find(|one| one.expires > now && one.scope.includes(needed))
            .map(|one| used(Some(&one.id), &one.scope))
    }

    /// If the file cannot be read, nothing is remembered.
    fn recent(&self, max_age: Duration) -> Arc<[Remembered]> {
        let last_read = &mut *self.last_read.lock();
        last_read.take_if(|(time, _)| time.elapsed() >= max_age);
        let read = || {
            let time = Instant::now();
            let remembered = self.list().inspect_err(|error| tracing::warn!("{error}"));
            (time, remembered.unwrap_or_default().into())
        };
        Arc::clone(&last_read.get_or_insert_with(read).1)
    }

    /// Those that have not expired, oldest first.
    pub(crate) fn list(&self) -> io::Result<Vec<Remembered>> {
        let path = self.state.join(FILE);
        let bytes = match host::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.map_err(|error| io::Error::other(format!("cannot read {}: {error}", path.display())))?,
        };
        let stored = serde_json::from_slice::<Stored>(&bytes).ok();
        let mut stored = stored.filter(|stored| stored.version == VERSION).ok_or_else(|| {
            let path = path.display();
            io::Error::other(format!(
                "{path} is damaged or from a later fsgate, so no approval is remembered until it is restored or deleted"
            ))
        })?;
        let now = Timestamp::now();
        stored.approvals.retain(|one| one.expires > now);
        Ok(stored.approvals)
    }

    /// Each of `new` takes the place of earlier ones for the same agent and roots: of the same scope, or of a
    /// narrower one that ends no later.
    pub(super) fn add(&self, new: Vec<Remembered>) -> io::Result<()> {
        self.change(|all| {
            for one in new {
                let is_replaced = |old: &Remembered| {
                    old.scope == one.scope || (one.scope.includes(&old.scope) && old.expires <= one.expires)
                };
                all.retain(|old| (&old.agent, &old.roots) != (&one.agent, &one.roots) || !is_replaced(old));
                all.push(one);
            }
            match all.len() > MAX_REMEMBERED {
                true => Err(io::Error::other(format!(
                    "at most {MAX_REMEMBERED} approvals are remembered, so end some with `fsgate approvals forget`"
                ))),
                false => Ok(()),
            }
        })
    }

    /// Returns those that it ended.
    pub(crate) fn forget(&self, is_chosen: impl Fn(&Remembered) -> bool) -> io::Result<Vec<Remembered>> {
        // Nothing is created in a state folder that no server has used.
        if !self.list()?.iter().any(&is_chosen) {
            return Ok(Vec::new());
        }
        self.change(|all| Ok(all.extract_if(.., |one| is_chosen(one)).collect()))
    }

    fn change<T>(&self, edit: impl FnOnce(&mut Vec<Remembered>) -> io::Result<T>) -> io::Result<T> {
        let lock = host::open_lock_file(&host::folder_in_state(&self.state, "locks")?, "standing-approvals")?;
        lock.lock()?;
        let mut stored = Stored {
            version: VERSION,
            approvals: self.list()?,
        };
        let result = edit(&mut stored.approvals)?;
        host::replace(&host::folder(&self.state)?, FILE, &serde_json::to_vec(&stored)?)?;
        Ok(result)
    }
}
