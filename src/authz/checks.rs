//! The checks that make up one authorization.
//!
//! A denial fails at once. A missing approval is collected and the checks go on, so that one request can name all that
//! the call needs. So the `Ok` of a check permits nothing, and only means "not denied": permission is the [`Proof`]
//! that [`Checks::run`] returns at the end, and it returns none if any approval is missing.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::boundary::{ANY_NAME, reserved_path};
use super::contents::Judgement;
use super::decider::{Decider, Refusal};
use super::proof::Proof;
use super::unreachable::require_reachable;
use crate::approval::{Approvals, Coverage, Preview, Scope};
use crate::audit::Decision;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::policy::{Action, CommandLine, Connection, Entry, Kind, Resource, Ruling, Verdict};

/// A refused call's record names at most this many of its missing approvals.
const MAX_RECORDED_NEEDS: usize = 1000;

/// It exists only inside [`Authorizer::authorize`](super::Authorizer::authorize). `asked` is always the path as the
/// agent wrote it, for messages. `names` are all the paths by which an entry was reached.
pub(crate) struct Checks<'a> {
    decider: &'a Decider<'a>,
    approvals: &'a Approvals<'a>,
    tally: &'a RefCell<Tally>,
    /// What a missing approval is asked for, if that is more than the decision itself.
    scope: Option<&'a Scope>,
}

#[derive(Default)]
struct Tally {
    /// What the proof will cover, if there is one.
    checked: Vec<(PathBuf, Action)>,
    judgements: Vec<Judgement>,
    /// The real paths of the closed files that move with their folder.
    carried: HashSet<PathBuf>,
    /// The changes that were looked at and found inert, by their real paths.
    inert: HashSet<(PathBuf, Action)>,
    /// The refusal for the first approval that is missing.
    unapproved: Option<Failure>,
    /// A `list` lacks approval. Any other error could then give away that the entry exists.
    hides_an_entry: bool,
    /// Something needed approval, whether or not it had it.
    needed_approval: bool,
}

/// Which of the decisions that allow go into the call's record.
#[derive(Clone, Copy, PartialEq)]
enum Recorded {
    All,
    /// The record's list of changes implies the others, unless they depended on a file's content.
    NotUndoable,
}

