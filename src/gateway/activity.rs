//! This server's running calls and its callers. A call only notes itself in memory, and a thread publishes the changes.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::Value;

use super::status_file::{Connected, Running, RunningCall, StatusFile};
use crate::audit::CallRecorder;
use crate::base::caller::Caller;
use crate::base::control::CallControl;

const PUBLISH_EVERY: Duration = Duration::from_millis(200);
/// HTTP has no lasting connection, so a caller counts as connected for this long after a call.
const CONNECTED_FOR: SignedDuration = SignedDuration::from_mins(5);
/// Past this, the callers that have been silent for longest are left out.
const MAX_CALLERS: usize = 4096;
const MAX_SUBJECT_BYTES: usize = 1024;
/// A call's subject is the first of these arguments that it has.
const SUBJECTS: [&str; 14] = [
    "command",
    "file_path",
    "path",
    "dir_path",
    "source_file_path",
    "source_dir",
    "source_path",
    "source",
    "image_path",
    "directory",
    "paths",
    "uri",
    "job_id",
    "call_id",
];

#[derive(Default)]
pub(super) struct Activity {
    current: Mutex<Current>,
    /// `None` if it could not be made, and once the gateway has closed.
    file: Mutex<Option<StatusFile>>,
}

#[derive(Default)]
struct Current {
    calls: BTreeMap<u64, (RunningCall, Arc<CallControl>)>,
    calls_begun: u64,
    /// The start of each one's latest call.
    callers: HashMap<Caller, Option<Timestamp>>,
}

/// The call is listed until this is dropped.
pub(super) struct Listed<'a> {
    activity: &'a Activity,
    number: u64,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        let _ended = self.activity.current.lock().calls.remove(&self.number);
    }
}

impl Activity {
    /// A server that cannot publish still serves, and can still be frozen.
    pub(super) fn start(state: &Path) -> Arc<Self> {
        let activity = Arc::new(Self::default());
        let published = Arc::downgrade(&activity);
        let thread = std::thread::Builder::new().name("status".into());
        match thread
            .spawn(move || keep_published(&published))
            .and_then(|_| StatusFile::create(state))
        {
            Ok(file) => *activity.file.lock() = Some(file),
            Err(error) => tracing::warn!("`fsgate ps` will not show this server: {error}"),
        }
        activity
    }

    pub(super) fn close(&self) {
        self.file.lock().take();
    }

    /// For a caller that is there before its first call.
    pub(super) fn note_connected(&self, caller: &Caller) {
        self.current.lock().callers.entry(caller.clone()).or_default();
    }

    pub(super) fn list_call(
        &self,
        caller: &Caller,
        recorder: &CallRecorder,
        arguments: &Value,
        control: &Arc<CallControl>,
    ) -> Listed<'_> {
        let call = RunningCall {
            id: recorder.id.clone(),
            agent: caller.agent.clone(),
            tool: recorder.tool.into(),
            subject: subject(recorder, arguments),
            started: recorder.started,
            is_job: false,
        };
        let current = &mut *self.current.lock();
        match current.callers.get_mut(caller) {
            Some(last_call) => *last_call = Some(call.started),
            None => current.callers.extend([(caller.clone(), Some(call.started))]),
        }
        current.calls_begun += 1;
        current.calls.insert(current.calls_begun, (call, Arc::clone(control)));
        Listed {
            activity: self,
            number: current.calls_begun,
        }
    }
}

impl Current {
    fn forget_silent_callers(&mut self) {
        let mut times = Vec::from_iter(self.callers.values().flatten().copied());
        times.sort_unstable();
        let crowded_out = times.iter().nth_back(MAX_CALLERS).copied();
        let now = Timestamp::now();
        let is_recent = |time| now.duration_since(time) < CONNECTED_FOR && Some(time) > crowded_out;
        let is_busy = |caller: &Caller| self.calls.values().any(|(call, _)| call.agent == caller.agent);
        self.callers.retain(|caller, last_call| {
            caller.transport == "stdio"
                || last_call.is_some_and(is_recent)
                || (crowded_out.is_none() && is_busy(caller))
        });
    }

    fn snapshot(&self) -> Running {
        let calls = self.calls.values().map(|(call, control)| RunningCall {
            is_job: control.has_replied(),
            ..call.clone()
        });
        // Callers that differ only in their token or groups are shown as one.
        let mut latest = BTreeMap::new();
        for (caller, last_call) in &self.callers {
            let known = latest
                .entry((&caller.agent, caller.transport, caller.peer))
                .or_default();
            *known = Option::max(*known, *last_call);
        }
        let pid = std::process::id();
        let connected = latest
            .into_iter()
            .map(|((agent, transport, peer), last_call)| Connected {
                agent: agent.clone(),
                transport: transport.into(),
                peer,
                last_call,
                pid,
            });
        Running {
            calls: calls.collect(),
            connected: connected.collect(),
            problems: Vec::new(),
        }
    }
}

/// Runs until the gateway is dropped.
fn keep_published(activity: &Weak<Activity>) {
    // `None` while writing fails.
    let mut published = Some(Running::default());
    loop {
        std::thread::sleep(PUBLISH_EVERY);
        let Some(activity) = activity.upgrade() else { return };
        let mut current = activity.current.lock();
        current.forget_silent_callers();
        let running = current.snapshot();
        drop(current);
        if published.as_ref() != Some(&running)
            && let Some(file) = &mut *activity.file.lock()
        {
            let written = file.write(&running);
            if let (Err(error), Some(_)) = (&written, &published) {
                tracing::warn!("`fsgate ps` cannot show this server for now: {error}");
            }
            published = written.ok().map(|()| running);
        }
    }
}

/// The record's arguments are masked already, so an ordinary call masks nothing a second time.
fn subject(recorder: &CallRecorder, arguments: &Value) -> String {
    let recorded = recorder.arguments();
    let Some((name, value)) = SUBJECTS.iter().find_map(|name| Some((*name, recorded.get(name)?))) else {
        return String::new();
    };
    let mut text = match (value, arguments.get(name)) {
        (Value::String(text), _) => text.clone(),
        // Of a long argument the record has only a digest. It is masked whole, as a cut could split a secret.
        (_, Some(Value::String(line))) if name == "command" => {
            let mut line = line.clone();
            recorder.masker.mask(&mut line);
            line
        }
        _ => value.to_string(),
    };
    if text.len() > MAX_SUBJECT_BYTES {
        text = format!("{}…", text.split_at(text.floor_char_boundary(MAX_SUBJECT_BYTES)).0);
    }
    text
}
