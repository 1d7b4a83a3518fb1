//! The record model: one struct for each kind of record, for the log's writer and its readers alike.
//!
//! A line of the log is a `Header` followed by the fields of one of these structs, in the order in
//! which they are declared. `audit/record.schema.json` is the published form of this file.
//! Readers ignore fields that they do not know. This module does no I/O.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, from_str, json};

use super::rotation::Rotation;
use crate::base::caller::Caller;
use crate::base::digest::sha256;
use crate::base::spelling::Spelled;
use crate::policy::{Action, Connection, DecisionContext, Kind, Resource, Ruling, Source, Verdict};

/// A record without its header. `D` is [`Decision`] or [`AnyDecision`].
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Record<'a, D: Clone = Decision> {
    Start(Start),
    Segment(NewSegment),
    Intent(Call<'a, D>),
    Call(Call<'a, D>),
    Invalid(Invalid),
    Rejected(Rejected),
    Recovery(Recovery),
    Reload(Reload),
    Operator(Operator),
    Checkpoint(Checkpoint),
}

impl<D: Clone + DeserializeOwned> Record<'_, D> {
    /// Parses a `line` whose header names this `kind`. Returns `None` for a kind that this release does not know.
    pub(super) fn parse(kind: &str, line: &str) -> serde_json::Result<Option<Self>> {
        Ok(Some(match kind {
            "start" => Self::Start(from_str(line)?),
            "segment" => Self::Segment(from_str(line)?),
            "intent" => Self::Intent(from_str(line)?),
            "call" => Self::Call(from_str(line)?),
            "invalid" => Self::Invalid(from_str(line)?),
            "rejected" => Self::Rejected(from_str(line)?),
            "recovery" => Self::Recovery(from_str(line)?),
            "reload" => Self::Reload(from_str(line)?),
            "operator" => Self::Operator(from_str(line)?),
            "checkpoint" => Self::Checkpoint(from_str(line)?),
            _ => return Ok(None),
        }))
    }
}

impl Record<'_> {
    pub(crate) fn invalid(caller: &Caller, reason: &str) -> Self {
        Self::Invalid(Invalid {
            agent: caller.agent.clone(),
            groups: caller.groups.clone(),
            transport: caller.transport.into(),
            peer: caller.peer,
            reason: reason.into(),
        })
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Start(_) => "start",
            Self::Segment(_) => "segment",
            Self::Intent(_) => "intent",
            Self::Call(_) => "call",
            Self::Invalid(_) => "invalid",
            Self::Rejected(_) => "rejected",
            Self::Recovery(_) => "recovery",
            Self::Reload(_) => "reload",
            Self::Operator(_) => "operator",
            Self::Checkpoint(_) => "checkpoint",
        }
    }
}

/// The first record of a stream. Whoever opens the log sets the fields from `roots` to `operator`, and the log the rest.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Start {
    pub stream: String,
    pub version: String,
    pub host: Option<String>,
    pub os_user: Option<String>,
    pub pid: u32,
    pub public_key: String,
    /// How `public_key` follows from the gateway's first key.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rotations: Vec<Rotation>,
    pub roots: Vec<String>,
    pub tool_sets: Vec<String>,
    pub policy: String,
    pub policy_sources: Vec<Source>,
    /// Absent from the logs of fsgate 0.1.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guards_off: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial_policy_sources: Option<Vec<Source>>,
    /// True if an operator's command writes the stream, and not a server.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub operator: bool,
    /// As in [`NewSegment`], where the torn line was the stream's first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torn_sha256: Option<String>,
}

/// The first record of each file of a stream after the first.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NewSegment {
    pub stream: String,
    pub segment: u64,
    /// In an operator's seal, the digest of the incomplete line that the previous file ends in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub torn_sha256: Option<String>,
}

/// A finished call, or an intent: a call so far, with the changes that it is about to make.
///
/// The writer borrows every field, so that recording a call copies none of its lists.
#[derive(Serialize, Deserialize)]
pub(crate) struct Call<'a, D: Clone = Decision> {
    pub id: Cow<'a, str>,
    /// The policy's `context.time`. It is always written, but only a replay requires it.
    #[serde(serialize_with = "in_milliseconds")]
    pub started: Option<Timestamp>,
    pub agent: Cow<'a, str>,
    pub groups: Cow<'a, [String]>,
    pub transport: Cow<'a, str>,
    pub peer: Option<IpAddr>,
    pub tool: Cow<'a, str>,
    /// Set for a request for resources, which is decided as a call of `tool`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Cow<'a, str>>,
    pub arguments: Cow<'a, Value>,
    /// The policy's digest.
    #[serde(default)]
    pub policy: Cow<'a, str>,
    pub decisions: Cow<'a, [D]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walk: Option<WalkCounts>,
    pub changes: Cow<'a, [Change]>,
    /// The sandbox tier of a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub returncode: Option<i64>,
    /// Only the `overlay` tier knows them, and only the `call` record has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reads: Option<Cow<'a, Reads>>,
    /// What a command did through the proxy. An intent names the hosts and credentials that it is about to use.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub network: Vec<Traffic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Cow<'a, Approval>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Cow<'a, Trial<D>>>,
    /// `ok`, or the failure's code. An intent has neither this field nor the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Cow<'a, str>>,
    /// The failure's fixed reason. Its message is never recorded, because it may quote a file's contents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_us: Option<u64>,
}

