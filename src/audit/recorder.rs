//! Collects one call's decisions and changes, and writes its `intent` and `call` records.
//! This module writes only through the log.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::log::{Intent, Log};
use super::masking::RecordMasker;
use super::record::{Approval, Call, Change, Decision, Reads, Record, Traffic, Trial, TrialDifference, WalkCounts};
use super::traffic::TrafficLog;
use crate::base::caller::Caller;
use crate::base::digest::random_id;
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::Verdict;

/// A call's record names this many of the entries that its walks left out. The rest are only counted.
const MAX_REFUSALS: u64 = 1000;
const MAX_DIFFERENCES: usize = 1000;
/// The pairs of host and credential that one command may use. Each costs an intent.
const MAX_DESTINATIONS: usize = 256;

pub(crate) struct CallRecorder<'a> {
    pub id: String,
    pub started: Timestamp,
    clock: Instant,
    /// `None` in a dry run, which can then write no intent, and so change nothing.
    log: Option<&'a Log>,
    caller: &'a Caller,
    pub tool: &'a str,
    arguments: Value,
    /// The policy's digest.
    pub policy: &'a str,
    pub masker: RecordMasker<'a>,
    pub traffic: Arc<TrafficLog>,
    collected: Arc<Mutex<Collected>>,
    /// The bytes that the log has set aside for the `call` record.
    promised: Mutex<u64>,
}

/// A handle on a running call's decisions, so that they can be checked again when the policy changes.
pub(crate) struct Decisions(Arc<Mutex<Collected>>);

impl Decisions {
    /// Returns the decisions after the first `known`.
    pub(crate) fn after(&self, known: usize) -> Vec<Decision> {
        self.0.lock().decisions.iter().skip(known).cloned().collect()
    }

    pub(crate) fn add(&self, decision: Decision) {
        self.0.lock().decisions.push(decision);
    }
}

#[derive(Default)]
struct Collected {
    decisions: Vec<Decision>,
    counts: WalkCounts,
    changes: Vec<Change>,
    has_started_command: bool,
    method: Option<&'static str>,
    sandbox: Option<&'static str>,
    returncode: Option<i32>,
    reads: Option<Reads>,
    /// The first connection to each destination.
    destinations: Vec<Traffic>,
    approval: Option<Approval>,
    trial: Option<Trial>,
}

impl<'a> CallRecorder<'a> {
    /// The caller must already have removed files' contents from `arguments`.
    pub(crate) fn new(
        log: Option<&'a Log>,
        caller: &'a Caller,
        tool: &'a str,
        arguments: Value,
        policy: &'a str,
    ) -> Self {
        Self {
            id: random_id(),
            started: Timestamp::now(),
            clock: Instant::now(),
            log,
            caller,
            tool,
            arguments,
            policy,
            masker: RecordMasker::default(),
            traffic: Arc::default(),
            collected: Arc::default(),
            promised: Mutex::new(0),
        }
    }

    /// Masks the secrets in all that it records.
    pub(crate) fn masked_by(mut self, masker: RecordMasker<'a>) -> Self {
        masker.mask_json(&mut self.arguments);
        Self { masker, ..self }
    }

    /// As the record will have them.
    pub(crate) fn arguments(&self) -> &Value {
        &self.arguments
    }

    pub(crate) fn decisions(&self) -> Decisions {
        Decisions(Arc::clone(&self.collected))
    }

    pub(crate) fn add_decision(&self, decision: Decision) {
        let decisions = &mut self.collected.lock().decisions;
        // A path is decided again once it is locked, and that repeat is not recorded.
        if !decisions.iter().rev().take(8).any(|known| *known == decision) {
            decisions.push(decision);
        }
    }

    /// Counts an entry that a walk had to leave out, and names it while there is room.
    pub(crate) fn add_skipped(&self, count: impl FnOnce(&mut WalkCounts), decision: Option<Decision>) {
        let mut collected = self.collected.lock();
        count(&mut collected.counts);
        if collected.counts.hidden + collected.counts.refused <= MAX_REFUSALS {
            collected.decisions.extend(decision);
        }
    }

    pub(crate) fn add_listed(&self, entries: u64) {
        self.collected.lock().counts.listed += entries;
    }

    pub(crate) fn set_trial_policy(&self, digest: &str) {
        self.collected.lock().trial = Some(Trial {
            policy: digest.into(),
            count: 0,
            differences: Vec::new(),
        });
    }

    pub(crate) fn add_trial_difference(&self, decision: Decision, enforced: Verdict) {
        let Some(trial) = &mut self.collected.lock().trial else {
            return;
        };
        let difference = TrialDifference { decision, enforced };
        if trial.differences.len() >= MAX_DIFFERENCES {
            trial.count += 1;
        } else if !trial.differences.contains(&difference) {
            trial.count += 1;
            trial.differences.push(difference);
        }
    }

    /// Only the latest is recorded, so a new request replaces an approval that did not cover the call.
    pub(crate) fn set_approval(&self, approval: Approval) {
        self.collected.lock().approval = Some(approval);
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.collected.lock().changes.is_empty()
    }

    /// Marks the call as a request for resources, which its tool's rules decide.
    pub(crate) fn set_method(&self, method: &'static str) {
        self.collected.lock().method = Some(method);
    }

