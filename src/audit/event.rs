//! A record as `audit show` and `audit report` read it, and the questions that they ask of records
//! of every kind. This module does no I/O.

use std::net::IpAddr;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::header::Header;
use super::record::{AnyDecision, AnyResource, Approval, Call, Change, Operator, OperatorAction};
use super::record::{Record, Reload, Reloaded, Traffic, Trial};
use crate::base::json::without_bom;
use crate::policy::{self, Verdict};

/// An argument whose name ends in one of these holds paths.
const PATH_SUFFIXES: [&str; 7] = ["path", "paths", "dir", "directory", "source", "destination", "uri"];

pub(crate) struct Event<'a> {
    /// The record as it is stored.
    pub line: &'a str,
    pub seq: u64,
    pub time: Timestamp,
    pub kind: &'a str,
    /// A record of an unknown kind is read as a call, so that the fields that it shares with one are shown.
    pub record: Record<'static, AnyDecision>,
    /// Whether the record has a `stream` field.
    pub names_stream: bool,
    /// True for an intent that no `call` record follows: the call is running, or its server died during it.
    pub unfinished: bool,
}

impl<'a> Event<'a> {
    /// Returns `None` if the line is not a record.
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        Self::with_header(&Header::parse(without_bom(line))?, line)
    }

    /// As [`Self::parse`], for a line whose header has been read already.
    pub(super) fn with_header(header: &Header<'a>, line: &'a [u8]) -> Option<Self> {
        let line = str::from_utf8(without_bom(line)).ok()?.trim();
        let (record, names_stream) = match Record::parse(header.kind, line) {
            Ok(Some(record)) => {
                let names_stream = names_stream(&record);
                (record, names_stream)
            }
            Err(_) if !matches!(header.kind, "call" | "intent") => return None,
            Ok(None) | Err(_) => {
                let fields = serde_json::from_str(line).ok()?;
                (Record::Call(partial_call(&fields)?), fields.contains_key("stream"))
            }
        };
        Some(Self {
            line,
            seq: header.seq,
            time: header.time.parse().ok()?,
            kind: header.kind,
            record,
            names_stream,
            unfinished: false,
        })
    }

    pub(crate) fn call(&self) -> Option<&Call<'static, AnyDecision>> {
        match &self.record {
            Record::Call(call) | Record::Intent(call) => Some(call),
            _ => None,
        }
    }

    /// The id of the call that the record is about.
    pub(crate) fn id(&self) -> Option<&str> {
        match &self.record {
            Record::Recovery(recovery) => Some(&recovery.id),
            _ => non_empty(&self.call()?.id),
        }
    }

    pub(crate) fn agent(&self) -> Option<&str> {
        match &self.record {
            Record::Invalid(invalid) => Some(&invalid.agent),
            Record::Rejected(rejected) => rejected.agent.as_deref(),
            Record::Operator(Operator { action, .. }) => match action {
                OperatorAction::TokenCreate { agent, .. }
                | OperatorAction::TokenRotate { agent, .. }
                | OperatorAction::TokenRevoke { agent }
                | OperatorAction::Forget { agent, .. } => Some(agent),
                OperatorAction::Approve(request) | OperatorAction::Deny(request) => Some(&request.agent),
                OperatorAction::Freeze { agent } | OperatorAction::Thaw { agent } => agent.as_deref(),
                OperatorAction::Other { agent, .. } => agent.as_deref(),
                OperatorAction::Seal { .. }
                | OperatorAction::Archive { .. }
                | OperatorAction::RotateKey { .. }
                | OperatorAction::Prune { .. } => None,
            },
            _ => non_empty(&self.call()?.agent),
        }
    }

    pub(crate) fn peer(&self) -> Option<IpAddr> {
        match &self.record {
            Record::Invalid(invalid) => invalid.peer,
            Record::Rejected(rejected) => rejected.peer,
            _ => self.call()?.peer,
        }
    }

    pub(crate) fn tool(&self) -> Option<&str> {
        match &self.record {
            Record::Operator(Operator { action, .. }) => match action {
                OperatorAction::Approve(request) | OperatorAction::Deny(request) => Some(&request.tool),
                OperatorAction::Other { tool, .. } => tool.as_deref(),
                _ => None,
            },
            _ => non_empty(&self.call()?.tool),
        }
    }

    pub(crate) fn outcome(&self) -> Option<&str> {
        match &self.record {
            Record::Recovery(recovery) => Some(&recovery.outcome),
            Record::Reload(Reload { outcome, .. }) => match outcome {
                Reloaded::Applied { .. } => Some("applied"),
                Reloaded::Refused { .. } => Some("refused"),
            },
            _ => self.call()?.outcome.as_deref(),
        }
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        match &self.record {
            Record::Invalid(invalid) => Some(&invalid.reason),
            Record::Rejected(rejected) => Some(&rejected.reason),
            _ => self.call()?.reason.as_deref(),
        }
    }

    pub(crate) fn decisions(&self) -> &[AnyDecision] {
        self.call().map_or(&[], |call| &call.decisions)
    }

    pub(crate) fn changes(&self) -> &[Change] {
        self.call().map_or(&[], |call| &call.changes)
    }

    pub(crate) fn traffic(&self) -> &[Traffic] {
        self.call().map_or(&[], |call| &call.network)
    }

    /// The files that a command is known to have opened.
    pub(crate) fn read_paths(&self) -> &[String] {
        let reads = self.call().and_then(|call| call.reads.as_ref());
        reads.map_or(&[], |reads| &reads.paths)
    }

    pub(crate) fn approval(&self) -> Option<&Approval> {
        self.call()?.approval.as_deref()
    }

    pub(crate) fn trial(&self) -> Option<&Trial<AnyDecision>> {
        self.call()?.trial.as_deref()
    }

    pub(crate) fn returncode(&self) -> Option<i64> {
        self.call()?.returncode
    }

    /// The roots that the record names.
    pub(super) fn roots(&self) -> Vec<&String> {
        match &self.record {
            Record::Start(start) => start.roots.iter().collect(),
            Record::Operator(Operator {
                action: OperatorAction::Archive { roots, .. } | OperatorAction::Prune { roots, .. },
                ..
            }) => roots.iter().collect(),
            _ => self
                .decisions()
                .iter()
                .filter_map(|decision| decision.resource.root.as_ref())
                .collect(),
        }
    }

    /// The paths of a `recovery` record.
    pub(crate) fn recovered_paths(&self) -> &[String] {
        match &self.record {
            Record::Recovery(recovery) => &recovery.paths,
            _ => &[],
        }
    }

    /// The strictest of its verdicts.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        if self.is_denied_without_rule() {
            Some(Verdict::Deny)
        } else {
            self.decisions().iter().map(|decision| decision.verdict).max()
        }
    }

    /// Whether the gateway itself denied the call, for a path outside the roots or for one of its own files.
    pub(super) fn is_denied_without_rule(&self) -> bool {
        match self.outcome() {
            Some("POLICY_DENIED") => self.objections().next().is_none(),
            outcome => outcome == Some("WORKSPACE_ESCAPE_FORBIDDEN"),
        }
    }

    /// Whether a command started without a sandbox. One that the gateway stopped has no return
    /// code, so the test is that the policy let it start.
    pub(super) fn ran_unconfined(&self) -> bool {
        self.call().is_some_and(|call| call.sandbox.as_deref() == Some("off"))
            && self.decided_command().is_some()
            && !matches!(self.outcome(), Some("POLICY_DENIED" | "APPROVAL_REQUIRED"))
    }

    /// The decisions that denied something, or asked for an approval that was not a standing one.
    pub(super) fn objections(&self) -> impl Iterator<Item = &AnyDecision> {
        self.decisions()
            .iter()
            .filter(|decision| decision.verdict != Verdict::Allow && decision.standing.is_none())
    }

    /// The decisions of the trial policy that differ from those in force.
    pub(super) fn trial_decisions(&self) -> impl Iterator<Item = &AnyDecision> {
        self.trial()
            .into_iter()
            .flat_map(|trial| &trial.differences)
            .map(|difference| &difference.decision)
    }

    /// The command line. If the call was refused before its command was decided, that is only in the arguments.
    pub(super) fn command(&self) -> Option<&str> {
        self.decided_command()
            .or_else(|| self.call()?.arguments.get("command")?.as_str())
    }

    fn decided_command(&self) -> Option<&str> {
        self.decisions()
            .iter()
            .find_map(|decision| decision.resource.line.as_deref())
    }

    /// The paths in the arguments, as the agent wrote them. A path outside the roots is recorded nowhere else.
    pub(super) fn requested_paths(&self) -> impl Iterator<Item = &str> {
        self.call()
            .into_iter()
            .flat_map(|call| call.string_arguments(|name| PATH_SUFFIXES.iter().any(|end| name.ends_with(end))))
    }
}

impl AnyResource {
    /// The absolute path of an entry, or of a command's working folder.
    pub(crate) fn absolute(&self) -> Option<String> {
        Some(policy::absolute(self.root.as_ref()?, self.path.as_ref()?))
    }
}

fn names_stream(record: &Record<AnyDecision>) -> bool {
    match record {
        Record::Start(_) | Record::Segment(_) => true,
        Record::Operator(Operator { action, .. }) => matches!(
            action,
            OperatorAction::Seal { .. } | OperatorAction::Other { stream: Some(_), .. }
        ),
        _ => false,
    }
}

/// Reads a call from `fields`, with empty values for the required fields that are missing.
fn partial_call(fields: &Map<String, Value>) -> Option<Call<'static, AnyDecision>> {
    let mut call = json!({
        "id": "", "agent": "", "groups": [], "transport": "", "tool": "", "arguments": {}, "decisions": [], "changes": [],
    });
    let given = fields.clone().into_iter().filter(|(_, value)| !value.is_null());
    call.as_object_mut()?.extend(given);
    serde_json::from_value(call).ok()
}

fn non_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}
