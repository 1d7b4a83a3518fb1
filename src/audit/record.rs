//! What records hold. `audit/record.schema.json` is the published form of this file.

use std::net::IpAddr;
use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::digest::sha256;
use crate::policy::{Action, Command, Entry, Kind, Ruling, Source, Verdict};

pub(super) const VERSION: u32 = 1;

/// The `prev` of a stream's first record.
pub(super) const NO_PREVIOUS: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// A checkpoint's signature covers every byte of its line before this.
pub(super) const SIGNATURE_FIELD: &str = r#","signature":""#;

/// What a stream says about the server that writes it.
#[derive(Serialize)]
pub(crate) struct Start<'a> {
    pub roots: Vec<String>,
    pub tool_sets: &'a [String],
    pub policy: &'a str,
    pub policy_sources: &'a [Source],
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
    Recovery { id: &'a str, outcome: &'a str, paths: Vec<String> },
}

impl<'a> Record<'a> {
    pub(crate) fn invalid(caller: &'a Caller, reason: &'a str) -> Self {
        Self::Invalid { who: caller.into(), reason }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Invalid { .. } => "invalid",
            Self::Rejected { .. } => "rejected",
            Self::Recovery { .. } => "recovery",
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
        Self { agent: &caller.agent, groups: &caller.groups, transport: caller.transport, peer: caller.peer }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Decision {
    action: Action,
    resource: Resource,
    verdict: Verdict,
    rules: Vec<String>,
}

/// Enough to rebuild the Cedar entity: the other attributes follow from these.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type")]
enum Resource {
    Tool { name: String },
    Entry { root: String, path: String, kind: Kind },
    Command(Command),
}

impl Decision {
    pub(crate) fn on_tool(name: &str, ruling: &Ruling) -> Self {
        Self::new(Action::Call, Resource::Tool { name: name.into() }, ruling)
    }

    pub(crate) fn on_entry(action: Action, entry: &Entry, ruling: &Ruling) -> Self {
        let resource = Resource::Entry { root: entry.root().into(), path: entry.path().into(), kind: entry.kind() };
        Self::new(action, resource, ruling)
    }

    pub(crate) fn on_command(action: Action, command: &Command, ruling: &Ruling) -> Self {
        Self::new(action, Resource::Command(command.clone()), ruling)
    }

    fn new(action: Action, resource: Resource, ruling: &Ruling) -> Self {
        let rules = ruling.rules.iter().map(|rule| rule.id.clone()).collect();
        Self { action, resource, verdict: ruling.verdict, rules }
    }
}

/// One entry created, written or deleted, with a file's digest on either side.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Change {
    pub action: Action,
    pub path: String,
    kind: Kind,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Change {
    pub(crate) fn new(action: Action, path: &Path, kind: Kind) -> Self {
        Self { action, path: path.to_string_lossy().into_owned(), kind, before: None, after: None }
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
