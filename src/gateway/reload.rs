//! Keeps the policy in step with its files. An edit takes hold whole, on record, or not at all.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{Core, Gateway};
use crate::audit::{Record, Reloaded};
use crate::caller::Caller;
use crate::failure::Error;
use crate::policy::{Policy, Source, is_builtin};
use crate::{host, platform};

/// An edit counts once two readings in a row agree, so that a file is not taken half saved.
const READ_EVERY: Duration = Duration::from_millis(200);

/// A call keeps the one that it began under.
#[derive(Clone)]
pub(super) struct InForce {
    pub policy: Arc<Policy>,
    pub trial: Option<Arc<Policy>>,
}

type Reading = Result<Vec<Source>, String>;

/// Where one policy comes from, and what was last found there.
pub(super) struct Origin {
    is_trial: bool,
    parts: Vec<Part>,
    last_read: Reading,
    last_tried: Reading,
}

enum Part {
    Files(PathBuf),
    /// Built in, or from a pipe, which cannot be read twice.
    Fixed(Vec<Source>),
}

impl Origin {
    /// `narrowing` is what flags lay on top.
    pub(super) fn load(named: &[PathBuf], narrowing: Vec<Source>, is_trial: bool) -> Result<(Self, Policy), Error> {
        let (mut parts, mut sources) = (Vec::new(), Vec::new());
        for path in named {
            let read = Source::read(path)?;
            sources.extend(read.clone());
            let can_change = !is_builtin(path) && (host::is_file(path) || host::is_folder(path));
            parts.push(if can_change { Part::Files(path.clone()) } else { Part::Fixed(read) });
        }
        sources.extend(narrowing.clone());
        parts.push(Part::Fixed(narrowing));
        let origin = Self { is_trial, parts, last_read: Ok(sources.clone()), last_tried: Ok(sources.clone()) };
        Ok((origin, Policy::compile(sources)?))
    }

    pub(super) fn can_change(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::Files(_)))
    }

    fn read(&self) -> Reading {
        let read = |part: &Part| match part {
            Part::Files(path) if !host::is_file(path) && !host::is_folder(path) => {
                Err(format!("the policy {} is gone, or is no longer a regular file", path.display()))
            }
            Part::Files(path) => Source::read(path).map_err(|error| error.to_string()),
            Part::Fixed(sources) => Ok(sources.clone()),
        };
        self.parts.iter().map(read).collect::<Result<Vec<_>, _>>().map(|parts| parts.concat())
    }

    fn check(&mut self, core: &Core, is_told_to: bool) {
        let reading = self.read();
        let is_settled = std::mem::replace(&mut self.last_read, reading.clone()) == reading;
        let is_due = is_told_to || (is_settled && reading != self.last_tried && core.can_record());
        if is_due && core.take_up(reading.clone(), self.is_trial) {
            self.last_tried = reading;
        }
    }
}

/// Runs until the gateway closes. A message on `told` has the files taken as they are, at once.
pub(super) fn watch(core: &Weak<Core>, mut origins: Vec<Origin>, told: &Receiver<()>) {
    loop {
        let woken = told.recv_timeout(READ_EVERY);
        let core = core.upgrade().filter(|core| !core.shutdown.has_begun());
        let Some(core) = core.filter(|_| woken != Err(RecvTimeoutError::Disconnected)) else { return };
        origins.iter_mut().for_each(|origin| origin.check(&core, woken.is_ok()));
    }
}

impl Core {
    pub(super) fn in_force(&self) -> InForce {
        self.in_force.read().clone()
    }

    /// Returns whether the outcome is on record. If not, nothing has changed.
    fn take_up(&self, reading: Reading, trial: bool) -> bool {
        let what = if trial { "trial policy" } else { "policy" };
        let policy = reading.and_then(|sources| {
            self.require_guarded(&sources)?;
            Policy::compile(sources).map_err(|error| error.to_string())
        });
        if let Some(is_stale) = self.is_stale.get(usize::from(trial)) {
            is_stale.store(policy.is_err(), Relaxed);
        }
        let policy = match policy {
            Ok(policy) => Arc::new(policy),
            Err(error) => {
                tracing::error!("the last good {what} stays in force, because {error}");
                return self
                    .log
                    .record(&Record::Reload { trial, outcome: Reloaded::Refused { error: &error } })
                    .is_ok();
            }
        };
        // Held across the record, so that every call that starts after it is under the new policy.
        let mut in_force = self.in_force.write();
        let outcome = Reloaded::Applied { policy: policy.digest(), policy_sources: policy.sources() };
        if self.log.record(&Record::Reload { trial, outcome }).is_err() {
            return false;
        }
        tracing::info!(digest = policy.digest(), "reloaded the {what}");
        if trial {
            in_force.trial = Some(policy);
        } else {
            in_force.policy = policy;
            drop(in_force);
            self.warn_of_policy_traps(&Caller::local());
        }
        true
    }

    /// The files to keep from agents are fixed at start, and a new link may lead elsewhere.
    fn require_guarded(&self, sources: &[Source]) -> Result<(), String> {
        let mut files = sources.iter().map(|source| Path::new(&source.name)).filter(|name| !is_builtin(name));
        files.find(|file| !self.workspace.guards(file)).map_or(Ok(()), |file| {
            Err(format!(
                "{} now leads into a root, where an agent could edit it. Move it out, or restart the server to guard it.",
                file.display()
            ))
        })
    }
}

impl Gateway {
    /// Must be called inside a runtime.
    pub(crate) fn reload_on_hangup(&self) -> Result<(), Error> {
        let tell = self.0.reload.clone();
        let reload = move || {
            if tell.send(()).is_err() {
                tracing::info!("the policy is in no file, so there is nothing to reload");
            }
        };
        platform::on_hangup(reload).map_err(|error| Error::new(format!("cannot listen for SIGHUP: {error}")))
    }
}
