//! What records hold. `audit/record.schema.json` is the published form of this file.

use std::net::IpAddr;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::caller::Caller;
use crate::base::digest::sha256;
use crate::policy::{Action, Kind, Resource, Ruling, Source, Verdict};

pub(super) const VERSION: u32 = 1;

/// The `prev` of a stream's first record.
pub(super) const NO_PREVIOUS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// A checkpoint's signature covers every byte of its line before this.
pub(super) const SIGNATURE_FIELD: &str = r#","signature":""#;

/// What a stream says about the server that writes it.
#[derive(Default, Serialize)]
pub(crate) struct Start<'a> {
    pub roots: Vec<String>,
    pub tool_sets: &'a [String],
    pub policy: &'a str,
    pub policy_sources: &'a [Source],
    pub guards_off: &'a [&'a str],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial_policy: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial_policy_sources: Option<&'a [Source]>,
    /// The stream is that of an operator's command, which serves nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub operator: bool,
}

/// Records other than those of a call and of the stream itself.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Record<'a> {
    /// A message that never became a call.
    Invalid {
        #[serde(flatten)]
        who: Who<'a>,
        reason: &'a str,
    },
    /// An HTTP request that was turned away, such as a failed login.
    Rejected {
        agent: Option<&'a str>,
        transport: &'a str,
        peer: Option<IpAddr>,
        status: u16,
        reason: &'a str,
        unrecorded: u64,
    },
    /// A change that an earlier server left half done.
    Recovery {
        id: &'a str,
        outcome: &'a str,
        paths: Vec<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        appends_left: Vec<String>,
    },
    /// An edit to the policy, or to the draft on trial.
    Reload {
        trial: bool,
        #[serde(flatten)]
        outcome: Reloaded<'a>,
    },
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub(crate) enum Reloaded<'a> {
    Applied {
        policy: &'a str,
        policy_sources: &'a [Source],
    },
    Refused {
        error: &'a str,
    },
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub by: String,
    pub via: Via,
    pub time: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Via {
    Cli,
    Elicitation,
}

impl<'a> Record<'a> {
    pub(crate) fn invalid(caller: &'a Caller, reason: &'a str) -> Self {
        Self::Invalid {
            who: caller.into(),
            reason,
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Invalid { .. } => "invalid",
            Self::Rejected { .. } => "rejected",
            Self::Recovery { .. } => "recovery",
            Self::Reload { .. } => "reload",
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Who<'a> {
    agent: &'a str,
    groups: &'a [String],
    transport: &'a str,
    peer: Option<IpAddr>,
}

impl<'a> From<&'a Caller> for Who<'a> {
    fn from(caller: &'a Caller) -> Self {
        Self {
            agent: &caller.agent,
            groups: &caller.groups,
            transport: caller.transport,
            peer: caller.peer,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub action: Action,
    pub resource: Resource,
    pub verdict: Verdict,
    pub rules: Vec<String>,
    /// `context.undoable`.
    #[serde(
        default = "crate::base::caller::is_undoable_by_default",
        skip_serializing_if = "Clone::clone"
    )]
    pub undoable: bool,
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
            undoable: ruling.undoable,
        }
    }
}

/// One entry created, written or deleted, with a file's digest on either side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub action: Action,
    pub path: String,
    pub kind: Kind,
    pub before: Option<String>,
    pub after: Option<String>,
    /// For a write in place, which has no digest of the whole file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
            path: path.to_string_lossy().into_owned(),
            kind,
            before: None,
            after: None,
            appended: None,
        }
    }
}

/// What a call's walks came across.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Counts {
    pub listed: u64,
    pub hidden: u64,
    pub refused: u64,
}

/// Stands in for a value that the log must not hold.
pub(crate) fn summarise(value: &Value) -> Value {
    let summary = |text: &str| json!({ "size": text.len(), "sha256": sha256(text) });
    value.as_str().map_or_else(|| summary(&value.to_string()), summary)
}
