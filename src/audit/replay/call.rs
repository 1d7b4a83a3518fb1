//! A logged call, and what its record tells of the way that it went.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::audit::{Change, Decision};
use crate::base::caller::Caller;
use crate::base::failure::Code;
use crate::policy::{Action, Entry, Kind, Verdict};

/// A `call` or an `intent` record.
#[derive(Deserialize)]
pub(super) struct Call {
    pub v: u32,
    pub kind: CallKind,
    pub id: String,
    pub started: Timestamp,
    pub agent: String,
    groups: Vec<String>,
    transport: String,
    peer: Option<IpAddr>,
    pub tool: String,
    arguments: Box<RawValue>,
    pub decisions: Vec<Decision>,
    walk: Option<Walk>,
    pub changes: Vec<Change>,
    pub sandbox: Option<IgnoredAny>,
    approval: Option<IgnoredAny>,
    outcome: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum CallKind {
    Call,
    Intent,
}

#[derive(Deserialize)]
struct Walk {
    listed: u64,
}

impl Call {
    pub(super) fn was_refused(&self) -> bool {
        [Code::PolicyDenied, Code::ApprovalRequired]
            .iter()
            .any(|code| self.outcome.as_deref() == Some(code.as_str()))
    }

    /// Entries that its record counts and does not name. A copy or move names each among its changes.
    pub(super) fn entries_counted(&self) -> u64 {
        self.walk
            .as_ref()
            .filter(|_| self.changes.is_empty())
            .map_or(0, |walk| walk.listed)
    }

    /// An operator's undo, which no policy decides.
    pub(super) fn is_operators(&self) -> bool {
        self.transport == Caller::COMMAND_LINE
    }

    pub(super) fn caller(&self) -> Option<Caller> {
        let transport = Caller::TRANSPORTS.into_iter().find(|known| *known == self.transport)?;
        Some(Caller {
            agent: self.agent.clone(),
            groups: self.groups.clone(),
            transport,
            peer: self.peer,
            token_id: None,
            undoable: true,
        })
    }

    /// Where a walk, a copy or a move began. A path's real name is decided before its others.
    pub(super) fn first_folder(&self) -> Option<PathBuf> {
        self.walk.as_ref()?;
        let reached = self.decisions.iter().filter(|decision| !self.was_passing(decision));
        let mut entries = reached.filter_map(|decision| decision.resource.place());
        entries
            .find(|entry| entry.kind() == Kind::Directory)
            .map(|folder| folder.location().into())
    }

    /// Whether steps that need approval may have been taken, or put off, without a decision on record.
    pub(super) fn met_approval(&self) -> bool {
        let has_failed = self.outcome.as_deref().is_some_and(|outcome| outcome != "ok");
        self.approval.is_some() || (has_failed && self.decisions.iter().any(|made| made.verdict == Verdict::Approval))
    }

    /// Whether `decision` is a forbid that the call met because a path led through its entry, not to it.
    pub(super) fn was_passing(&self, decision: &Decision) -> bool {
        let stopped_the_call = match decision.verdict {
            Verdict::Allow => false,
            Verdict::Approval => self.approval.is_some() || self.was_refused(),
            Verdict::Deny => self.was_refused() && self.decisions.last() == Some(decision),
        };
        let leads_through = |entry: Entry| {
            let arguments: Value = serde_json::from_str(self.arguments.get()).unwrap_or_default();
            let values = arguments.as_object().into_iter().flat_map(|fields| fields.values());
            let texts = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
            let mut above = texts
                .filter_map(Value::as_str)
                .flat_map(|path| Path::new(path).ancestors().skip(1));
            entry.path() != "/" && above.any(|folder| folder.file_name() == entry.location().file_name())
        };
        let is_forbid = decision.action == Action::List && !decision.rules.is_empty();
        stopped_the_call && is_forbid && decision.resource.place().is_some_and(leads_through)
    }
}
