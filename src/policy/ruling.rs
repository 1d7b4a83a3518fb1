//! The policy's answer to one request, and the message that an agent gets when it is denied.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Action;
use crate::base::failure::{Code, Failure};

/// How a rule is named in messages and in the audit log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rule {
    /// The `@id` annotation, or else the file and line.
    pub id: String,
    /// The `@reason` annotation.
    pub reason: Option<String>,
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.reason {
            Some(reason) => write!(out, "Rule '{}': {reason}", self.id),
            None => write!(out, "Rule '{}'", self.id),
        }
    }
}

/// Verdicts are ordered by strictness: the greater of two is the stricter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Allow,
    /// Denied now, but allowed if a person approves.
    Approval,
    Deny,
}

impl Verdict {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Approval => "approval",
            Self::Deny => "deny",
        }
    }
}

/// A verdict and the rules that determined it.
#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) struct Ruling {
    pub verdict: Verdict,
    pub rules: Vec<Arc<Rule>>,
    /// A rule failed to evaluate, which denies the request.
    pub errored: bool,
    /// The value of `context.undoable` in the request.
    pub undoable: bool,
}

impl Ruling {
    pub(crate) fn allows(&self) -> bool {
        self.verdict == Verdict::Allow
    }

    /// Whether a `forbid` matched or a rule failed. It is false if the request only lacks a `permit`.
    pub(crate) fn forbids(&self) -> bool {
        !self.allows() && (self.errored || !self.rules.is_empty())
    }

    /// The failure that the agent gets. `subject` names the resource as the agent wrote it.
    pub(crate) fn refusal(&self, action: Action, subject: &str) -> Failure {
        let action = action.name();
        let cite = |rule: &Arc<Rule>| match rule.reason {
            Some(_) => rule.to_string(),
            None => format!("{rule}."),
        };
        let rules = self.rules.iter().map(cite).collect::<Vec<_>>().join(" ");
        let denied = format!("The policy does not allow {action} on {subject}");
        if self.verdict == Verdict::Approval {
            let message = format!("A person must approve {action} on {subject}. {rules}");
            Code::ApprovalRequired.because("approval_required", message.trim_end())
        } else if self.errored {
            let message = format!("{denied}: a rule failed to evaluate, and the operator must mend it. {rules}");
            Code::PolicyDenied.because("policy_error", message)
        } else if self.rules.is_empty() {
            let message = format!("{denied}: no rule permits it. Ask the operator if you need it.");
            Code::PolicyDenied.because("not_permitted", message)
        } else {
            Code::PolicyDenied.because("forbidden", format!("{denied}. {rules}"))
        }
    }
}
