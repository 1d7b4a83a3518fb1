//! The policy's answer to one request, and the message that an agent gets when it is denied.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Action, DecisionContext, Entry};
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
    /// It needs approval by a rule marked `@once`, so no standing approval counts.
    pub once: bool,
    /// What the request's context held.
    pub context: DecisionContext,
    /// The entry is a file, and the other value of `resource.secret` gets another verdict.
    pub by_content: bool,
    /// The same for `resource.inert`.
    pub by_change: bool,
}

/// The rulings on one action on an entry, for each value of `resource.secret` and of `resource.inert`.
pub(crate) struct Rulings {
    plain: Arc<Ruling>,
    /// Each of the others is `None` if no rule reads the attributes that set it apart.
    secret: Option<Arc<Ruling>>,
    inert: Option<Arc<Ruling>>,
    secret_and_inert: Option<Arc<Ruling>>,
}

impl Rulings {
    /// `decide` is given the values of `secret` and `inert`, for each pair that is possible.
    pub(super) fn new(may_be_secret: bool, may_be_inert: bool, decide: impl Fn(bool, bool) -> Ruling) -> Self {
        let plain = decide(false, false);
        let secret = may_be_secret.then(|| decide(true, false));
        let inert = may_be_inert.then(|| decide(false, true));
        let both = (may_be_secret && may_be_inert).then(|| decide(true, true));
        let differ = |one: Option<&Ruling>, other: Option<&Ruling>| {
            one.zip(other).is_some_and(|(one, other)| one.verdict != other.verdict)
        };
        let by_content = differ(Some(&plain), secret.as_ref()) || differ(inert.as_ref(), both.as_ref());
        let by_change = differ(Some(&plain), inert.as_ref()) || differ(secret.as_ref(), both.as_ref());
        let share = |ruling| {
            Arc::new(Ruling {
                by_content,
                by_change,
                ..ruling
            })
        };
        Self {
            plain: share(plain),
            secret: secret.map(share),
            inert: inert.map(share),
            secret_and_inert: both.map(share),
        }
    }

    /// Whether the verdicts differ by `secret`, so that the file must be looked at.
    pub(crate) fn depend_on_content(&self) -> bool {
        self.plain.by_content
    }

    /// Whether the verdicts differ by `inert`, so that the change must be looked at.
    pub(crate) fn depend_on_change(&self) -> bool {
        self.plain.by_change
    }

    /// The ruling for the values that `entry` has.
    pub(crate) fn given(&self, entry: &Entry) -> &Arc<Ruling> {
        let secret = self.secret.as_ref().filter(|_| entry.is_secret());
        let inert = self.inert.as_ref().filter(|_| entry.is_inert());
        let both = secret.and(inert).and(self.secret_and_inert.as_ref());
        both.or(secret).or(inert).unwrap_or(&self.plain)
    }

    /// The verdict, unless it takes a look.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        (!self.depend_on_content() && !self.depend_on_change()).then_some(self.plain.verdict)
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