    pub(crate) fn set_sandbox_tier(&self, sandbox: &'static str) {
        self.collected.lock().sandbox = Some(sandbox);
    }

    pub(crate) fn set_returncode(&self, returncode: i32) {
        self.collected.lock().returncode = Some(returncode);
    }

    pub(crate) fn set_reads(&self, mut reads: Reads) {
        for path in &mut reads.paths {
            self.masker.mask(path);
        }
        self.collected.lock().reads = Some(reads);
    }

    /// Writes `changes` as an intent, and starts its sync.
    pub(crate) fn write_intent(&self, changes: &[Change]) -> Outcome<Intent> {
        let intent = self.write_ahead(changes)?;
        self.log()?.sync_soon();
        Ok(intent)
    }

    /// Returns once the intent is on disk. Only then may its changes be made.
    pub(crate) fn confirm(&self, intent: &Intent) -> Outcome<()> {
        self.log()?.confirm(intent.seq)
    }

    pub(crate) fn add_changes(&self, changes: &[Change]) {
        self.collected.lock().changes.extend_from_slice(changes);
    }

    /// Writes an intent without changes, before a command starts. If `synced`, waits until it is on disk.
    pub(crate) fn write_command_intent(&self, synced: bool) -> Outcome<()> {
        let intent = self.write_ahead(&[])?;
        if synced || self.log()?.is_sync_failing() {
            self.confirm(&intent)?;
        }
        self.collected.lock().has_started_command = true;
        Ok(())
    }

    /// Comes before anything is sent. What is sent cannot be taken back, so the first use of each host and credential is
    /// an intent, and this waits until that is on disk.
    pub(crate) fn write_connection_intent(&self, traffic: &Traffic) -> Outcome<()> {
        let destination = |traffic: &Traffic| (traffic.connection.hosts(), traffic.connection.credential.clone());
        let mut collected = self.collected.lock();
        if collected
            .destinations
            .iter()
            .map(destination)
            .any(|known| known == destination(traffic))
        {
            return Ok(());
        }
        if collected.destinations.len() >= MAX_DESTINATIONS {
            let message = format!("One command may reach at most {MAX_DESTINATIONS} hosts. Do it in parts.");
            return Err(Code::LimitExceeded.because("too_many_hosts", message));
        }
        collected.destinations.push(traffic.clone());
        drop(collected);
        self.write_command_intent(true)
            .inspect_err(|_| drop(self.collected.lock().destinations.pop()))
    }

    fn write_ahead(&self, changes: &[Change]) -> Outcome<Intent> {
        let collected = self.collected.lock();
        let record = Record::Intent(self.call_so_far(&collected, changes));
        self.log()?.write_ahead(&record, &mut self.promised.lock())
    }

    /// Writes the call's record.
    pub(crate) fn finish(&self, failure: Option<&Failure>) -> Outcome<()> {
        let collected = self.collected.lock();
        let record = Record::Call(Call {
            outcome: Some(failure.map_or("ok", |failure| failure.code.as_str()).into()),
            reason: failure.map(|failure| failure.reason.into()),
            reads: collected.reads.as_ref().map(Cow::Borrowed),
            network: Vec::from_iter(
                self.traffic
                    .lines()
                    .into_iter()
                    .map(|(line, _)| self.masker.traffic(line)),
            ),
            duration_us: Some(self.clock.elapsed().as_micros().try_into().unwrap_or(u64::MAX)),
            ..self.call_so_far(&collected, &collected.changes)
        });
        // A call that has had effects must not be reported as refused, or the agent would repeat it.
        self.log()
            .and_then(|log| log.append(&record, *self.promised.lock()))
            .map_err(|unwritten| {
                let what = match failure {
                    Some(failure) if failure.left_changes() => return failure.clone(),
                    _ if !collected.changes.is_empty() => "The change was made",
                    _ if collected.has_started_command => "The command was started",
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

    fn call_so_far<'b>(&'b self, collected: &'b Collected, changes: &'b [Change]) -> Call<'b> {
        self.masker.call(Call {
            id: Cow::Borrowed(&self.id),
            started: Some(self.started),
            agent: Cow::Borrowed(&self.caller.agent),
            groups: Cow::Borrowed(&self.caller.groups),
            transport: Cow::Borrowed(self.caller.transport),
            peer: self.caller.peer,
            tool: Cow::Borrowed(self.tool),
            method: collected.method.map(Cow::Borrowed),
            arguments: Cow::Borrowed(&self.arguments),
            policy: Cow::Borrowed(self.policy),
            decisions: Cow::Borrowed(&collected.decisions),
            walk: Some(collected.counts).filter(|counts| *counts != WalkCounts::default()),
            changes: Cow::Borrowed(changes),
            sandbox: collected.sandbox.map(Cow::Borrowed),
            returncode: collected.returncode.map(i64::from),
            approval: collected.approval.as_ref().map(Cow::Borrowed),
            trial: collected
                .trial
                .as_ref()
                .filter(|trial| trial.count > 0)
                .map(Cow::Borrowed),
            network: Vec::from_iter(
                collected
                    .destinations
                    .iter()
                    .map(|first| self.masker.traffic(first.clone())),
            ),
            reads: None,
            outcome: None,
            reason: None,
            duration_us: None,
        })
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
        recorder.collected.lock().has_started_command = true;
        assert_eq!(told(None), "outcome_unrecorded");
    }
}
