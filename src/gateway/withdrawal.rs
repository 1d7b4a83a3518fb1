//! Stops a running call once its agent is frozen, its token is revoked or has expired, or a reloaded policy would have
//! refused it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::Core;
use crate::audit::{CallRecorder, Change, Decision, Decisions};
use crate::authz::{Authorizer, Files, Recheck};
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::spelling::unspell;
use crate::policy::{Action, DecisionCache, Entry, Kind, Policy, Resource, Verdict};
use crate::sandbox::Tier;
use crate::sandbox::view::closes_anything;

const REASON: &str = "access_withdrawn";
const FROZEN: &str = "frozen";
/// A call is stopped if comparing the old and new policy on the files in its roots takes longer.
const MAX_COMPARISON_TIME: Duration = Duration::from_millis(400);
const READING: [Action; 3] = [Action::List, Action::Read, Action::Reveal];
const READING_AND_CHANGING: [Action; 6] = [
    Action::List,
    Action::Read,
    Action::Reveal,
    Action::Create,
    Action::Write,
    Action::Delete,
];

/// One call's access, as it was when the call began.
pub(super) struct AccessWatch {
    core: Weak<Core>,
    call_id: String,
    caller: Caller,
    began_under: Arc<Policy>,
    started: Timestamp,
    decisions: Decisions,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    verified: Option<Verified>,
    withdrawn: Option<Failure>,
}

/// How much of the call a later policy is known to allow.
struct Verified {
    policy: Arc<Policy>,
    decisions: usize,
    roots: bool,
    /// It may let the agent read less than the call's own policy.
    is_stricter: bool,
}

/// Where the freezes and the tokens are read.
#[derive(Clone, Copy)]
enum Source {
    /// A copy that is a fraction of a second old.
    Cache,
    Disk,
}

/// A policy, with its cached decisions for the caller.
type CachedPolicy<'a> = (&'a Policy, &'a DecisionCache);

impl Recheck for AccessWatch {
    /// Reads the freezes and tokens afresh, so that nothing is committed once `freeze` or `token revoke` has returned.
    fn check_before_commit(&self, changes: &[Change]) -> Outcome<()> {
        self.forget_roots();
        self.examine(changes, Source::Disk)
    }

    fn still_holds(&self, decision: &Decision) -> bool {
        let Some(core) = self.core.upgrade() else { return false };
        let policy = Arc::clone(&core.in_force.read().policy);
        let is_as_lenient = || {
            let cache = policy.cache_for(&self.caller, self.started, decision.context());
            let ruling = policy.decide(&cache, decision.action, &decision.resource);
            let is_now_once = ruling.verdict == Verdict::Approval && ruling.once && decision.standing.is_some();
            ruling.verdict <= decision.verdict && !is_now_once
        };
        self.check_freezes(&core, Source::Cache).is_ok() && (Arc::ptr_eq(&policy, &self.began_under) || is_as_lenient())
    }
}

impl AccessWatch {
    /// From here on, `control` stops the call when its access ends.
    pub(super) fn begin(
        core: &Arc<Core>,
        caller: &Caller,
        policy: &Arc<Policy>,
        recorder: &CallRecorder,
        control: &CallControl,
    ) -> Arc<Self> {
        let watch = Arc::new(Self {
            core: Arc::downgrade(core),
            call_id: recorder.id.clone(),
            caller: caller.clone(),
            began_under: Arc::clone(policy),
            started: recorder.started,
            decisions: recorder.decisions(),
            state: Mutex::default(),
        });
        let watcher = Arc::clone(&watch);
        control.watch_access(move || watcher.check());
        watch
    }

    pub(super) fn check(&self) -> Outcome<()> {
        self.examine(&[], Source::Cache)
    }

    /// Withholds all that the call produced if its access has ended. A committed change is still reported.
    pub(super) fn withhold_if_withdrawn<T>(&self, outcome: Outcome<T>, has_changes: bool) -> Outcome<T> {
        match outcome {
            Err(failure) if [REASON, FROZEN].contains(&failure.reason) => Err(Failure {
                details: None,
                ..failure
            }),
            outcome if has_changes => outcome,
            outcome => {
                self.forget_roots();
                self.check().and(outcome)
            }
        }
    }

