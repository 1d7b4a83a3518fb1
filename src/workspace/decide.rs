//! Puts paths to the policy: under each of their names, and under each root that holds them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::resolve::Located;
use super::{Access, reserved};
use crate::audit::Decision;
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::{Action, Entry, Kind, Resource, Ruling, Verdict};

/// Stands for whatever name an agent may come up with.
pub(super) const ANY_NAME: &str = "any-name";

pub(super) enum Refused {
    Reserved,
    Policy(Action, Entry, Arc<Ruling>),
}

impl Refused {
    pub(super) fn wants_approval(&self) -> bool {
        matches!(self, Self::Policy(_, _, ruling) if ruling.verdict == Verdict::Approval)
    }

    pub(super) fn decision(&self) -> Option<Decision> {
        match self {
            Self::Reserved => None,
            Self::Policy(action, entry, ruling) => Some(Decision::new(*action, entry, ruling)),
        }
    }
}

impl Access<'_> {
    pub(crate) fn require_tool(&self, name: &str) -> Outcome<()> {
        let subject = || format!("the tool '{name}'");
        self.together(|access| access.require_other(Action::Call, Resource::Tool { name: name.into() }, subject))
    }

    /// Decides on a tool or a command, and puts that on record.
    pub(super) fn require_other(
        &self,
        action: Action,
        resource: Resource,
        subject: impl Fn() -> String,
    ) -> Outcome<()> {
        let ruling = self.policy.decide(self.cache, action, &resource);
        if let Some((draft, cache)) = self.trial {
            let drafted = draft.decide(cache, action, &resource);
            self.compare(action, resource.clone(), &ruling, &drafted);
        }
        let passes = ruling.allows() || self.is_approved(action, resource.clone(), &ruling);
        self.recorder.decided(Decision::new(action, resource, &ruling));
        if passes {
            Ok(())
        } else {
            self.fail(ruling.verdict == Verdict::Approval, || {
                ruling.refusal(action, &subject())
            })
        }
    }

    fn compare(&self, action: Action, resource: impl Into<Resource>, enforced: &Ruling, drafted: &Ruling) {
        if drafted.verdict != enforced.verdict {
            self.recorder
                .differs(Decision::new(action, resource, drafted), enforced.verdict);
        }
    }

    /// Every action must be allowed or approved. `allowed` hears of each decision that is allowed.
    pub(super) fn weigh(
        &self,
        actions: &[Action],
        names: &[PathBuf],
        kind: Kind,
        allowed: impl FnMut(Action, &Entry, &Ruling),
    ) -> Result<(), Refused> {
        let displaces = actions.iter().any(|action| match action {
            Action::Write | Action::Delete => true,
            Action::Create => kind != Kind::Directory,
            _ => false,
        });
        if displaces && names.iter().any(|name| self.workspace.reserved.pins(name)) {
            return Err(Refused::Reserved);
        }
        self.weigh_in_place(actions, names, kind, allowed)
    }

    /// As [`Self::weigh`], for an entry that stays where it is, and so may be a root.
    pub(super) fn weigh_in_place(
        &self,
        actions: &[Action],
        names: &[PathBuf],
        kind: Kind,
        mut allowed: impl FnMut(Action, &Entry, &Ruling),
    ) -> Result<(), Refused> {
        // A flat refusal outranks one that approval would lift.
        let mut unapproved = None;
        for name in names {
            if self.workspace.reserved.hides(name) {
                return Err(Refused::Reserved);
            }
            for root in self.workspace.roots.holding(name) {
                let entry = Entry::new(&root.path, name, kind);
                let decide = self.policy.decide_entry(self.cache, &entry);
                let draft = self.trial.map(|(draft, cache)| draft.decide_entry(cache, &entry));
                for &action in actions {
                    let ruling = decide(action);
                    draft
                        .iter()
                        .for_each(|draft| self.compare(action, &entry, &ruling, &draft(action)));
                    match ruling.verdict {
                        Verdict::Allow => allowed(action, &entry, &ruling),
                        Verdict::Approval if self.is_approved(action, &entry, &ruling) => {}
                        Verdict::Approval => {
                            unapproved.get_or_insert_with(|| Refused::Policy(action, entry.clone(), ruling));
                        }
                        Verdict::Deny => return Err(Refused::Policy(action, entry.clone(), ruling)),
                    }
                }
            }
        }
        unapproved.map_or(Ok(()), Err)
    }

    /// For questions that are no part of what the call asks: no approval counts, and no draft is tried.
    pub(super) fn aside(&self) -> Self {
        Self {
            consent: None,
            deferred: None,
            trial: None,
            ..*self
        }
    }

    pub(super) fn allows(&self, actions: &[Action], names: &[PathBuf], kind: Kind) -> bool {
        self.aside().weigh(actions, names, kind, |_, _, _| {}).is_ok()
    }

    /// Decides, and puts each decision on record.
    pub(super) fn require(&self, actions: &[Action], names: &[PathBuf], kind: Kind, asked: &str) -> Outcome<()> {
        let record = |action, entry: &Entry, ruling: &_| self.recorder.decided(Decision::new(action, entry, ruling));
        let weighed = self.weigh(actions, names, kind, record);
        weighed.or_else(|refused| self.fail(refused.wants_approval(), || self.refuse(&refused, asked)))
    }

    /// For one of many changes. An allowing decision goes on record only if the list of changes does not imply it.
    pub(super) fn require_change(&self, actions: &[Action], path: &Path, kind: Kind) -> Outcome<()> {
        let names = [path.to_owned()];
        let record = |action, entry: &Entry, ruling: &Ruling| {
            if !ruling.undoable {
                self.recorder.decided(Decision::new(action, entry, ruling));
            }
        };
        // A folder that is written to stays where it is.
        let weighed = match (actions, kind) {
            ([_, Action::Write], Kind::Directory) => self.weigh_in_place(actions, &names, kind, record),
            _ => self.weigh(actions, &names, kind, record),
        };
        let Err(refused) = weighed else { return Ok(()) };
        self.fail(refused.wants_approval(), || match &refused {
            // A command may not know this name, if it only removed the folder around it.
            Refused::Policy(Action::List, ..) | Refused::Reserved if actions.contains(&Action::Delete) => {
                self.refuse_unnamed(&refused, &path.parent().unwrap_or(path).to_string_lossy())
            }
            _ => self.refuse(&refused, &path.to_string_lossy()),
        })
    }

    /// Requires `actions` on an entry, and on each link that stood for it.
    pub(super) fn require_on(&self, actions: &[Action], entry: &Located, kind: Kind) -> Outcome<()> {
        self.require(actions, &entry.names, kind, entry.asked)?;
        self.require(actions, &entry.links, Kind::Symlink, entry.asked)
    }

    /// A folder that a `forbid` hides takes all below it along. One that merely lacks a `permit`
    /// can be passed through, so that a rule for `/teams/a/*` needs no second one for `/teams/`.
    pub(super) fn require_passage(&self, path: &Path, asked: &str) -> Outcome<()> {
        for root in self.workspace.roots.holding(path) {
            for folder in Entry::folders_between(&root.path, path) {
                self.unforbidden(folder, asked)?;
            }
        }
        Ok(())
    }

    /// Whether a path may lead through `folder`, by the rule of [`Self::require_passage`].
    pub(super) fn is_passable(&self, folder: &Path) -> bool {
        let mut roots = self.workspace.roots.holding(folder).filter(|root| root.path != folder);
        !self.workspace.reserved.hides(folder)
            && !roots.any(|root| self.is_forbidden(&Entry::new(&root.path, folder, Kind::Directory)))
    }

    fn is_forbidden(&self, entry: &Entry) -> bool {
        self.policy.decide_entry(self.cache, entry)(Action::List).forbids()
    }

    pub(super) fn require_unforbidden(&self, names: &[PathBuf], kind: Kind, asked: &str) -> Outcome<()> {
        for name in names {
            for root in self.workspace.roots.holding(name) {
                self.unforbidden(Entry::new(&root.path, name, kind), asked)?;
            }
        }
        Ok(())
    }

    fn unforbidden(&self, entry: Entry, asked: &str) -> Outcome<()> {
        let ruling = self.policy.decide_entry(self.cache, &entry)(Action::List);
        if let Some((draft, cache)) = self.trial {
            let drafted = draft.decide_entry(cache, &entry)(Action::List);
            if drafted.forbids() != ruling.forbids() || ruling.forbids() && drafted.verdict != ruling.verdict {
                self.recorder
                    .differs(Decision::new(Action::List, &entry, &drafted), ruling.verdict);
            }
        }
        if !ruling.forbids() || self.is_approved(Action::List, &entry, &ruling) {
            return Ok(());
        }
        let refused = Refused::Policy(Action::List, entry, ruling);
        self.fail(refused.wants_approval(), || self.refuse(&refused, asked))
    }

    /// Before saying that nothing is there: a hidden file or folder of that name would get a
    /// refusal, so its absence must get the same.
    pub(super) fn require_absence_known(&self, entry: &Located) -> Outcome<()> {
        self.require_unforbidden(&entry.names, Kind::File, entry.asked)?;
        self.require_unforbidden(&entry.names, Kind::Directory, entry.asked)
    }

    /// Before making a `kind` at `path`: success would show that no hidden entry of the other kind
    /// is there. A rule that hides that kind under any name is let be, or nothing could be made.
    pub(super) fn require_name_unhidden(&self, path: &Path, kind: Kind, asked: &str) -> Outcome<()> {
        let other = if kind == Kind::Directory {
            Kind::File
        } else {
            Kind::Directory
        };
        let is_forbidden = |root: &Path, path: &Path| self.is_forbidden(&Entry::new(root, path, other));
        for root in self.workspace.roots.holding(path) {
            if is_forbidden(&root.path, path) && !is_forbidden(&root.path, &path.with_file_name(ANY_NAME)) {
                self.unforbidden(Entry::new(&root.path, path, other), asked)?;
            }
        }
        Ok(())
    }

    /// The entry's kind, if it exists and is one of `wanted`.
    pub(super) fn require_kind(&self, entry: &Located, wanted: &[Kind]) -> Outcome<Kind> {
        let Some(kind) = entry.kind() else {
            self.require_absence_known(entry)?;
            return Err(Failure::not_found(entry.asked));
        };
        let (reason, what) = match kind {
            _ if wanted.contains(&kind) => return Ok(kind),
            Kind::Directory => ("is_a_directory", "a folder, not a file. Use a tool for folders"),
            Kind::File => ("not_a_directory", "a file, not a folder. Use a tool for files"),
            Kind::Symlink => ("not_a_directory", "a link, not a folder. Use a tool for files"),
        };
        Err(Code::Validation.because(reason, format!("'{}' is {what}.", entry.asked)))
    }

    /// Refuses an entry whose name the agent may not learn.
    pub(super) fn refuse_unnamed(&self, refused: &Refused, folder: &str) -> Failure {
        let Refused::Policy(action, entry, ruling) = refused else {
            return self.refuse(refused, folder);
        };
        self.recorder.decided(Decision::new(*action, entry, ruling));
        ruling.refusal(*action, &format!("something in '{folder}'"))
    }

    pub(super) fn refuse(&self, refused: &Refused, asked: &str) -> Failure {
        match refused {
            Refused::Reserved => reserved::refusal(asked),
            Refused::Policy(action, entry, ruling) => {
                self.recorder.decided(Decision::new(*action, entry, ruling));
                ruling.refusal(*action, &format!("'{asked}'"))
            }
        }
    }
}

/// The names of an entry in a folder that has `names`.
pub(super) fn names_of_child(names: &[PathBuf], child: impl AsRef<Path>) -> Vec<PathBuf> {
    names.iter().map(|name| name.join(&child)).collect()
}
