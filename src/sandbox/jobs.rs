//! The jobs of one server: the commands that run in the background, and those whose output can still be read.
//!
//! A job is the call that started it, going on after its reply. So it has that call's policy, record and way to undo.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::job::Job;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Outcome};
use crate::secrets::KnownValues;
use crate::workspace::Access;
use crate::workspace::handle::Folder;

const MAX_RUNNING_PER_AGENT: usize = 16;
const MAX_RUNNING: usize = 128;
/// Beyond these, the jobs that began first are forgotten once they have ended.
const MAX_ENDED_PER_AGENT: usize = 32;
const MAX_ENDED: usize = 1024;
const MAX_ENDED_OUTPUT_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct Jobs {
    /// Oldest first.
    all: Mutex<Vec<Arc<Job>>>,
    /// It spares every other call the lock.
    has_any: AtomicBool,
}

fn is_running(job: &Job) -> bool {
    let state = job.state.lock();
    state.is_in_background && state.ending.is_none()
}

impl Jobs {
    /// Fails if no further job may run.
    pub(super) fn add_running(&self, job: &Arc<Job>) -> Outcome<()> {
        let mut all = self.all.lock();
        let running = Vec::from_iter(all.iter().filter(|other| is_running(other)));
        let own = running.iter().filter(|other| other.agent == job.agent).count();
        if own >= MAX_RUNNING_PER_AGENT || running.len() >= MAX_RUNNING {
            let message = format!(
                "No further job may run: the limit is {MAX_RUNNING_PER_AGENT} for each agent, and {MAX_RUNNING} in all. \
                 List yours with command_output, and end one with stop_command."
            );
            return Err(Code::LimitExceeded.because("too_many_jobs", message));
        }
        job.state.lock().is_in_background = true;
        all.push(Arc::clone(job));
        self.has_any.store(true, Relaxed);
        Ok(())
    }

    /// Keeps the output of a command that has ended within its call.
    pub(crate) fn keep(&self, job: &Arc<Job>) {
        let mut all = self.all.lock();
        if !all.iter().any(|other| Arc::ptr_eq(other, job)) {
            all.push(Arc::clone(job));
        }
    }

    /// Stores what the call `call_id` would reply, for its job if it has one. `policy` is the digest of the one in force.
    pub(in crate::trusted) fn conclude(&self, call_id: &str, mut result: Map<String, Value>, policy: &str) {
        let mut all = self.all.lock();
        // The repeat of a call, once its changes are approved, ends the earlier call's job.
        let id = result.get("job_id").and_then(Value::as_str).unwrap_or(call_id);
        let Some(job) = all.iter().find(|job| job.id == id).cloned() else {
            return;
        };
        result.shift_remove("stderr");
        if result.shift_remove("stdout").is_none() {
            job.withhold_output();
        }
        job.conclude(result, policy);

        let mut own = 0;
        let mut count = 0;
        let mut bytes = 0;
        all.reverse();
        all.retain(|other| {
            let state = other.state.lock();
            if state.ending.is_none() || Arc::ptr_eq(other, &job) {
                return true;
            }
            own += usize::from(other.agent == job.agent);
            count += 1;
            bytes += state.capture.bytes_in_memory();
            (own < MAX_ENDED_PER_AGENT || other.agent != job.agent)
                && count < MAX_ENDED
                && bytes <= MAX_ENDED_OUTPUT_BYTES
        });
        all.reverse();
    }

    /// The caller's jobs that outlived their call, oldest first.
    pub(crate) fn list(&self, access: &Access) -> Vec<Arc<Job>> {
        let all = self.all.lock();
        let is_listed = |job: &&Arc<Job>| job.agent == access.authorizer.agent() && job.state.lock().is_in_background;
        all.iter().filter(is_listed).cloned().collect()
    }

    /// Another agent's job counts as unknown.
    pub(crate) fn find(&self, access: &Access, id: &str) -> Outcome<Arc<Job>> {
        let all = self.all.lock();
        let is_it = |job: &&Arc<Job>| job.id.eq_ignore_ascii_case(id.trim()) && job.agent == access.authorizer.agent();
        all.iter().find(is_it).cloned().ok_or_else(|| {
            let message = format!(
                "You have no job '{id:.64}'. Call command_output without 'job_id' to list yours. Jobs end with the \
                 server that ran them, and only the latest are remembered."
            );
            Code::Validation.because("unknown_job", message)
        })
    }

    pub(in crate::trusted) fn is_running(&self, id: &str) -> bool {
        self.all.lock().iter().any(|job| job.id == id && is_running(job))
    }

    /// The values of the closed files that the agent's running jobs use.
    pub(super) fn used_values(&self, agent: &str) -> Vec<Arc<KnownValues>> {
        let all = self.all.lock();
        let own = all.iter().filter(|job| job.agent == agent && is_running(job));
        own.filter_map(|job| job.used_values.clone()).collect()
    }

    /// The id and the upper layers of each other job of `job`'s agent that is running.
    pub(super) fn uppers_beside(&self, job: &Job) -> Vec<(String, Vec<Folder>)> {
        let all = self.all.lock();
        let others = all
            .iter()
            .filter(|other| other.agent == job.agent && other.id != job.id && is_running(other));
        Vec::from_iter(others.map(|other| (other.id.clone(), other.state.lock().uppers.clone())))
    }

    /// An agent's jobs are idle only while it makes no call at all.
    pub(in crate::trusted) fn note_call(&self, agent: &str) {
        if self.has_any.load(Relaxed) {
            for job in self.all.lock().iter().filter(|job| job.agent == agent) {
                job.state.lock().last_call = Instant::now();
            }
        }
    }

    /// Returns once each has ended, and its record is written.
    pub(super) fn stop_all(&self) {
        let running = Vec::from_iter(self.all.lock().iter().filter(|job| is_running(job)).cloned());
        for job in &running {
            job.state.lock().must_stop = true;
        }
        for job in running {
            let _ = job.stop(&CallControl::new(Duration::MAX));
        }
    }
}