    /// A file that only the later policy closes may have appeared since the roots were compared.
    fn forget_roots(&self) {
        if let Some(verified) = &mut self.state.lock().verified {
            verified.roots = false;
        }
    }

    fn examine(&self, changes: &[Change], source: Source) -> Outcome<()> {
        let Some(core) = self.core.upgrade() else { return Ok(()) };
        let state = &mut *self.state.lock();
        if state.withdrawn.is_none() {
            let found = self.check_freezes(&core, source).and_then(|()| {
                self.check_token(&core, source)
                    .and_then(|()| self.check_policy(&core, &mut state.verified, changes))
                    .map_err(|cause| withdrawn(&cause))
            });
            state.withdrawn = found.err();
        }
        state.withdrawn.clone().map_or(Ok(()), Err)
    }

    fn check_freezes(&self, core: &Core, source: Source) -> Outcome<()> {
        let found = match source {
            Source::Cache => core.freezes.find(&self.caller.agent, self.started),
            Source::Disk => core.freezes.store.find(&self.caller.agent, self.started),
        };
        let unreadable = "The gateway cannot read which agents are frozen. The operator must mend the state folder.";
        let Some(freeze) = found.map_err(|_| withdrawn(unreadable))? else {
            return Ok(());
        };
        let whom = if freeze.agent.is_some() {
            "this agent"
        } else {
            "all agents"
        };
        let message = format!(
            "An operator froze {whom} at {:.0}, so the call was stopped and its output is withheld. Every call is \
             refused until the operator runs `fsgate thaw`. Stop your work and tell the user.",
            freeze.time
        );
        Err(Code::PolicyDenied.because(FROZEN, message))
    }

    fn check_token(&self, core: &Core, source: Source) -> Result<(), String> {
        let is_active = |id| match source {
            Source::Cache => core.tokens.is_active(id),
            Source::Disk => core.tokens.store.is_active(id),
        };
        match self.caller.token_id.as_deref().map_or(Ok(true), is_active) {
            Ok(true) => Ok(()),
            Ok(false) => Err("Its token was revoked or has expired. Ask the operator for a new one.".into()),
            Err(_) => Err("The gateway cannot read its tokens. The operator must mend the state folder.".into()),
        }
    }

    fn check_policy(&self, core: &Core, verified: &mut Option<Verified>, changes: &[Change]) -> Result<(), String> {
        let policy = Arc::clone(&core.in_force.read().policy);
        if Arc::ptr_eq(&policy, &self.began_under) {
            return Ok(());
        }
        verified.take_if(|verified| !Arc::ptr_eq(&verified.policy, &policy));
        let verified = verified.get_or_insert_with(|| Verified {
            policy: Arc::clone(&policy),
            decisions: 0,
            roots: false,
            is_stricter: policy.may_be_stricter_than(&self.began_under, &READING),
        });
        let decision_caches =
            [&self.began_under, &policy].map(|policy| policy.decision_cache(&self.caller, self.started));
        let before = (&*self.began_under, &*decision_caches[0]);
        let after = (&*policy, &*decision_caches[1]);

        let decisions = self.decisions.after(verified.decisions);
        for decision in &decisions {
            let caches = [before, after].map(|(policy, cache)| policy.cache_in_context(cache, decision.context()));
            self.decide_again(
                core,
                (before.0, &caches[0]),
                (after.0, &caches[1]),
                decision.action,
                &decision.resource,
            )?;
        }
        let inert = self.inert_among(changes);
        for Change { action, path, kind, .. } in changes {
            let path = unspell(path);
            for root in core
                .workspace
                .boundary
                .roots()
                .iter()
                .filter(|root| path.starts_with(root))
            {
                let resource = Resource::from(&Entry::new(root, &path, *kind));
                let is_same = |made: &&Decision| made.action == *action && made.resource.is_same_as(&resource);
                let judged = inert.iter().find(is_same).map(|made| &made.resource);
                self.decide_again(core, before, after, *action, judged.unwrap_or(&resource))?;
            }
        }
        // The record does not name each entry that a walk or a command has read, so the whole of the roots is compared.
        let is_command = decisions.iter().any(|decision| decision.action == Action::Execute);
        let is_of_folder = |decision: &Decision| {
            matches!(
                decision.resource,
                Resource::Entry {
                    kind: Kind::Directory,
                    ..
                }
            )
        };
        let may_walk = decisions
            .iter()
            .any(|decision| decision.action == Action::List && is_of_folder(decision));
        if !verified.roots && (is_command || may_walk) {
            let writes_directly = is_command && core.executors.sandbox.settings.tier != Tier::Overlay;
            self.compare_roots(
                core,
                before,
                after,
                if writes_directly {
                    &READING_AND_CHANGING
                } else {
                    &READING
                },
            )?;
            verified.roots = true;
        }
        verified.decisions += decisions.len();
        // A job is shown the files that appear, by the rules that it began under.
        if verified.is_stricter && core.executors.sandbox.jobs.is_running(&self.call_id) {
            return Err("The policy changed while it ran, and may close files to it. Start the job again.".into());
        }
        Ok(())
    }

