//! Gathers one call's decisions and changes, and writes its records.

use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::record::Who;
use super::{Approval, Change, Counts, Decision, Log, Position};
use crate::base::caller::Caller;
use crate::base::digest::random_id;
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::Verdict;

/// A walk names this many of its refusals. The counts cover the rest.
const MAX_REFUSALS: u64 = 1000;
const MAX_DIFFERENCES: usize = 1000;

pub(crate) struct CallRecorder<'a> {
    pub id: String,
    pub started: Timestamp,
    clock: Instant,
    /// Without one, nothing can be changed.
    log: Option<&'a Log>,
    caller: &'a Caller,
    pub tool: &'a str,
    arguments: Value,
    policy: &'a str,
    notes: Arc<Mutex<Notes>>,
}

/// A record of changes that are about to be made.
#[must_use]
pub(crate) struct Intent {
    pub(super) seq: u64,
    pub position: Position,
}

/// A call's decisions, for whoever watches over it while it runs.
pub(crate) struct Decisions(Arc<Mutex<Notes>>);

impl Decisions {
    /// Those after the first `known`.
    pub(crate) fn after(&self, known: usize) -> Vec<Decision> {
        self.0.lock().decisions.iter().skip(known).cloned().collect()
    }

    pub(crate) fn add(&self, decision: Decision) {
        self.0.lock().decisions.push(decision);
    }
}

#[derive(Default)]
struct Notes {
    decisions: Vec<Decision>,
    counts: Counts,
    changes: Vec<Change>,
    promised: u64,
    is_announced: bool,
    method: Option<&'static str>,
    command: Option<CommandNotes>,
    approval: Option<Approval>,
    trial: Option<Trial>,
}

/// Where the draft on trial would have decided otherwise.
#[derive(Serialize)]
struct Trial {
    policy: String,
    count: u64,
    differences: Vec<Difference>,
}

#[derive(PartialEq, Serialize)]
struct Difference {
    #[serde(flatten)]
    drafted: Decision,
    enforced: Verdict,
}

#[derive(Clone, Copy, Serialize)]
struct CommandNotes {
    sandbox: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    returncode: Option<i32>,
}

#[derive(Serialize)]
struct Body<'a> {
    id: &'a str,
    started: String,
    #[serde(flatten)]
    who: Who<'a>,
    tool: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'static str>,
    arguments: &'a Value,
    policy: &'a str,
    decisions: &'a [Decision],
    #[serde(skip_serializing_if = "Option::is_none")]
    walk: Option<Counts>,
    changes: &'a [Change],
    #[serde(flatten)]
    command: Option<CommandNotes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    approval: Option<&'a Approval>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trial: Option<&'a Trial>,
    #[serde(flatten)]
    ending: Option<Ending>,
}

#[derive(Serialize)]
struct Ending {
    outcome: &'static str,
    /// Never the message, which may quote contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    duration_us: u128,
}

impl<'a> CallRecorder<'a> {
    /// `arguments` must already be free of contents.
    pub(crate) fn new(
        log: Option<&'a Log>,
        caller: &'a Caller,
        tool: &'a str,
        arguments: Value,
        policy: &'a str,
    ) -> Self {
        let id = random_id();
        let started = Timestamp::now();
        let clock = Instant::now();
        Self {
            id,
            started,
            clock,
            log,
            caller,
            tool,
            arguments,
            policy,
            notes: Arc::default(),
        }
    }

    pub(crate) fn decisions(&self) -> Decisions {
        Decisions(Arc::clone(&self.notes))
    }

    pub(crate) fn decided(&self, decision: Decision) {
        let decisions = &mut self.notes.lock().decisions;
        // A path is decided again once it is locked.
        if !decisions.iter().rev().take(8).any(|known| *known == decision) {
            decisions.push(decision);
        }
    }

    /// Counts an entry that a walk had to leave out, and names it while there is room.
    pub(crate) fn passed_over(&self, count: impl FnOnce(&mut Counts), decision: Option<Decision>) {
        let mut notes = self.notes.lock();
        count(&mut notes.counts);
        if notes.counts.hidden + notes.counts.refused <= MAX_REFUSALS {
            notes.decisions.extend(decision);
        }
    }

    pub(crate) fn listed(&self, entries: u64) {
        self.notes.lock().counts.listed += entries;
    }

    pub(crate) fn tries(&self, draft: &str) {
        self.notes.lock().trial = Some(Trial {
            policy: draft.into(),
            count: 0,
            differences: Vec::new(),
        });
    }

    pub(crate) fn differs(&self, drafted: Decision, enforced: Verdict) {
        let (Some(trial), difference) = (&mut self.notes.lock().trial, Difference { drafted, enforced }) else {
            return;
        };
        let is_full = trial.differences.len() >= MAX_DIFFERENCES;
        if is_full || !trial.differences.contains(&difference) {
            trial.count += 1;
            trial.differences.extend((!is_full).then_some(difference));
        }
    }

