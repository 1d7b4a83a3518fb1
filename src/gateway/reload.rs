//! Keeps the policy in step with its files. An edit takes effect only if it can be recorded.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::origin::{Edit, Origin, Reading};
use super::{Core, Gateway};
use crate::audit::{Record, Reload, Reloaded};
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::platform;
use crate::policy::{Policy, Source, is_builtin};

/// An edit counts once two readings in a row agree, so that a half-saved file is not loaded.
const READ_EVERY: Duration = Duration::from_millis(200);

struct WatchedPolicy {
    origin: Origin,
    last_read: Reading,
    last_tried: Reading,
}

impl WatchedPolicy {
    fn new(origin: Origin) -> Self {
        Self {
            last_read: origin.as_loaded(),
            last_tried: origin.as_loaded(),
            origin,
        }
    }

    fn check(&mut self, core: &Core, is_forced: bool) {
        let reading = self.origin.read();
        let is_stable = std::mem::replace(&mut self.last_read, reading.clone()) == reading;
        let is_due = is_forced || (is_stable && reading != self.last_tried && core.can_record());
        if is_due && core.apply_edit(&mut self.origin, &reading) {
            self.last_tried = reading;
        }
    }
}

/// Runs until the gateway closes. A message on `forced` loads the files at once, without a second reading.
pub(super) fn watch(core: &Weak<Core>, origins: Vec<Origin>, forced: &Receiver<()>) {
    let mut watches: Vec<WatchedPolicy> = origins.into_iter().map(WatchedPolicy::new).collect();
    loop {
        let woken = forced.recv_timeout(READ_EVERY);
        let core = core.upgrade().filter(|core| !core.shutdown.has_begun());
        let Some(core) = core.filter(|_| woken != Err(RecvTimeoutError::Disconnected)) else {
            return;
        };
        for watch in &mut watches {
            watch.check(&core, woken.is_ok());
        }
    }
}

impl Core {
    /// Returns whether the whole outcome was recorded.
    fn apply_edit(&self, origin: &mut Origin, reading: &Reading) -> bool {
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
            .record(&Record::Reload(Reload {
                trial,
                outcome: Reloaded::Refused { error },
            }))
            .is_ok()
    }

    /// Returns whether the reload was recorded. If not, nothing has changed.
    fn put_in_force(&self, policy: Arc<Policy>, trial: bool) -> bool {
        // Held across the record, so that every call that starts after it is under the new policy.
        let mut in_force = self.in_force.write();
        let outcome = Reloaded::Applied {
            policy: policy.digest().into(),
            policy_sources: policy.sources().into(),
        };
        if self.log.record(&Record::Reload(Reload { trial, outcome })).is_err() {
            return false;
        }
        tracing::info!(digest = policy.digest(), "reloaded the {}", name_of(trial));
        if trial {
            in_force.trial = Some(policy);
        } else {
            in_force.policy = policy;
            drop(in_force);
            self.reloaded.send_replace(());
            self.warn_of_policy_traps(&Caller::local());
        }
        true
    }

    /// The files that agents are kept from are fixed at start, so a policy file that has become a link into a root is rejected.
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
