//! Keeps the policy in step with its files. An edit takes hold on record, or not at all.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::origin::{Edit, Origin, Reading};
use super::{Core, Gateway};
use crate::audit::{Record, Reloaded};
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::platform;
use crate::policy::{Policy, Source, is_builtin};

/// An edit counts once two readings in a row agree, so that a file is not taken half saved.
const READ_EVERY: Duration = Duration::from_millis(200);

/// A call decides by the one that it began under, and stops if a later one is stricter.
#[derive(Clone)]
pub(super) struct InForce {
    pub policy: Arc<Policy>,
    pub trial: Option<Arc<Policy>>,
}

struct Watch {
    origin: Origin,
    last_read: Reading,
    last_tried: Reading,
}

impl Watch {
    fn new(origin: Origin) -> Self {
        Self {
            last_read: origin.as_loaded(),
            last_tried: origin.as_loaded(),
            origin,
        }
    }

    fn check(&mut self, core: &Core, is_told_to: bool) {
        let reading = self.origin.read();
        let is_settled = std::mem::replace(&mut self.last_read, reading.clone()) == reading;
        let is_due = is_told_to || (is_settled && reading != self.last_tried && core.can_record());
        if is_due && core.take_up(&mut self.origin, &reading) {
            self.last_tried = reading;
        }
    }
}

/// Runs until the gateway closes. A message on `told` has the files taken as they are, at once.
pub(super) fn watch(core: &Weak<Core>, origins: Vec<Origin>, told: &Receiver<()>) {
    let mut watches: Vec<Watch> = origins.into_iter().map(Watch::new).collect();
    loop {
        let woken = told.recv_timeout(READ_EVERY);
        let core = core.upgrade().filter(|core| !core.shutdown.has_begun());
        let Some(core) = core.filter(|_| woken != Err(RecvTimeoutError::Disconnected)) else {
            return;
        };
        watches.iter_mut().for_each(|watch| watch.check(&core, woken.is_ok()));
    }
}

impl Core {
    pub(super) fn in_force(&self) -> InForce {
        self.in_force.read().clone()
    }

    /// Returns whether the whole outcome is on record.
    fn take_up(&self, origin: &mut Origin, reading: &Reading) -> bool {
        let trial = origin.is_trial;
        let Edit {
            named,
            remnants,
            policy,
            problems,
        } = origin.edit(reading, |sources| self.require_guarded(sources));
        if let Some(is_stale) = self.is_stale.get(usize::from(trial)) {
            is_stale.store(!problems.is_empty(), Relaxed);
        }
        let is_changed = policy.is_some();
        if let Some(policy) = policy {
            if !self.put_in_force(Arc::new(policy), trial) {
                return false;
            }
            origin.named = named;
        }
        origin.remnants = remnants;
        if problems.is_empty() {
            return true;
        }
        let error = problems.join("\n");
        let part = if is_changed { "part of " } else { "" };
        tracing::error!("{part}the last good {} stays in force, because {error}", name_of(trial));
        self.log
            .record(&Record::Reload {
                trial,
                outcome: Reloaded::Refused { error: &error },
            })
            .is_ok()
    }

    /// Returns whether that is on record. If not, nothing has changed.
    fn put_in_force(&self, policy: Arc<Policy>, trial: bool) -> bool {
        // Held across the record, so that every call that starts after it is under the new policy.
        let mut in_force = self.in_force.write();
        let outcome = Reloaded::Applied {
            policy: policy.digest(),
            policy_sources: policy.sources(),
        };
        if self.log.record(&Record::Reload { trial, outcome }).is_err() {
            return false;
        }
        tracing::info!(digest = policy.digest(), "reloaded the {}", name_of(trial));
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
        let mut files = sources
            .iter()
            .map(|source| Path::new(&source.name))
            .filter(|name| !is_builtin(name));
        files.find(|file| !self.workspace.guards(file)).map_or(Ok(()), |file| {
            Err(format!(
                "{} now leads into a root, where an agent could edit it. Move it out, or restart the server to guard it.",
                file.display()
            ))
        })
    }
}

fn name_of(trial: bool) -> &'static str {
    if trial { "trial policy" } else { "policy" }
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
