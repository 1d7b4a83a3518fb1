//! Attends to a command from its start to its end: takes its output, holds it to its limits, and lets it become a job.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::child::Helper;
use super::errors::{helper_lost, unavailable};
use super::job::Job;
use super::jobs::Jobs;
use super::plan::{Exit, Launch, Plan, Report};
use super::ready::Sources;
use super::view::{EXPOSED, Follower, Mounted, exposed, held_files};
use super::written::{DiskWatch, remove_since};
use crate::base::failure::{Code, Failure, Outcome};
use crate::workspace::CommandPermit;

/// How long a command without a timeout holds up its call, and how long it may then take in all.
pub(crate) const CALL_TIME: Duration = Duration::from_secs(30);
pub(crate) const UNPLANNED_JOB_TIME: Duration = Duration::from_secs(600);
/// The longest that a job's call waits for its first output.
const FIRST_OUTPUT_TIME: Duration = Duration::from_secs(2);
const LIMITS_INTERVAL: Duration = Duration::from_millis(20);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
const ROOTS_INTERVAL: Duration = Duration::from_millis(100);
/// A look at the roots can fail while others change them, as when git repacks.
const MAX_FAILED_LOOKS: usize = 20;
const MAX_NOTED: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lifetime {
    /// It ends within its call, by this time.
    Call(Duration),
    /// If it is still running after [`CALL_TIME`], it goes on as a job.
    CallThenJob,
    /// It is a job from the start, with a time limit or without.
    Job(Option<Duration>),
}

pub(super) struct Running<'r, 'a> {
    pub permit: &'a CommandPermit<'a>,
    pub plan: &'r Plan,
    pub helper: &'r mut Helper,
    pub sources: &'r Sources,
    pub follower: Option<&'r mut Follower<'a>>,
    pub disk: DiskWatch<'r>,
    /// The folders that the agent keeps.
    pub kept: &'r [PathBuf],
    pub job: &'r Arc<Job>,
    pub jobs: &'r Jobs,
    pub lifetime: Lifetime,
    /// Answers the call while the command goes on.
    pub reply_early: &'r dyn Fn(&Arc<Job>),
    pub progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    /// When each of these is next due, from the start.
    limits: Duration,
    report: Duration,
    roots: Duration,
    failed_looks: usize,
    has_replied: bool,
    is_stopping: bool,
}

impl Running<'_, '_> {
    /// Starts the command. No process is left when this returns, and the output that may be read is released.
    pub(super) fn run_to_end(mut self, launch: Launch) -> Outcome<Exit> {
        self.helper.launch(launch);
        let job = self.job;
        let sink = &mut |stream, bytes: &[u8]| {
            let state = &mut *job.state.lock();
            state.capture.add(stream, bytes);
            state.last_output = Instant::now();
        };
        self.progress.roots = ROOTS_INTERVAL;
        self.progress.limits = LIMITS_INTERVAL;
        self.learn_values_within_reach();
        job.state.lock().uppers = self.mounted().map(Mounted::upper_folders).unwrap_or_default();
        let started = Instant::now();
        let ending = loop {
            if let Some(report) = self.helper.poll(sink) {
                break report.and_then(|report| self.exit_of(report));
            }
            if let Err(failure) = self.attend(started.elapsed()) {
                self.helper.kill(sink);
                break Err(failure);
            }
        };
        self.permit.control().renew();
        let ending = ending.and_then(|exit| self.disk.check().map(|()| exit));
        job.state.lock().uppers.clear();
        let ending = self.finish(ending);
        self.note_held_files();
        ending
    }

    fn mounted(&self) -> Option<&Mounted> {
        self.follower.as_ref()?.mounted.as_ref()
    }

    fn note_held_files(&self) {
        let Some(mounted) = self.mounted() else { return };
        for (id, uppers) in self.jobs.uppers_beside(self.job) {
            let held = held_files(self.permit, mounted, uppers);
            let notes = &mut self.job.state.lock().notes;
            notes.held_by_jobs.extend((!held.is_empty()).then_some((id, held)));
        }
    }

