//! One call's authorizer.

use std::path::{Path, PathBuf};

use super::boundary::Boundary;
use super::checks::Checks;
use super::decider::{CachedPolicy, Decider, Refusal};
use super::proof::Proof;
use crate::approval::{Approvals, CallRequest};
use crate::audit::{CallRecorder, Change};
use crate::base::caller::Caller;
use crate::base::failure::Outcome;
use crate::policy::{Action, DecisionContext, Kind, Policy};

/// Fails if the caller's token or the policy in force no longer allows the call, or these changes.
type Recheck<'a> = &'a (dyn Fn(&[Change]) -> Outcome<()> + Sync);

pub(crate) struct Authorizer<'a> {
    pub(super) decider: Decider<'a>,
    pub approvals: Approvals<'a>,
    caller: &'a Caller,
    recheck: Option<Recheck<'a>>,
}

impl<'a> Authorizer<'a> {
    /// Decides as of `time`, with nothing approved. An agent's call needs [`Self::for_agent`] as well.
    pub(in crate::trusted) fn new(
        boundary: &'a Boundary,
        policy: &'a Policy,
        caller: &'a Caller,
        time: jiff::Timestamp,
        recorder: &'a CallRecorder<'a>,
    ) -> Self {
        Self {
            decider: Decider {
                boundary,
                enforced: CachedPolicy {
                    policy,
                    cache: policy.decision_cache(caller, time),
                },
                trial: None,
                recorder,
            },
            approvals: Approvals::new(None, recorder),
            caller,
            recheck: None,
        }
    }

    /// Adds what only a running server has: stored approvals, a trial policy, and access that can be withdrawn.
    pub(in crate::trusted) fn for_agent(
        mut self,
        request: CallRequest<'a>,
        trial: Option<&'a Policy>,
        recheck: Recheck<'a>,
    ) -> Self {
        self.approvals.request = Some(request);
        self.recheck = Some(recheck);
        self.decider.trial = trial.map(|policy| CachedPolicy {
            policy,
            cache: policy.decision_cache(self.caller, self.decider.recorder.started),
        });
        self
    }

    /// Decides everything in `context`, for an operator's question.
    pub(in crate::trusted) fn in_context(mut self, context: DecisionContext) -> Self {
        let enforced = &mut self.decider.enforced;
        enforced.cache = enforced.policy.cache_in_context(&enforced.cache, context);
        self
    }

    /// Runs `check`, and returns its value with a proof of all that it checked, if all of that is allowed or approved.
    /// `check` runs on past a missing approval, so it must change nothing and show the agent no contents.
    pub(crate) fn authorize<T>(&self, check: impl FnOnce(&Checks) -> Outcome<T>) -> Outcome<(T, Proof)> {
        Checks::run(&self.decider, &self.approvals, check)
    }

    /// The last check before `changes` are applied. There are none if a command is about to write to the roots itself.
    pub(crate) fn confirm(&self, changes: &[Change]) -> Outcome<()> {
        if let Some(recheck) = self.recheck {
            recheck(changes)?;
        }
        self.approvals
            .request
            .as_ref()
            .map_or(Ok(()), CallRequest::begin_changes)
    }

    pub(crate) fn recorder(&self) -> &'a CallRecorder<'a> {
        self.decider.recorder
    }

    pub(crate) fn agent(&self) -> &'a str {
        &self.caller.agent
    }

    /// Two authorizers with the same id give the same answers to the queries below.
    pub(crate) fn cache_id(&self) -> u64 {
        self.decider.enforced.cache.id
    }
}

/// Queries about what the policy would say. They ignore approvals, record nothing, and give no proof.
impl Authorizer<'_> {
    pub(crate) fn query(&self, actions: &[Action], names: &[PathBuf], kind: Kind) -> Result<(), Refusal> {
        self.decider.require_unpinned(actions, names, kind)?;
        self.decider.decide(actions, names, kind, |_, _, _| false)
    }

    pub(crate) fn allows(&self, actions: &[Action], names: &[PathBuf], kind: Kind) -> bool {
        self.query(actions, names, kind).is_ok()
    }

    /// Whether the mode or time of `folder`, which may be a root, may be set.
    pub(crate) fn allows_touching(&self, folder: &Path) -> bool {
        self.decider
            .decide(&[Action::Write], &[folder.into()], Kind::Directory, |_, _, _| false)
            .is_ok()
    }

    /// Whether a path may lead through `folder`, by the rule of [`Checks::folders_above`].
    pub(crate) fn allows_passing(&self, folder: &Path) -> bool {
        let boundary = self.decider.boundary;
        !boundary.hides(folder)
            && !boundary
                .roots_holding(folder)
                .any(|root| root != folder && self.decider.is_forbidden(root, folder, Kind::Directory))
    }
}
