//! Commands that have ended, and whose changes wait for approval before they are committed.
//!
//! They are kept in this process alone. If the call is repeated on another server, the command runs again, and the
//! approval then holds only if the changes come out the same.

use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::closed_files::ClosedFiles;
use super::job::Job;
use super::plan::Exit;
use super::run_dir::RunDir;
use super::view::{Committed, EndedView, ValueSearch, commit_changes};
use crate::base::failure::Outcome;
use crate::workspace::CommandPermit;
use crate::workspace::handle::Folder;

/// Past this, the agent's oldest run is dropped.
const MAX_PENDING_PER_AGENT: usize = 8;

/// A command that exited, with its changes still in the upper layers in its folder.
pub(super) struct FinishedRun {
    pub view: EndedView,
    pub uppers: Vec<Folder>,
    /// These go by the used files as the command saw them.
    pub values: ValueSearch,
    pub closed_files: ClosedFiles,
    pub job: Arc<Job>,
    pub exit: Exit,
    pub _run_dir: RunDir,
}

struct PendingRun {
    key: String,
    agent: String,
    expires: Instant,
    /// The roots have changed since, so the command might now do something else.
    is_outdated: bool,
    run: FinishedRun,
}

#[derive(Default)]
pub(super) struct PendingRuns {
    runs: Arc<Mutex<Vec<PendingRun>>>,
    /// The thread that drops expired runs starts with the first run.
    expiry_thread: OnceLock<()>,
}

impl FinishedRun {
    pub(super) fn commit(&self, permit: &CommandPermit) -> Outcome<Committed> {
        commit_changes(
            permit,
            &self.view,
            &self.values,
            &self.uppers,
            self.job.has_used_network(),
        )
    }
}

impl PendingRuns {
    pub(super) fn keep(&self, permit: &CommandPermit, run: FinishedRun) {
        let Some(key) = permit.call_key() else { return };
        let agent = permit.agent();
        let runs = Arc::downgrade(&self.runs);
        self.expiry_thread.get_or_init(|| {
            drop(
                std::thread::Builder::new()
                    .name("pending-runs".into())
                    .spawn(move || drop_expired(&runs)),
            )
        });
        let mut all = self.runs.lock();
        all.retain(|pending| pending.key != key);
        if all.iter().filter(|pending| pending.agent == agent).count() >= MAX_PENDING_PER_AGENT
            && let Some(oldest) = all.iter().position(|pending| pending.agent == agent)
        {
            all.remove(oldest);
        }
        all.push(PendingRun {
            key: key.into(),
            agent: agent.into(),
            // The person has that long to answer, and the agent as long again to repeat the call.
            expires: Instant::now() + 2 * permit.access.limits.approval_time,
            is_outdated: false,
            run,
        });
    }

    /// The earlier run of this call, if its changes are approved or are still the ones to ask about.
    pub(super) fn take(&self, permit: &CommandPermit) -> Option<FinishedRun> {
        let key = permit.call_key()?;
        let pending = self.runs.lock().extract_if(.., |pending| pending.key == key).next()?;
        (permit.has_approved_changes() || (permit.awaits_approval() && !pending.is_outdated)).then_some(pending.run)
    }

    pub(super) fn mark_outdated(&self) {
        for pending in self.runs.lock().iter_mut() {
            pending.is_outdated = true;
        }
    }

    pub(super) fn clear(&self) {
        self.runs.lock().clear();
    }
}

/// Frees the disk space of runs whose call was never repeated.
fn drop_expired(runs: &Weak<Mutex<Vec<PendingRun>>>) {
    while let Some(all) = runs.upgrade() {
        all.lock().retain(|pending| pending.expires > Instant::now());
        drop(all);
        std::thread::sleep(Duration::from_secs(1));
    }
}