    fn exit_of(&self, report: Report) -> Outcome<Exit> {
        let stopped = |reason, limit: String| {
            let message = format!("The command was stopped at the limit of {limit}. Have it do less at once.");
            Err(Code::LimitExceeded.because(reason, message))
        };
        let Plan {
            max_processes,
            max_memory,
            ..
        } = self.plan;
        match report {
            Report::Exited(exit) => Ok(exit),
            Report::TooManyProcesses => stopped(
                "too_many_processes",
                format!("{max_processes} processes and threads (--exec-max-processes)"),
            ),
            Report::TooMuchMemory => stopped(
                "too_much_memory",
                format!("{max_memory} bytes of memory (--exec-max-memory)"),
            ),
            Report::Unavailable(problem) => Err(unavailable(&problem)),
            Report::Done => Err(helper_lost()),
        }
    }

    /// Fails if the command must be killed.
    fn attend(&mut self, elapsed: Duration) -> Outcome<()> {
        if elapsed < self.progress.limits {
            return Ok(());
        }
        self.progress.limits = elapsed + LIMITS_INTERVAL;
        let control = self.permit.control();
        control.renew();
        control.check()?;
        self.permit.require_standing_approvals()?;
        if elapsed >= self.progress.report + PROGRESS_INTERVAL {
            self.progress.report = elapsed;
            control.step()?;
        }
        self.follower.iter_mut().for_each(|follower| follower.take_opens());
        self.disk.check()?;

        let outlives_call = self.lifetime == Lifetime::CallThenJob && elapsed >= CALL_TIME;
        if outlives_call && !self.job.is_in_background() {
            self.jobs.add_running(self.job).map_err(|full| Failure {
                message: format!("{} {}", timed_out(CALL_TIME).message, full.message),
                ..timed_out(CALL_TIME)
            })?;
            self.progress.roots = elapsed;
        }
        let limit = match self.lifetime {
            Lifetime::Call(limit) | Lifetime::Job(Some(limit)) => limit,
            Lifetime::CallThenJob => UNPLANNED_JOB_TIME,
            Lifetime::Job(None) => Duration::MAX,
        };
        if elapsed > limit && !self.progress.is_stopping {
            return Err(timed_out(limit));
        }
        if elapsed >= self.progress.roots {
            let began = Instant::now();
            self.release_lines()?;
            // In a tree that cannot be watched a look is slow, so at most a quarter of the time goes to it.
            self.progress.roots = elapsed + ROOTS_INTERVAL.max(4 * began.elapsed());
        }
        if self.job.is_in_background() {
            self.attend_job(outlives_call || elapsed >= FIRST_OUTPUT_TIME);
        }
        Ok(())
    }

    fn attend_job(&mut self, is_reply_due: bool) {
        let state = self.job.state.lock();
        let has_news = state.has_news(0);
        let is_idle = state.last_call.elapsed() > self.permit.access.limits.job_idle_time;
        let must_stop = state.must_stop || is_idle;
        drop(state);
        if !self.progress.has_replied && (is_reply_due || has_news) {
            self.progress.has_replied = true;
            // Whoever approved a job was told that it runs what the agent changes later.
            if matches!(self.lifetime, Lifetime::Job(_)) {
                self.permit.allow_other_changes();
            }
            self.job.state.lock().last_call = Instant::now();
            (self.reply_early)(self.job);
        } else if must_stop && self.progress.has_replied && !self.progress.is_stopping {
            self.progress.is_stopping = true;
            self.job.state.lock().was_idle = is_idle;
            self.helper.ask_to_stop();
        }
    }

