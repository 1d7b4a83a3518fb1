//! One call's authorizer.

use std::path::{Path, PathBuf};

use super::boundary::{ANY_NAME, Boundary};
use super::checks::Checks;
use super::contents::{Contents, Files};
use super::decider::{CachedPolicy, Decider, Refusal};
use super::proof::Proof;
use crate::approval::{Approvals, CallRequest};
use crate::audit::{CallRecorder, Change};
use crate::base::caller::Caller;
use crate::base::failure::Outcome;
use crate::policy::{Action, Command, CommandLine, DecisionContext, Entry, Kind, Policy, Resource, Verdict};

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
        files: &'a dyn Files,
        policy: &'a Policy,
        caller: &'a Caller,
        time: jiff::Timestamp,
        recorder: &'a CallRecorder<'a>,
    ) -> Self {
        Self {
            decider: Decider {
                boundary,
                contents: Contents::OnDisk {
                    files,
                    agent: &caller.agent,
                },
                is_inert: false,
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

    /// Gives every file this value of `resource.secret` without a look at it, for an operator's question.
    pub(in crate::trusted) fn assuming(mut self, is_secret: bool) -> Self {
        self.decider.contents = Contents::Assumed(is_secret);
        self
    }

    /// Gives every change this value of `resource.inert`, for an operator's question.
    pub(in crate::trusted) fn assuming_inert(mut self, is_inert: bool) -> Self {
        self.decider.is_inert = is_inert;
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

    /// Two authorizers with the same id give the same answers to the queries below, for the same files.
    pub(crate) fn cache_id(&self) -> u64 {
        self.decider.enforced.cache.id
    }
}

/// Queries about what the policy would say. They ignore approvals, record nothing, and give no proof.
impl Authorizer<'_> {
    pub(crate) fn query(&self, actions: &[Action], names: &[PathBuf], kind: Kind) -> Result<(), Refusal> {
        query(&self.decider, actions, names, kind)
    }

    pub(crate) fn allows(&self, actions: &[Action], names: &[PathBuf], kind: Kind) -> bool {
        self.query(actions, names, kind).is_ok()
    }

    /// Whether the agent may call the tool, if need be with approval.
    pub(crate) fn offers_tool(&self, name: &str) -> bool {
        let enforced = &self.decider.enforced;
        enforced.policy.decide_tool(&enforced.cache, name).verdict != Verdict::Deny
    }

    /// The strictest verdict on `line` in the folder with these `names`. Nothing is recorded.
    pub(crate) fn command_verdict(&self, action: Action, line: &CommandLine, names: &[PathBuf]) -> Verdict {
        let enforced = &self.decider.enforced;
        let folders = names
            .iter()
            .flat_map(|name| self.decider.boundary.entries(name, Kind::Directory));
        let commands = folders.map(|folder| Resource::Command(Command::new(&folder, line)));
        let verdicts = commands.map(|command| enforced.policy.decide(&enforced.cache, action, &command).verdict);
        verdicts.max().unwrap_or(Verdict::Deny)
    }

    /// By the rule of [`Checks::hard_link`].
    pub(crate) fn query_hard_link(&self, path: &Path, other: &Path) -> Result<(), Refusal> {
        let roots = self.decider.boundary.roots_holding(other);
        for folder in roots.flat_map(|root| Entry::folders_between(root, other)) {
            let ruling = self.decider.enforced.decide(Action::List, &folder);
            if ruling.forbids() {
                return Err(Refusal::Policy(Action::List, folder, ruling));
            }
        }
        self.decider.decide_hard_link(path, other, |_, _, _| false)
    }

    /// For bytes that do not lie under these names: `is_secret` stands in for a look at the file.
    pub(crate) fn allows_if(&self, actions: &[Action], names: &[PathBuf], kind: Kind, is_secret: bool) -> bool {
        query(&self.decider.assuming(is_secret), actions, names, kind).is_ok()
    }

    /// Whether a change to the file would be allowed if it were inert.
    pub(crate) fn allows_if_inert(&self, action: Action, names: &[PathBuf]) -> bool {
        query(&self.decider.assuming_inert(), &[action], names, Kind::File).is_ok()
    }

    /// Looks at no file. `None` if the answer may depend on its content.
    pub(crate) fn allows_by_name(&self, actions: &[Action], names: &[PathBuf], kind: Kind) -> Option<bool> {
        let decider = self.decider.assuming(false);
        let mut is_by_content = false;
        let decided = decider.require_unpinned(actions, names, kind).and_then(|()| {
            decider.decide(actions, names, kind, |_, _, ruling| {
                is_by_content |= ruling.by_content;
                false
            })
        });
        (!is_by_content).then_some(decided.is_ok())
    }

    /// Whether the verdict on `action` differs between a secret file at `path` and another.
    pub(crate) fn depends_on_content(&self, action: Action, path: &Path) -> bool {
        let mut entries = self.decider.boundary.entries(path, Kind::File);
        entries.any(|entry| self.decider.enforced.depends_on_content(action, &entry))
    }

    /// Whether `action` on the file cannot be decided before its new contents are known: they make a difference, and
    /// some would not be denied.
    pub(crate) fn awaits_contents(&self, action: Action, names: &[PathBuf]) -> bool {
        let is_possible = |decider: &Decider| decider.decide(&[action], names, Kind::File, |_, _, _| true).is_ok();
        self.decider.depends_on_change(action, names)
            && (is_possible(&self.decider) || is_possible(&self.decider.assuming_inert()))
    }

    /// Whether no approval opens a secret file at `from` or at `to`, and a command gets it no sooner at `to`.
    pub(crate) fn keeps_secret_closed(&self, from: &Path, to: &Path) -> bool {
        let verdicts = |decider: &Decider| {
            [from, to].map(
                |path| match query(decider, &[Action::Read], &[path.into()], Kind::File) {
                    Ok(()) => Verdict::Allow,
                    Err(Refusal::Policy(_, _, ruling)) => ruling.verdict,
                    Err(Refusal::Reserved) => Verdict::Deny,
                },
            )
        };
        let decider = self.decider.assuming(true);
        verdicts(&decider) == [Verdict::Deny; 2] && verdicts(&decider.for_command()).is_sorted()
    }

    /// Whether no `forbid` covers `reveal`, and it is permitted in every root. Then text that comes from no one file,
    /// such as a command's output, needs no masks.
    pub(crate) fn reveals_everything(&self) -> bool {
        let is_revealed =
            |root: &PathBuf| self.allows_by_name(&[Action::Reveal], &[root.join(ANY_NAME)], Kind::File) == Some(true);
        !self.decider.enforced.policy.has_forbid_for(Action::Reveal)
            && self.decider.boundary.roots().iter().all(is_revealed)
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

fn query(decider: &Decider, actions: &[Action], names: &[PathBuf], kind: Kind) -> Result<(), Refusal> {
    decider.require_unpinned(actions, names, kind)?;
    decider.decide(actions, names, kind, |_, _, _| false).map(drop)
}
