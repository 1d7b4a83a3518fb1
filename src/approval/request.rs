//! A request for approval, as it is stored and shown.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::scope::Scope;
use crate::audit::{Answer, Approval, Status};
use crate::base::spelling::Spelled;
use crate::policy::{Action, Connection, DecisionContext, Kind, Resource, Rule};

/// The format version of a stored request.
pub(super) const VERSION: u32 = 1;
/// The most needs, and the most changes, in one request.
pub(super) const MAX_ASKED: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub(super) version: u32,
    #[serde(flatten)]
    pub approval: Approval,
    pub created: Timestamp,
    pub expires: Timestamp,
    /// How long the request waits for an answer, and then how long the answer is valid.
    pub(super) timeout_seconds: f64,
    pub agent: String,
    pub groups: Vec<String>,
    pub transport: String,
    pub peer: Option<IpAddr>,
    /// The request cannot be approved once this token is revoked or has expired.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token_id: Option<String>,
    pub roots: Vec<String>,
    pub policy: String,
    pub tool: String,
    pub arguments: Value,
    #[serde(flatten)]
    pub asked: Asked,
}

/// What the person is asked to approve.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Asked {
    pub needs: Vec<Need>,
    pub changes: Vec<Preview>,
}

/// One decision that the policy allows only with a person's approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Need {
    pub action: Action,
    pub resource: Resource,
    pub rules: Vec<Rule>,
    /// `context.undoable`. Approving a change does not approve the same change without a way to undo it.
    #[serde(
        default = "crate::policy::is_undoable_by_default",
        skip_serializing_if = "Clone::clone"
    )]
    pub undoable: bool,
    /// `context.for_command`. Letting a command use a file does not let the agent read it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub for_command: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<Arc<Connection>>,
    /// What it asks for, if that is of a kind that a standing approval can cover.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// A rule marked `@once` asks for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub once: bool,
}

/// What tells one need from another.
pub(super) type NeedKey = (Action, Resource, DecisionContext);

impl Need {
    pub(super) fn key(&self) -> NeedKey {
        let context = DecisionContext {
            undoable: self.undoable,
            for_command: self.for_command,
            connection: self.connection.clone(),
        };
        (self.action, self.resource.clone(), context)
    }

    fn to_remember(&self) -> Option<&Scope> {
        self.scope.as_ref().filter(|_| !self.once)
    }
}

/// A change that the person is shown, because the call's arguments do not spell it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preview {
    pub action: Action,
    pub path: String,
    pub kind: Kind,
    /// The mode of a new file or folder, or the new mode of an existing folder.
    pub mode: Option<u32>,
    pub size: Option<u64>,
    pub sha256: Option<String>,
    /// A link's target, or a file's new text if the file needs approval and is short.
    pub text: Option<String>,
    /// What `text` replaces, if the person is shown the difference between the two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old_text: Option<String>,
}

impl Request {
    pub(super) fn expiry(timeout_seconds: f64) -> Timestamp {
        let now = Timestamp::now();
        let timeout = Duration::try_from_secs_f64(timeout_seconds).unwrap_or_default();
        now.checked_add(timeout).unwrap_or(now)
    }

    pub(super) fn set_answer(&mut self, approves: bool, answer: Answer) {
        self.approval.status = if approves {
            Status::Approved(answer)
        } else {
            Status::Denied(answer)
        };
        self.expires = Self::expiry(self.timeout_seconds);
    }

    /// The standing approvals that it can become.
    pub(crate) fn to_remember(&self) -> Vec<&Scope> {
        let mut scopes = Vec::<&Scope>::new();
        for scope in self.asked.needs.iter().filter_map(Need::to_remember) {
            if !scopes.iter().any(|known| known.includes(scope)) {
                scopes.retain(|known| !scope.includes(known));
                scopes.push(scope);
            }
        }
        scopes
    }

    /// Those that were remembered are left out, so that forgetting them leaves no approval behind.
    pub(super) fn needs_of_this_call(&self) -> impl Iterator<Item = &Need> {
        let is_remembered = self.approval.status.is_remembered();
        let needs = self.asked.needs.iter();
        needs.filter(move |need| !(is_remembered && need.to_remember().is_some()))
    }

    pub(super) fn is_denied(&self) -> bool {
        matches!(self.approval.status, Status::Denied(_))
    }

    /// Whether a command's request asks to run it, and not only to commit the changes of a finished run.
    pub(super) fn comes_before_the_run(&self) -> bool {
        self.needs_of_this_call()
            .any(|need| need.for_command || !matches!(need.resource, Resource::Entry { .. }))
    }
}

impl Preview {
    pub(crate) fn without_contents(action: Action, path: &Path, kind: Kind) -> Self {
        Self {
            action,
            path: path.spelled().into_owned(),
            kind,
            mode: None,
            size: None,
            sha256: None,
            text: None,
            old_text: None,
        }
    }
}