    /// The decisions that found a change inert. One that the policy of that time did not have looked at counts as not inert.
    fn inert_among(&self, changes: &[Change]) -> Vec<Decision> {
        if changes.is_empty() {
            return Vec::new();
        }
        let mut decisions = self.decisions.after(0);
        decisions.retain(|decision| decision.resource.inert() == Some(true));
        decisions
    }

    fn decide_again(
        &self,
        core: &Core,
        before: CachedPolicy,
        after: CachedPolicy,
        action: Action,
        resource: &Resource,
    ) -> Result<(), String> {
        let resource = &self.with_content(core, [before, after], action, resource);
        let [then, now] = [before, after].map(|(policy, cache)| policy.strictest_step(cache, action, resource));
        if now.ruling.verdict <= then.ruling.verdict {
            return Ok(());
        }
        // The entry may be one whose name the agent is no longer to learn.
        let refusal = now.ruling.refusal(now.action, "what it was using");
        self.decisions.add(Decision::new(now.action, now.resource, &now.ruling));
        Err(format!("The policy changed while it ran. {}", refusal.message))
    }

    /// A file counts as not secret in a record unless the policy of that time had it looked at.
    fn with_content(&self, core: &Core, policies: [CachedPolicy; 2], action: Action, resource: &Resource) -> Resource {
        let Some(entry) = resource.entry().filter(|entry| entry.kind() == Kind::File) else {
            return resource.clone();
        };
        let [was_looked_at, matters] = policies.map(|(policy, cache)| {
            let classified = policy.classify(cache, &entry);
            [action, Action::List].map(|action| classified.rulings(action).depend_on_content())
        });
        let needs_look = matters.iter().zip(was_looked_at).any(|(matters, was)| *matters && !was);
        let path = unspell(entry.location());
        if needs_look && core.workspace.is_secret(&self.caller.agent, &path, &path) {
            return Resource::from(&entry.with_secret(true));
        }
        resource.clone()
    }

    fn compare_roots(
        &self,
        core: &Core,
        before: CachedPolicy,
        after: CachedPolicy,
        actions: &[Action],
    ) -> Result<(), String> {
        if !after.0.may_be_stricter_than(before.0, actions) {
            return Ok(());
        }
        let recorder = CallRecorder::new(None, &self.caller, "", Default::default(), "");
        let control = CallControl::new(MAX_COMPARISON_TIME);
        let authorizers = [before.0, after.0].map(|policy| {
            Authorizer::new(
                &core.workspace.boundary,
                &core.workspace,
                policy,
                &self.caller,
                self.started,
                &recorder,
            )
        });
        let [before, after] = authorizers
            .each_ref()
            .map(|authorizer| core.workspace.access(authorizer, &control, &core.limits));
        let hides_output = before.authorizer.reveals_everything() && !after.authorizer.reveals_everything();
        match closes_anything(&before, &after, actions) {
            Ok(false) if !hides_output => Ok(()),
            _ => Err("The policy changed while it ran, and may now close files that it could reach. Try again.".into()),
        }
    }
}

fn withdrawn(cause: &str) -> Failure {
    let message = format!("The call was stopped, and its output is withheld. {cause}");
    Code::PolicyDenied.because(REASON, message)
}
