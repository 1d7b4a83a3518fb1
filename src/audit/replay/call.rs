//! What a replay infers from a call's record about how the call went. This module does no I/O.

use std::path::{Path, PathBuf};

use crate::audit::record::{Call, Decision};
use crate::base::caller::Caller;
use crate::base::failure::Code;
use crate::policy::{Action, Entry, Kind, Verdict};

impl Call<'_> {
    pub(super) fn was_refused(&self) -> bool {
        [Code::PolicyDenied, Code::ApprovalRequired]
            .iter()
            .any(|code| self.outcome.as_deref() == Some(code.as_str()))
    }

    /// How many entries the record counts but does not name. A copy or move names each among its changes.
    pub(super) fn entries_counted(&self) -> u64 {
        self.walk
            .as_ref()
            .filter(|_| self.changes.is_empty())
            .map_or(0, |walk| walk.listed)
    }

    /// Whether it is an operator's undo, which no policy decides.
    pub(super) fn is_operators_undo(&self) -> bool {
        self.transport == Caller::COMMAND_LINE
    }

    pub(super) fn caller(&self) -> Option<Caller> {
        let transport = Caller::TRANSPORTS.into_iter().find(|known| *known == self.transport)?;
        Some(Caller {
            agent: self.agent.to_string(),
            groups: self.groups.to_vec(),
            transport,
            peer: self.peer,
            token_id: None,
        })
    }

    /// Where a walk, a copy or a move began. A path's real name is decided before its others.
    pub(super) fn first_folder(&self) -> Option<PathBuf> {
        self.walk.as_ref()?;
        self.decisions
            .iter()
            .filter(|decision| !self.was_on_the_way(decision))
            .filter_map(|decision| decision.resource.entry())
            .find(|entry| entry.kind() == Kind::Directory)
            .map(|folder| folder.location().into())
    }

    /// Whether steps that need approval may have been taken, or deferred, without a recorded decision.
    pub(super) fn involved_approval(&self) -> bool {
        let has_failed = self.outcome.as_deref().is_some_and(|outcome| outcome != "ok");
        self.approval.is_some() || (has_failed && self.decisions.iter().any(|made| made.verdict == Verdict::Approval))
    }

    /// Whether `decision` is a forbid that the call met because a path led through its entry, not to it.
    pub(super) fn was_on_the_way(&self, decision: &Decision) -> bool {
        let stopped_the_call = match decision.verdict {
            Verdict::Allow => false,
            Verdict::Approval => self.approval.is_some() || self.was_refused(),
            Verdict::Deny => self.was_refused() && self.decisions.last() == Some(decision),
        };
        let leads_through = |entry: Entry| {
            let mut above = self
                .string_arguments(|_| true)
                .flat_map(|path| Path::new(path).ancestors().skip(1));
            entry.path() != "/" && above.any(|folder| folder.file_name() == entry.location().file_name())
        };
        let is_forbid = decision.action == Action::List && !decision.rules.is_empty();
        stopped_the_call && is_forbid && decision.resource.entry().is_some_and(leads_through)
    }
}