    /// The latest word stands: an approval that fell short gives way to the request that follows it.
    pub(crate) fn rests_on(&self, approval: Approval) {
        self.notes.lock().approval = Some(approval);
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.notes.lock().changes.is_empty()
    }

    /// The call is a request for resources, which its tool's rules decide.
    pub(crate) fn came_as(&self, method: &'static str) {
        self.notes.lock().method = Some(method);
    }

    pub(crate) fn is_command_in(&self, sandbox: &'static str) {
        self.notes.lock().command = Some(CommandNotes {
            sandbox,
            returncode: None,
        });
    }

    pub(crate) fn command_exited(&self, returncode: i32) {
        self.notes
            .lock()
            .command
            .iter_mut()
            .for_each(|command| command.returncode = Some(returncode));
    }

    /// Writes `changes` as an intent, and starts its sync.
    pub(crate) fn intend(&self, changes: &[Change]) -> Outcome<Intent> {
        let intent = self.write_ahead(changes)?;
        self.log()?.sync_soon();
        Ok(intent)
    }

    /// Returns once the intent is on disk. Only then may its changes be made.
    pub(crate) fn confirm(&self, intent: &Intent) -> Outcome<()> {
        self.log()?.confirm(intent.seq)
    }

    pub(crate) fn committed(&self, changes: &[Change]) {
        self.notes.lock().changes.extend_from_slice(changes);
    }

    /// An intent that names no change: they are not known yet.
    pub(crate) fn announce(&self, synced: bool) -> Outcome<()> {
        let intent = self.write_ahead(&[])?;
        if synced || self.log()?.is_sync_failing() {
            self.confirm(&intent)?;
        }
        self.notes.lock().is_announced = true;
        Ok(())
    }

    fn write_ahead(&self, changes: &[Change]) -> Outcome<Intent> {
        let mut notes = self.notes.lock();
        let mut promised = 0;
        let written = self
            .log()?
            .write_ahead(&self.body(&notes, changes, None), &mut promised);
        notes.promised += promised;
        written
    }

    /// Writes the call's record.
    pub(crate) fn finish(&self, failure: Option<&Failure>) -> Outcome<()> {
        let notes = self.notes.lock();
        let ending = Ending {
            outcome: failure.map_or("ok", |failure| failure.code.as_str()),
            reason: failure.map(|failure| failure.reason),
            duration_us: self.clock.elapsed().as_micros(),
        };
        let body = self.body(&notes, &notes.changes, Some(ending));
        // "Refused, try again" must not be said of a call that has had effects.
        self.log()
            .and_then(|log| log.append("call", &body, notes.promised))
            .map_err(|unwritten| {
                let what = match failure {
                    Some(failure) if failure.left_changes() => return failure.clone(),
                    _ if !notes.changes.is_empty() => "The change was made",
                    _ if notes.is_announced => "The command was started",
                    _ => return unwritten,
                };
                let message = format!(
                    "{what} and its intent is on record, but the audit log failed before its \
                 outcome could be added. Do not repeat it. The operator must mend the audit folder."
                );
                Code::AuditUnavailable.because("outcome_unrecorded", message)
            })
    }

    fn log(&self) -> Outcome<&'a Log> {
        self.log
            .ok_or_else(|| Code::AuditUnavailable.because("audit_unavailable", "A rehearsal changes nothing."))
    }

    fn body<'b>(&'b self, notes: &'b Notes, changes: &'b [Change], ending: Option<Ending>) -> Body<'b> {
        Body {
            id: &self.id,
            started: format!("{:.3}", self.started),
            who: self.caller.into(),
            tool: self.tool,
            method: notes.method,
            arguments: &self.arguments,
            policy: self.policy,
            decisions: &notes.decisions,
            walk: Some(notes.counts).filter(|counts| *counts != Counts::default()),
            changes,
            command: notes.command,
            approval: notes.approval.as_ref(),
            trial: notes.trial.as_ref().filter(|trial| trial.count > 0),
            ending,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_call_that_has_had_effects_is_not_called_refused_when_its_record_fails() {
        let caller = Caller::local();
        let recorder = CallRecorder::new(None, &caller, "execute_command", Value::Null, "");
        let told = |failure: Option<Failure>| recorder.finish(failure.as_ref()).unwrap_err().reason;
        assert_eq!(told(Some(Failure::not_found("f"))), "audit_unavailable");
        assert_eq!(
            told(Some(Failure::undo_failed("a rename", &io::ErrorKind::Other.into()))),
            "undo_failed"
        );
        recorder.notes.lock().is_announced = true;
        assert_eq!(told(None), "outcome_unrecorded");
    }
}
