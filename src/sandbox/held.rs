//! Runs that ended, and were kept from landing only for want of approval.
//!
//! They live in this process alone. A repeat that reaches another runs the command again, and the
//! approval then holds only if the changes come out the same.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Output;
use super::scratch::{STATE, Scratch};
use super::view::{Ended, commit_changes};
use crate::audit::Change;
use crate::base::failure::{At, Outcome};
use crate::workspace::CommandPermit;

/// For each agent. Past that, its oldest run is dropped.
const MAX_HELD: usize = 8;

/// A command that exited, with its changes still in its scratch folder.
pub(super) struct Finished {
    pub scratch: Scratch,
    pub ended: Ended,
    pub stdout: Output,
    pub stderr: Output,
    pub returncode: i32,
}

struct Waiting {
    key: String,
    agent: String,
    until: Instant,
    /// The roots have changed since, so the command might now do something else.
    is_outdated: bool,
    run: Finished,
}

#[derive(Default)]
pub(super) struct Held(Arc<Mutex<Vec<Waiting>>>, OnceLock<()>);

impl Finished {
    pub(super) fn land(&self, permit: &CommandPermit) -> Outcome<Vec<Change>> {
        let upper = |number| self.scratch.dir.open_dir(format!("upper-{number}")).at(STATE);
        commit_changes(
            permit,
            &self.ended,
            (0..self.ended.layers.len()).map(upper).collect::<Outcome<_>>()?,
        )
    }
}

impl Held {
    pub(super) fn keep(&self, permit: &CommandPermit, run: Finished, approval_time: Duration) {
        let (Some(key), agent) = (permit.call_key(), permit.agent()) else {
            return;
        };
        let reaped = Arc::downgrade(&self.0);
        self.1.get_or_init(|| {
            drop(
                std::thread::Builder::new()
                    .name("held".into())
                    .spawn(move || reap(&reaped)),
            )
        });
        let mut all = self.0.lock();
        all.retain(|waiting| waiting.key != key);
        if all.iter().filter(|waiting| waiting.agent == agent).count() >= MAX_HELD {
            all.iter()
                .position(|waiting| waiting.agent == agent)
                .map(|oldest| all.remove(oldest));
        }
        // The person has that long to answer, and the agent as long again to repeat the call.
        let until = Instant::now() + 2 * approval_time;
        all.push(Waiting {
            key: key.into(),
            agent: agent.into(),
            until,
            is_outdated: false,
            run,
        });
    }

    /// The earlier run of this call, if its changes are approved or are still the ones to ask about.
    pub(super) fn take(&self, permit: &CommandPermit) -> Option<Finished> {
        let waiting = {
            let mut all = self.0.lock();
            let found = all
                .iter()
                .position(|waiting| Some(&*waiting.key) == permit.call_key())?;
            all.remove(found)
        };
        (permit.has_approved_changes() || (permit.awaits_approval() && !waiting.is_outdated)).then_some(waiting.run)
    }

    pub(super) fn outdate(&self) {
        self.0.lock().iter_mut().for_each(|waiting| waiting.is_outdated = true);
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}

/// Frees the disk of runs that nobody came back for.
fn reap(held: &Weak<Mutex<Vec<Waiting>>>) {
    while let Some(all) = held.upgrade() {
        all.lock().retain(|waiting| waiting.until > Instant::now());
        drop(all);
        std::thread::sleep(Duration::from_secs(1));
    }
}
