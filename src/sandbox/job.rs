//! A command as other calls see it, while it runs and after: its output, and its result.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use serde_json::{Map, Value};

use super::output::{Capture, Page};
use super::view::ValueSearch;
use crate::audit::TrafficLog;
use crate::base::control::CallControl;
use crate::base::failure::Outcome;
use crate::base::hosts::Hosts;
use crate::base::limits::reply_cost;
use crate::secrets::{KnownValues, Masker};
use crate::workspace::handle::Folder;
use crate::workspace::{Access, CommandPermit};

/// Output counts as complete for now once none has come for this long.
const PAUSE: Duration = Duration::from_millis(750);
const WAKE_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Job {
    /// That of the call that started it.
    pub id: String,
    pub line: String,
    pub working_dir: PathBuf,
    pub has_network: bool,
    /// Those that its call named.
    pub(super) hosts: Vec<Hosts>,
    pub published: Vec<u16>,
    pub has_credentials: bool,
    pub(super) traffic: Arc<TrafficLog>,
    pub(super) agent: String,
    pub(super) started: Instant,
    /// The values of the closed files that it uses.
    pub(super) used_values: Option<Arc<KnownValues>>,
    of_named_files: Vec<Arc<KnownValues>>,
    pub(super) state: Mutex<State>,
    ended: Condvar,
}

pub(super) struct State {
    pub capture: Capture,
    /// Its own used values, and those of the jobs that it could have asked over the loopback.
    pub values_within_reach: Vec<Arc<KnownValues>>,
    /// It has outlived its call.
    pub is_in_background: bool,
    pub must_stop: bool,
    /// It was stopped because its agent made no call for long.
    pub was_idle: bool,
    /// When its agent last made any call.
    pub last_call: Instant,
    pub notes: Notes,
    /// Its upper layers, while it runs in the `overlay` tier.
    pub uppers: Vec<Folder>,
    pub last_output: Instant,
    /// The offset up to which the agent has been given the output.
    pub read: u64,
    pub ending: Option<Ending>,
}

/// Where its view differs from the roots in a way that its agent would not expect.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    /// The files that both it and others have changed.
    pub contested: Vec<PathBuf>,
    /// The closed files that have appeared or changed since it started.
    pub closed_and_changed: Vec<PathBuf>,
    /// Other jobs' ids, each with the files that this command touched and that job has a newer version of.
    pub held_by_jobs: Vec<(String, Vec<PathBuf>)>,
}

pub(super) struct Ending {
    /// What its call would have replied, without the output.
    pub result: Map<String, Value>,
    pub duration: Duration,
    /// The digest of the policy that was last known to allow all that it read.
    pub policy: String,
}

impl State {
    /// Whether there is output that the agent has not had, and the command has paused.
    pub(super) fn has_news(&self, offset: u64) -> bool {
        self.capture.length() > self.read.max(offset) && self.last_output.elapsed() >= PAUSE
    }
}

impl Job {
    pub(super) fn new(permit: &CommandPermit, values: &ValueSearch) -> Self {
        let now = Instant::now();
        Self {
            id: permit.access.authorizer.recorder().id.clone(),
            line: permit.line.clone(),
            working_dir: permit.working_dir.clone(),
            has_network: permit.network.whole,
            hosts: permit.network.hosts.clone(),
            published: permit.network.publish.clone(),
            has_credentials: !permit.network.credentials.is_empty(),
            traffic: Arc::clone(permit.traffic()),
            agent: permit.agent().into(),
            started: now,
            used_values: values.used.clone(),
            of_named_files: values.of_named_files.clone(),
            state: Mutex::new(State {
                capture: Capture::new(permit.access.limits.command_output),
                values_within_reach: Vec::from_iter(values.used.clone()),
                is_in_background: false,
                must_stop: false,
                was_idle: false,
                last_call: now,
                notes: Notes::default(),
                uppers: Vec::new(),
                last_output: now,
                read: 0,
                ending: None,
            }),
            ended: Condvar::new(),
        }
    }

    pub(super) fn conclude(&self, result: Map<String, Value>, policy: &str) {
        let state = &mut *self.state.lock();
        let duration = state
            .ending
            .as_ref()
            .map_or(self.started.elapsed(), |ending| ending.duration);
        state.ending = Some(Ending {
            result,
            duration,
            policy: policy.into(),
        });
        self.ended.notify_all();
    }

    pub(super) fn withhold_output(&self) {
        self.state.lock().capture = Capture::new(0);
    }

