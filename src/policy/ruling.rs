//! The policy's answer to one request, and the message that an agent gets when it is denied.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Action, DecisionContext};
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
    /// What the request's context held.
    pub context: DecisionContext,
    /// The entry is a file, and the other value of `resource.secret` gets another verdict.
    pub by_content: bool,
}

/// The rulings on one action on an entry, for each value of `resource.secret`.
pub(crate) struct Rulings {
    not_secret: Arc<Ruling>,
    secret: Arc<Ruling>,
}

impl Rulings {
    /// `secret` is `None` if it is known to be the same as `not_secret`.
    pub(super) fn new(not_secret: Ruling, secret: Option<Ruling>) -> Self {
        let by_content = secret
            .as_ref()
            .is_some_and(|secret| secret.verdict != not_secret.verdict);
        let share = |ruling| Arc::new(Ruling { by_content, ..ruling });
        let not_secret = share(not_secret);
        Self {
            secret: secret.map_or_else(|| Arc::clone(&not_secret), share),
            not_secret,
        }
    }

    /// Whether the verdicts differ, so that the file must be looked at.
    pub(crate) fn depend_on_content(&self) -> bool {
        self.not_secret.by_content
    }

    pub(crate) fn given(&self, is_secret: bool) -> &Arc<Ruling> {
        if is_secret { &self.secret } else { &self.not_secret }
    }

    /// The verdict, unless it depends on the content.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        (!self.depend_on_content()).then_some(self.not_secret.verdict)
    }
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