impl Checks<'_> {
    pub(super) fn run<T>(
        decider: &Decider,
        approvals: &Approvals,
        check: impl FnOnce(&Checks) -> Outcome<T>,
    ) -> Outcome<(T, Proof)> {
        let tally = RefCell::default();
        let outcome = check(&Checks {
            decider,
            approvals,
            tally: &tally,
            scope: None,
        });
        let tally = tally.into_inner();
        match (outcome, tally.unapproved) {
            (Ok(value), None) => {
                let proof = Proof::new(tally.checked, tally.judgements, tally.inert, !tally.carried.is_empty());
                Ok((value, proof))
            }
            (Ok(_), Some(unapproved)) => Err(unapproved),
            (Err(_), Some(unapproved)) if tally.hides_an_entry => Err(unapproved),
            // Nobody should be asked to approve a call that would fail anyway.
            (Err(failure), _) => Err(failure),
        }
    }

    pub(crate) fn tool(&self, name: &str) -> Outcome<()> {
        let resource = Resource::Tool { name: name.into() };
        self.tool_or_command(Action::Call, resource, name.as_ref(), || format!("the tool '{name}'"))
    }

    /// `names` are those of the working folder.
    pub(crate) fn command(&self, line: &CommandLine, names: &[PathBuf], asked: &str, network: bool) -> Outcome<()> {
        let describe = || {
            if line.shell {
                format!("a shell line in '{asked}'")
            } else {
                format!("the program '{:.64}' in '{asked}'", line.program)
            }
        };
        for name in names {
            for command in self.decider.commands(line, name) {
                self.tool_or_command(Action::Execute, command.clone(), name, describe)?;
                if network {
                    self.tool_or_command(Action::Connect, command, name, describe)?;
                }
            }
        }
        Ok(())
    }

    /// A connection that the command `line` asks for before it runs. `scope` is all that it asks for with that.
    pub(crate) fn connection(
        &self,
        line: &CommandLine,
        names: &[PathBuf],
        connection: &Connection,
        scope: &Scope,
    ) -> Outcome<()> {
        require_reachable(connection)?;
        let checks = Checks {
            decider: &self.decider.for_connection(connection),
            scope: Some(scope),
            ..*self
        };
        // It is no proof of `connect` in the folder, which would be the whole network.
        let subject = Path::new("");
        for command in names.iter().flat_map(|name| self.decider.commands(line, name)) {
            checks.tool_or_command(Action::Connect, command, subject, || connection.to_string())?;
        }
        Ok(())
    }

    fn tool_or_command(
        &self,
        action: Action,
        resource: Resource,
        subject: &Path,
        describe: impl Fn() -> String,
    ) -> Outcome<()> {
        let ruling = self.decider.enforced.decide_resource(action, &resource);
        self.decider.compare_with_trial(action, resource.clone(), &ruling);
        let passes = ruling.allows() || self.is_approved(action, resource.clone(), &ruling);
        // One that needs approval is recorded by now, with any standing approval that it has.
        if ruling.verdict != Verdict::Approval {
            self.decider
                .recorder
                .add_decision(Decision::new(action, resource, &ruling));
        }
        if !passes {
            return self.refuse(ruling.verdict, || ruling.refusal(action, &describe()));
        }
        self.tally.borrow_mut().checked.push((subject.into(), action));
        Ok(())
    }

    /// An entry that the agent named.
    pub(crate) fn entry(&self, actions: &[Action], names: &[PathBuf], kind: Kind, asked: &str) -> Outcome<()> {
        self.decide(actions, names, kind, Recorded::All)
            .or_else(|refusal| self.refuse_entry(&refusal, asked))
    }

    /// For a file that the agent named for a command to open: runs `check` with `context.for_command` true.
    pub(crate) fn for_command(&self, check: impl FnOnce(&Checks) -> Outcome<()>) -> Outcome<()> {
        check(&Checks {
            decider: &self.decider.for_command(),
            ..*self
        })
    }

    /// The file at `path` is to be read, and `other` is a hard link to it. No message gives that name away.
    pub(crate) fn hard_link(&self, path: &Path, other: &Path, asked: &str) -> Outcome<()> {
        self.folders_above(other, asked)?;
        self.decider
            .decide_hard_link(path, other, |action, entry, ruling| {
                self.is_approved(action, entry, ruling)
            })
            .or_else(|refusal| self.refuse_as(&refusal, asked, "another hard link to "))
    }

    /// From here on, the file at `path` is decided as not secret. It must move with its folder and stay closed.
    pub(in crate::trusted) fn carry(&self, path: &Path) {
        self.tally.borrow_mut().carried.insert(path.into());
    }

    /// Comes before the checks of `action` on a file. If `resource.inert` makes a difference to them, `is_inert` is asked
    /// for its value. A change that is not judged here is not inert.
    pub(in crate::trusted) fn judge_change(&self, action: Action, names: &[PathBuf], is_inert: impl FnOnce() -> bool) {
        if let Some(path) = names.first()
            && self.decider.depends_on_change(action, names)
            && is_inert()
        {
            self.tally.borrow_mut().inert.insert((path.clone(), action));
        }
    }

    /// An entry below the top of a tree that is copied or moved. The agent named the top as `asked`, and may know this
    /// entry as `shown` if it may list it.
    pub(crate) fn tree_entry(
        &self,
        actions: &[Action],
        names: &[PathBuf],
        kind: Kind,
        asked: &str,
        shown: impl FnOnce() -> String,
    ) -> Outcome<()> {
        match self.decide(actions, names, kind, Recorded::NotUndoable) {
            Ok(()) => Ok(()),
            Err(refusal @ (Refusal::Policy(Action::List, ..) | Refusal::Reserved)) => {
                self.refuse_unnamed(&refusal, asked)
            }
            Err(refusal) => self.refuse_entry(&refusal, &shown()),
        }
    }

    /// One of the changes that a command or an undo comes to.
    pub(crate) fn change(&self, actions: &[Action], path: &Path, kind: Kind) -> Outcome<()> {
        let names = [path.to_owned()];
        let decided = match (actions, kind) {
            // Writing to a folder only sets its mode or time.
            ([_, Action::Write], Kind::Directory) => self.decide_in_place(actions, &names, kind, Recorded::NotUndoable),
            _ => self.decide(actions, &names, kind, Recorded::NotUndoable),
        };
        match decided {
            Ok(()) => Ok(()),
            // The command may have removed a whole folder without ever learning this name.
            Err(refusal @ (Refusal::Policy(Action::List, ..) | Refusal::Reserved))
                if actions.contains(&Action::Delete) =>
            {
                self.refuse_unnamed(&refusal, &path.parent().unwrap_or(path).spelled())
            }
            Err(refusal) => self.refuse_entry(&refusal, &path.spelled()),
        }
    }

    /// Checks changes again with `context.undoable` false, because the undo store cannot keep what they destroy.
    pub(crate) fn irreversible<'p>(&self, mut changes: impl Iterator<Item = (Action, &'p Path, Kind)>) -> Outcome<()> {
        let checks = Checks {
            decider: &self.decider.without_undo(),
            ..*self
        };
        changes.try_for_each(|(action, path, kind)| checks.change(&[action], path, kind))
    }

    /// The folders above `path`. One that a `forbid` hides takes all below it along. One that merely lacks a `permit`
    /// can be passed through, so that a rule for `/teams/a/*` needs no second one for `/teams/`.
    pub(crate) fn folders_above(&self, path: &Path, asked: &str) -> Outcome<()> {
        for root in self.decider.boundary.roots_holding(path) {
            for folder in Entry::folders_between(root, path) {
                self.entry_not_forbidden(folder, asked)?;
            }
        }
        Ok(())
    }

    /// No `forbid` on `list` may hide any of `names`.
    pub(crate) fn not_forbidden(&self, names: &[PathBuf], kind: Kind, asked: &str) -> Outcome<()> {
        for name in names {
            for entry in self.decider.boundary.entries(name, kind) {
                self.entry_not_forbidden(entry, asked)?;
            }
        }
        Ok(())
    }

    /// The name of a new entry. Making it would show that no hidden entry of the other kind has that name. A rule that
    /// hides the other kind under every name is ignored, or nothing could be made.
    pub(crate) fn new_name(&self, path: &Path, kind: Kind, asked: &str) -> Outcome<()> {
        let other_kind = if kind == Kind::Directory {
            Kind::File
        } else {
            Kind::Directory
        };
        for root in self.decider.boundary.roots_holding(path) {
            if self.decider.is_forbidden(root, path, other_kind)
                && !self
                    .decider
                    .is_forbidden(root, &path.with_file_name(ANY_NAME), other_kind)
            {
                self.entry_not_forbidden(Entry::new(root, path, other_kind), asked)?;
            }
        }
        Ok(())
    }

    fn entry_not_forbidden(&self, entry: Entry, asked: &str) -> Outcome<()> {
        let ruling = self.decider.enforced.decide(Action::List, &entry);
        if let Some(trial) = &self.decider.trial {
            let drafted = trial.decide(Action::List, &entry);
            if drafted.forbids() != ruling.forbids() || ruling.forbids() && drafted.verdict != ruling.verdict {
                self.decider
                    .recorder
                    .add_trial_difference(Decision::new(Action::List, &entry, &drafted), ruling.verdict);
            }
        }
        if !ruling.forbids() || self.is_approved(Action::List, &entry, &ruling) {
            return Ok(());
        }
        self.refuse_entry(&Refusal::Policy(Action::List, entry, ruling), asked)
    }

    /// If anything so far needed approval, the person is shown `previews`, and the approval holds only for exactly those.
    pub(crate) fn as_previewed(&self, previews: impl FnOnce() -> Outcome<Vec<Preview>>) -> Outcome<()> {
        if !self.tally.borrow().needed_approval {
            return Ok(());
        }
        if !self.approvals.set_changes(previews()?) {
            let message =
                "What this call would change is no longer what a person approved, so it needs approval again.";
            self.refuse(Verdict::Approval, || {
                Code::ApprovalRequired.because("approval_required", message)
            })?;
        }
        Ok(())
    }

    fn decide(&self, actions: &[Action], names: &[PathBuf], kind: Kind, recorded: Recorded) -> Result<(), Refusal> {
        self.decider.require_unpinned(actions, names, kind)?;
        self.decide_in_place(actions, names, kind, recorded)
    }

    /// As [`Self::decide`], for an entry that stays where it is, and so may be a root.
    fn decide_in_place(
        &self,
        actions: &[Action],
        names: &[PathBuf],
        kind: Kind,
        recorded: Recorded,
    ) -> Result<(), Refusal> {
        let is_carried = |path| self.tally.borrow().carried.contains::<PathBuf>(path);
        let as_not_secret = names
            .first()
            .is_some_and(is_carried)
            .then(|| self.decider.assuming(false));
        let decider = as_not_secret.as_ref().unwrap_or(self.decider);
        let as_inert = self.is_inert(actions, names).then(|| decider.assuming_inert());
        let decider = as_inert.as_ref().unwrap_or(decider);
        let judgements = decider.decide(actions, names, kind, |action, entry, ruling| {
            self.decider.compare_with_trial(action, entry, ruling);
            let took_a_look = ruling.by_content || entry.inert().is_some();
            if ruling.allows() && (recorded == Recorded::All || !ruling.context.undoable || took_a_look) {
                self.decider.recorder.add_decision(Decision::new(action, entry, ruling));
            }
            self.is_approved(action, entry, ruling)
        })?;
        let passed = names
            .iter()
            .filter(|name| self.decider.boundary.roots_holding(name).next().is_some())
            .flat_map(|name| actions.iter().map(|action| (name.clone(), *action)));
        let mut tally = self.tally.borrow_mut();
        tally.checked.extend(passed);
        tally.judgements.extend(judgements);
        Ok(())
    }

    /// Whether [`Self::judge_change`] found each change among `actions` inert.
    fn is_inert(&self, actions: &[Action], names: &[PathBuf]) -> bool {
        let inert = &self.tally.borrow().inert;
        let mut changes = actions.iter().filter(|action| action.is_change());
        let path = names.first().filter(|_| !inert.is_empty());
        path.is_some_and(|path| changes.all(|action| inert.contains(&(path.clone(), *action))))
    }

    /// Whether `ruling` needs an approval and has it. Either way, such a need joins the next request.
    fn is_approved(&self, action: Action, resource: impl Into<Resource>, ruling: &Ruling) -> bool {
        if ruling.verdict != Verdict::Approval {
            return false;
        }
        let resource = resource.into();
        let is_approved = match self.approvals.coverage(action, &resource, ruling) {
            Coverage::InApprovedFolder => return true,
            Coverage::Standing(standing) => {
                self.decider.recorder.add_decision(Decision {
                    standing: Some(standing.into()),
                    ..Decision::new(action, resource, ruling)
                });
                return true;
            }
            Coverage::Approved => true,
            Coverage::NotApproved => false,
        };
        let mut tally = self.tally.borrow_mut();
        tally.needed_approval = true;
        tally.hides_an_entry |= action == Action::List && !is_approved;
        let count = self.approvals.add_need(action, &resource, ruling, self.scope);
        if count.is_some_and(|count| is_approved || count <= MAX_RECORDED_NEEDS) {
            self.decider
                .recorder
                .add_decision(Decision::new(action, resource, ruling));
        }
        is_approved
    }

    fn refuse_entry(&self, refusal: &Refusal, asked: &str) -> Outcome<()> {
        self.refuse_as(refusal, asked, "")
    }

    /// For an entry whose name the agent may not learn, so the message names its folder.
    fn refuse_unnamed(&self, refusal: &Refusal, folder: &str) -> Outcome<()> {
        self.refuse_as(refusal, folder, "something in ")
    }

    fn refuse_as(&self, refusal: &Refusal, path: &str, lead_in: &str) -> Outcome<()> {
        let Refusal::Policy(action, entry, ruling) = refusal else {
            return Err(reserved_path(path));
        };
        self.refuse(ruling.verdict, || {
            self.decider
                .recorder
                .add_decision(Decision::new(*action, entry, ruling));
            ruling.refusal(*action, &format!("{lead_in}'{path}'"))
        })
    }

    /// A missing approval is kept for the end, where it stops the proof. Any other refusal fails at once.
    fn refuse(&self, verdict: Verdict, failure: impl FnOnce() -> Failure) -> Outcome<()> {
        if verdict != Verdict::Approval {
            return Err(failure());
        }
        self.tally.borrow_mut().unapproved.get_or_insert_with(failure);
        Ok(())
    }
}