    /// `None` while it runs.
    pub(crate) fn result(&self) -> Option<Map<String, Value>> {
        Some(self.state.lock().ending.as_ref()?.result.clone())
    }

    pub(crate) fn is_in_background(&self) -> bool {
        self.state.lock().is_in_background
    }

    pub(crate) fn was_stopped(&self) -> bool {
        self.state.lock().must_stop
    }

    pub(crate) fn was_idle(&self) -> bool {
        self.state.lock().was_idle
    }

    /// How long it has run.
    pub(crate) fn duration(&self) -> Duration {
        let ending = &self.state.lock().ending;
        ending.as_ref().map_or(self.started.elapsed(), |ending| ending.duration)
    }

    pub(crate) fn notes(&self) -> Notes {
        self.state.lock().notes.clone()
    }

    /// Returns once it has ended, or has printed something past `offset` and paused, or `time` has passed.
    pub(crate) fn wait(&self, offset: u64, time: Duration, control: &CallControl) -> Outcome<()> {
        let until = Instant::now() + time;
        self.wait_until(control, |state| state.has_news(offset) || Instant::now() >= until)
    }

    /// Returns once it has ended, and its changes are dealt with.
    pub(crate) fn stop(&self, control: &CallControl) -> Outcome<()> {
        self.state.lock().must_stop = true;
        self.wait_until(control, |_| false)
    }

    fn wait_until(&self, control: &CallControl, is_enough: impl Fn(&State) -> bool) -> Outcome<()> {
        loop {
            let mut state = self.state.lock();
            if state.ending.is_some() || is_enough(&state) {
                return Ok(());
            }
            self.ended.wait_for(&mut state, WAKE_INTERVAL);
            drop(state);
            control.renew();
            control.step()?;
        }
    }

    /// Whether the output may still be shown. Nothing tells what an ended command would have read under another policy.
    pub(crate) fn is_output_current(&self, access: &Access) -> bool {
        let ending = &self.state.lock().ending;
        ending
            .as_ref()
            .is_none_or(|ending| ending.policy == access.authorizer.recorder().policy)
    }

    /// The repeat of a call has the same rules, or it would not have been taken for one.
    pub(super) fn note_repeat(&self, access: &Access) {
        if let Some(ending) = &mut self.state.lock().ending {
            ending.policy = access.authorizer.recorder().policy.into();
        }
    }

    /// The start and the end of all the output, for the command's own result.
    pub(crate) fn whole_output(&self, access: &Access, max_bytes: u64) -> Page {
        self.masked(access, max_bytes, |state, max_bytes, masker| {
            state.capture.ends(0, max_bytes, masker)
        })
    }

    /// About `max_bytes` from `offset` on. Without one: the start and the end of what the agent has not had yet.
    pub(crate) fn output(&self, access: &Access, offset: Option<u64>, max_bytes: u64) -> Page {
        let page = self.masked(access, max_bytes, |state, max_bytes, masker| match offset {
            Some(offset) => state.capture.page(offset, max_bytes, masker),
            None => state.capture.ends(state.read, max_bytes, masker),
        });
        let state = &mut *self.state.lock();
        state.read = state.read.max(page.next_offset);
        page
    }

    /// Whether it may have sent or fetched anything.
    pub(super) fn has_used_network(&self) -> bool {
        self.has_network || self.traffic.has_reached_any()
    }

    /// For all that it says. `None` if the agent may see every secret.
    pub(super) fn masker<'a>(&self, access: &Access<'a>) -> Option<Masker<'a>> {
        let values = self.state.lock().values_within_reach.clone();
        let masker = access.output_masker(&values)?;
        Some(self.of_named_files.iter().cloned().fold(masker, Masker::with_known))
    }

    fn masked(&self, access: &Access, max_bytes: u64, read: impl Fn(&State, u64, Option<&Masker>) -> Page) -> Page {
        if !self.is_output_current(access) {
            return Page::default();
        }
        let masker = self.masker(access);
        // The changes are already committed, so the reply must not be rejected as too large.
        let room = access.limits.reply_room() * 2 / 3;
        let mut max_bytes = max_bytes.min(room as u64 / 2);
        loop {
            let page = read(&self.state.lock(), max_bytes, masker.as_ref());
            if reply_cost(&page.stdout) + reply_cost(&page.stderr) <= room || max_bytes <= 1 {
                return page;
            }
            max_bytes /= 2;
        }
    }
}