    /// Lets a job's output so far be read, once it is known to hold nothing of a closed file.
    fn release_lines(&mut self) -> Outcome<()> {
        let lines = self.job.state.lock().capture.end_of_lines(true);
        let is_job = self.job.is_in_background();
        match self.look_at_roots(is_job, is_job) {
            Ok(()) => self.progress.failed_looks = 0,
            Err(failure) if is_passing(&failure) && self.progress.failed_looks < MAX_FAILED_LOOKS => {
                self.progress.failed_looks += 1;
                return Ok(());
            }
            Err(failure) => return Err(failure),
        }
        if is_job {
            self.learn_values_within_reach();
            let state = &mut *self.job.state.lock();
            state.capture.release(lines);
            if let Some(follower) = &self.follower {
                let first = |paths: &BTreeSet<PathBuf>| paths.iter().take(MAX_NOTED).cloned().collect();
                state.notes.contested = first(&follower.contested);
                state.notes.closed_and_changed = first(&follower.closed_and_changed);
            }
        }
        Ok(())
    }

    fn look_at_roots(&mut self, is_job: bool, shows_changes: bool) -> Outcome<()> {
        // Under Landlock nothing tells who made a closed file, and an ordinary command often makes its own.
        let follower = self
            .follower
            .as_mut()
            .filter(|follower| is_job || follower.mounted.is_some());
        let Some(follower) = follower else { return Ok(()) };
        if Sources::of(self.plan).uncovers_any_of(self.sources) {
            return Err(exposed("A secret file outside the roots was replaced"));
        }
        let mut forget_names = || self.helper.forget_names();
        follower.check(shows_changes.then_some(&mut forget_names))
    }

    /// A job that uses closed files may serve their values to this command.
    fn learn_values_within_reach(&self) {
        let others = self.jobs.used_values(&self.job.agent);
        let known = &mut self.job.state.lock().values_within_reach;
        for values in others {
            if !known.iter().any(|known| Arc::ptr_eq(known, &values)) {
                known.push(values);
            }
        }
    }

    fn finish(&mut self, mut ending: Outcome<Exit>) -> Outcome<Exit> {
        let is_exposed = |ending: &Outcome<Exit>| ending.as_ref().is_err_and(|failure| failure.reason == EXPOSED);
        let mut is_checked = false;
        if !is_exposed(&ending) {
            let is_job = self.job.is_in_background();
            let mut look = self.look_at_roots(is_job, false);
            for _ in 0..MAX_FAILED_LOOKS / 4 {
                if look.as_ref().is_err_and(is_passing) {
                    look = self.look_at_roots(is_job, false);
                }
            }
            is_checked = look.is_ok();
            match look {
                Err(failure) if ending.is_ok() || failure.reason == EXPOSED => ending = Err(failure),
                _ => {}
            }
        }
        if let Some(follower) = &mut self.follower {
            follower.record_reads();
            if is_exposed(&ending) {
                remove_since(self.kept, follower.checked_at(), 0);
            }
        }
        if ending.as_ref().is_err_and(|failure| failure.reason == "too_much_disk") {
            self.disk.free_space();
        }
        self.learn_values_within_reach();
        let state = &mut *self.job.state.lock();
        let is_masked = !state.values_within_reach.is_empty() || !self.permit.access.authorizer.reveals_everything();
        match ending {
            _ if !is_checked => {}
            Ok(Exit { code: 0.., .. }) => state.capture.release(state.capture.end()),
            _ if is_masked => state.capture.release(state.capture.end_of_lines(false)),
            _ => state.capture.release(state.capture.end()),
        }
        ending
    }
}

/// Whether another look at the roots may succeed.
fn is_passing(failure: &Failure) -> bool {
    matches!(failure.code, Code::Io | Code::Validation | Code::PermissionDenied)
}

fn timed_out(limit: Duration) -> Failure {
    let message = format!(
        "The command timed out after {} s. Give it a longer 'timeout'.",
        limit.as_secs_f64()
    );
    Code::LimitExceeded.because("timeout", message)
}