fn in_milliseconds<S: Serializer>(time: &Option<Timestamp>, out: S) -> Result<S::Ok, S::Error> {
    time.map(|time| format!("{time:.3}")).serialize(out)
}

impl<D: Clone> Call<'_, D> {
    /// The strings in the arguments whose name `is_wanted`, those in arrays included.
    pub(super) fn string_arguments(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &str> {
        self.arguments
            .as_object()
            .into_iter()
            .flatten()
            .filter(move |(name, _)| is_wanted(name))
            .flat_map(|(_, value)| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .filter_map(Value::as_str)
    }
}

/// One question to the policy, and its answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Decision<A = Action, R = Resource> {
    pub action: A,
    pub resource: R,
    pub verdict: Verdict,
    pub rules: Vec<String>,
    /// The policy's `context.undoable`. It is written only when it is false.
    #[serde(
        default = "crate::policy::is_undoable_by_default",
        skip_serializing_if = "Clone::clone"
    )]
    pub undoable: bool,
    /// The policy's `context.for_command`. It is written only when it is true.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub for_command: bool,
    /// The verdict depended on `resource.secret`, so the file was looked at. It is written only when it is true.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_content: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<Arc<Connection>>,
    /// What stood in for a person's answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<Box<StandingApproval>>,
}

impl Decision {
    pub(crate) fn new(action: Action, resource: impl Into<Resource>, ruling: &Ruling) -> Self {
        let mut rules: Vec<String> = ruling.rules.iter().map(|rule| rule.id.clone()).collect();
        rules.dedup();
        Self {
            action,
            resource: resource.into(),
            verdict: ruling.verdict,
            rules,
            undoable: ruling.context.undoable,
            for_command: ruling.context.for_command,
            by_content: ruling.by_content,
            connection: ruling.context.connection.clone(),
            standing: None,
        }
    }

    pub(crate) fn context(&self) -> DecisionContext {
        DecisionContext {
            undoable: self.undoable,
            for_command: self.for_command,
            connection: self.connection.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct StandingApproval {
    /// `None` for one from `--approve`.
    pub id: Option<String>,
    /// `KIND:VALUE`.
    pub scope: String,
}

/// A running command's connections to one host, or its requests of one kind with a credential. Each was a `connect` on
/// the call's command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Traffic {
    #[serde(flatten)]
    pub connection: Connection,
    pub verdict: Verdict,
    pub rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<StandingApproval>,
    /// Why they did not go through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    pub count: u64,
    /// The bytes of a request are counted with its connection.
    pub sent: u64,
    pub received: u64,
}

impl Traffic {
    pub(crate) fn new(connection: Connection, verdict: Verdict) -> Self {
        Self {
            connection,
            verdict,
            rules: Vec::new(),
            standing: None,
            failure: None,
            count: 0,
            sent: 0,
            received: 0,
        }
    }
}

/// A decision that is only displayed. The schema lets a later release add actions and types of
/// resource, and a review must still show them.
pub(crate) type AnyDecision = Decision<String, AnyResource>;

/// The fields that identify a resource of any type.
#[derive(Clone, Deserialize)]
pub(crate) struct AnyResource {
    pub name: Option<String>,
    pub root: Option<String>,
    pub path: Option<String>,
    pub line: Option<String>,
}

/// The entries that a call's walks listed, and those that the policy hid or refused to have read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct WalkCounts {
    pub listed: u64,
    pub hidden: u64,
    pub refused: u64,
}

/// The files in the roots that a command opened.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Reads {
    /// `paths` is bounded, and may hold fewer.
    pub count: u64,
    /// Whether `paths` is known to name every one.
    pub complete: bool,
    pub paths: Vec<String>,
}

impl Reads {
    pub(crate) const MAX_PATHS: usize = 2000;

    /// The first of `paths` are named. `may_lack_some` if the command may have opened others.
    pub(crate) fn new(paths: Vec<&Path>, may_lack_some: bool) -> Self {
        let named = paths.iter().take(Self::MAX_PATHS);
        Self {
            count: paths.len() as u64,
            complete: !may_lack_some && paths.len() <= Self::MAX_PATHS,
            paths: named.map(|path| path.spelled().into_owned()).collect(),
        }
    }
}

/// One entry that was created, written or deleted. A file has its digest `before` and `after`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub action: Action,
    pub path: String,
    pub kind: Kind,
    pub before: Option<String>,
    pub after: Option<String>,
    /// Set for an append in place, which has no digest of the whole file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub appended: Option<Appended>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Appended {
    pub offset: u64,
    pub length: u64,
    pub sha256: String,
}

impl Change {
    pub(crate) fn new(action: Action, path: &Path, kind: Kind) -> Self {
        Self {
            action,
            path: path.spelled().into_owned(),
            kind,
            before: None,
            after: None,
            appended: None,
        }
    }
}

