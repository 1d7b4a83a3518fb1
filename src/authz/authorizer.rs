//! One call's authorizer.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;

use super::boundary::{ANY_NAME, Boundary};
use super::checks::Checks;
use super::contents::{Contents, Files};
use super::decider::{CachedPolicy, Decider, Refusal};
use super::proof::Proof;
use crate::approval::{Approvals, CallRequest, Scope};
use crate::audit::{CallRecorder, Change, Decision};
use crate::base::caller::Caller;
use crate::base::failure::{Code, Failure, Outcome};
use crate::platform;
use crate::policy::{Action, CommandLine, Connection, DecisionContext, Entry, Kind, Policy, Verdict};

/// Knows the caller's token and the policy that are in force now, which may not be those that the call began with.
pub(crate) trait Recheck: Sync {
    /// Fails if they no longer allow the call, or these changes.
    fn check_before_commit(&self, changes: &[Change]) -> Outcome<()>;

    fn still_holds(&self, decision: &Decision) -> bool;
}

pub(crate) struct Authorizer<'a> {
    pub(super) decider: Decider<'a>,
    pub approvals: Approvals<'a>,
    caller: &'a Caller,
    recheck: Option<&'a dyn Recheck>,
    /// Set if the tool itself lacks an approval.
    tool_refusal: OnceLock<Failure>,
    /// The closed names of each file that has several, so that a walk does not decide them all again under each.
    closed_names: Mutex<HashMap<FileState, Arc<[PathBuf]>>>,
}

/// A file's device and inode, and its change time, which a new name moves too.
type FileState = ((u64, u64), SystemTime);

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
            tool_refusal: OnceLock::new(),
            closed_names: Mutex::default(),
        }
    }

    /// Adds what only a running server has: stored approvals, a trial policy, and access that can be withdrawn.
    pub(in crate::trusted) fn for_agent(
        mut self,
        request: CallRequest<'a>,
        trial: Option<&'a Policy>,
        recheck: &'a dyn Recheck,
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
        self.authorize_step(check, |_| false)
    }

    /// The same, for a step that may only lead to the authorization of a change, as `only_prepares` tells.
    pub(in crate::trusted) fn authorize_step<T>(
        &self,
        check: impl FnOnce(&Checks) -> Outcome<T>,
        only_prepares: impl FnOnce(&T) -> bool,
    ) -> Outcome<(T, Proof)> {
        let (value, proof) = Checks::run(&self.decider, &self.approvals, check)?;
        match self.tool_refusal.get() {
            Some(refusal) if !only_prepares(&value) => Err(refusal.clone()),
            _ => Ok((value, proof)),
        }
    }

    /// If the tool lacks an approval, `find_needs` runs before this fails, so that one request can name all that the call
    /// needs. It gets no proof to act on.
    pub(in crate::trusted) fn authorize_tool(&self, name: &str, find_needs: impl FnOnce()) -> Outcome<()> {
        match self.authorize(|checks| checks.tool(name)) {
            Ok(((), proof)) => proof.require(Action::Call, name),
            Err(refusal) => {
                if refusal.code == Code::ApprovalRequired {
                    self.tool_refusal.get_or_init(|| refusal.clone());
                    find_needs();
                }
                Err(refusal)
            }
        }
    }

    pub(super) fn still_holds(&self, decision: &Decision) -> bool {
        self.recheck.is_none_or(|recheck| recheck.still_holds(decision))
    }

    /// The last check before `changes` are applied. There are none if a command is about to write to the roots itself.
    pub(crate) fn confirm(&self, changes: &[Change]) -> Outcome<()> {
        if let Some(recheck) = self.recheck {
            recheck.check_before_commit(changes)?;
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
        let commands = names.iter().flat_map(|name| self.decider.commands(line, name));
        let verdicts = commands.map(|command| self.decider.enforced.decide_resource(action, &command).verdict);
        verdicts.max().unwrap_or(Verdict::Deny)
    }

    /// The same for one of its connections. As an exception, one with a standing approval counts as allowed.
    pub(crate) fn connection_verdict(&self, line: &CommandLine, names: &[PathBuf], connection: &Connection) -> Verdict {
        let decider = self.decider.for_connection(connection);
        let verdicts = names
            .iter()
            .flat_map(|name| decider.commands(line, name))
            .map(|command| {
                let ruling = decider.enforced.decide_resource(Action::Connect, &command);
                let stands = || {
                    self.approvals
                        .standing(&Scope::of_connection(connection), &ruling)
                        .is_some()
                };
                match ruling.verdict {
                    Verdict::Approval if stands() => Verdict::Allow,
                    verdict => verdict,
                }
            });
        verdicts.max().unwrap_or(Verdict::Deny)
    }

    /// Whether the verdict on a host may depend on a command's words, where that on the whole network does not show it.
    pub(crate) fn ties_hosts_to_programs(&self) -> bool {
        self.decider.enforced.policy.ties_hosts_to_programs
    }

    /// Whether `action` on the file would be allowed with an approval, and only then.
    pub(crate) fn needs_approval(&self, action: Action, names: &[PathBuf]) -> bool {
        let refusal = self.query(&[action], names, Kind::File).err();
        matches!(refusal, Some(Refusal::Policy(_, _, ruling)) if ruling.verdict == Verdict::Approval)
    }

    /// Why the file at `path` is closed under another name, if it is. `names` gives all that it has, `path` included.
    pub(crate) fn query_hard_links(
        &self,
        path: &Path,
        file: FileState,
        names: impl FnOnce() -> io::Result<Vec<PathBuf>>,
    ) -> io::Result<Option<Refusal>> {
        let refusal = |name: &PathBuf| self.query_hard_link(path, name).err();
        let known = self.closed_names.lock().get(&file).cloned();
        let closed = match known {
            Some(closed) => closed,
            None => {
                let names = names()?;
                // Its other names lie outside the roots, as in pnpm's store.
                if names.is_empty() {
                    return Ok(None);
                }
                let closed: Arc<[_]> = names.into_iter().filter(|name| refusal(name).is_some()).collect();
                self.closed_names.lock().insert(file, closed.clone());
                closed
            }
        };
        Ok(closed.iter().filter(|name| *name != path).find_map(refusal))
    }

    /// By the rule of [`Checks::hard_link`].
    fn query_hard_link(&self, path: &Path, other: &Path) -> Result<(), Refusal> {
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
        let may_be_used = |path: &Path| self.approvals.still_stands(&Scope::Use(platform::slashed(path).into()));
        verdicts(&decider) == [Verdict::Deny; 2]
            && verdicts(&decider.for_command()).is_sorted()
            && (!may_be_used(to) || may_be_used(from))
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