/// A request for a person's approval, and its answer so far.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Approval {
    pub id: String,
    #[serde(flatten)]
    pub status: Status,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub(crate) enum Status {
    Pending,
    Approved(Answer),
    Denied(Answer),
}

impl Status {
    pub(crate) fn is_remembered(&self) -> bool {
        matches!(self, Self::Approved(answer) if answer.remembered_until.is_some())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub by: String,
    pub via: Via,
    pub time: Timestamp,
    /// Set if all of the request that can be remembered was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remembered_until: Option<Timestamp>,
    /// Why it was denied. The agent is told.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Via {
    Cli,
    Elicitation,
    Console,
}

/// The decisions of a call that the trial policy would have made differently.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Trial<D = Decision> {
    /// The trial policy's digest.
    pub policy: String,
    /// How many there were. `differences` is bounded, and may hold fewer.
    pub count: u64,
    pub differences: Vec<TrialDifference<D>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TrialDifference<D = Decision> {
    /// What the trial policy decided.
    #[serde(flatten)]
    pub decision: D,
    /// The verdict of the policy in force.
    pub enforced: Verdict,
}

/// A message that never became a call.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Invalid {
    pub agent: String,
    pub groups: Vec<String>,
    pub transport: String,
    pub peer: Option<IpAddr>,
    pub reason: String,
}

/// An HTTP request that was rejected, such as a failed login.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rejected {
    pub agent: Option<String>,
    pub transport: String,
    pub peer: Option<IpAddr>,
    pub status: u16,
    pub reason: String,
    /// How many requests like it were left out of the log since the last such record.
    pub unrecorded: u64,
}

/// What a starting server did about the change of the call `id`, which a crash had interrupted.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Recovery {
    pub id: String,
    pub outcome: String,
    pub paths: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub appends_left: Vec<String>,
}

/// An edit to the policy, or to the `trial` policy.
#[derive(Serialize, Deserialize)]
pub(crate) struct Reload {
    pub trial: bool,
    #[serde(flatten)]
    pub outcome: Reloaded,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub(crate) enum Reloaded {
    Applied {
        policy: String,
        policy_sources: Vec<Source>,
    },
    Refused {
        error: String,
    },
}

/// What an operator did at the command line.
#[derive(Serialize, Deserialize)]
pub(crate) struct Operator {
    pub by: String,
    #[serde(flatten)]
    pub action: OperatorAction,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum OperatorAction {
    TokenCreate {
        agent: String,
        groups: Vec<String>,
        expires: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        approver: bool,
    },
    TokenRotate {
        agent: String,
        groups: Vec<String>,
        expires: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        approver: bool,
        /// When the last of the earlier tokens stops working.
        old_expires: Timestamp,
    },
    TokenRevoke {
        agent: String,
    },
    Approve(AnsweredRequest),
    Deny(AnsweredRequest),
    Forget {
        agent: String,
        approvals: Vec<StandingApproval>,
    },
    /// Without an `agent`, these two are for every agent.
    Freeze {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        agent: Option<String>,
    },
    Thaw {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        agent: Option<String>,
    },
    Seal {
        stream: String,
        /// How many records have no signature but this seal.
        unsigned: u64,
    },
    Archive {
        to: PathBuf,
        segments: u64,
        /// The roots that were served, so that the log still names them once the `start` records are archived.
        #[serde(default)]
        roots: BTreeSet<String>,
    },
    RotateKey {
        old_key: String,
        new_key: String,
    },
    /// The account of a deletion. `verify` continues each of `streams` from it.
    Prune {
        until: Timestamp,
        segments: u64,
        /// As in `Archive`.
        roots: BTreeSet<String>,
        streams: Vec<PrunedStream>,
    },
    /// An action of a later release. It is read, and never written.
    #[serde(untagged)]
    Other {
        action: String,
        agent: Option<String>,
        tool: Option<String>,
        stream: Option<String>,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AnsweredRequest {
    pub request: String,
    pub agent: String,
    pub tool: String,
    /// The first few of the decisions that the request asks for, in words.
    pub needs: Vec<String>,
    /// The scopes that became standing approvals.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remembered: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remembered_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The leading segments of one stream that a `prune` deleted.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PrunedStream {
    pub stream: String,
    /// The key that signed `checkpoint`.
    pub public_key: String,
    /// The last line that was deleted, which is a `checkpoint` record.
    pub checkpoint: String,
    pub segments: Vec<PrunedSegment>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PrunedSegment {
    pub segment: u64,
    /// The digest of the file, uncompressed.
    pub sha256: String,
}

/// A signature over every record before it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checkpoint {
    /// True if the stream ends here.
    pub sealed: bool,
    /// Set where the stream goes over to a new key, which signs this record and all later ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rotations: Vec<Rotation>,
    /// `None` while the line is being signed. The signature is then appended to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

/// Returns the size and digest that are recorded in place of a value that the log must not hold.
pub(crate) fn summarise(value: &Value) -> Value {
    let summary = |text: &str| json!({ "size": text.len(), "sha256": sha256(text) });
    value.as_str().map_or_else(|| summary(&value.to_string()), summary)
}
