//! Decides the entries that a walk comes across. One that is refused is left out and counted, and fails nothing.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::authorizer::Authorizer;
use super::boundary::STAGING_PREFIX;
use super::decider::Refusal;
use super::proof::Proof;
use crate::approval::Coverage;
use crate::audit::Decision;
use crate::policy::{Action, Entry, Kind, LastObserved, Resource, Verdict};

/// Shows that an entry may be listed.
#[must_use]
#[derive(Clone, Copy)]
pub(crate) struct Listed {
    /// `read` was decided in the same step, and is allowed. If not, it is still to be decided.
    is_readable: bool,
}

/// Decides the entries of one folder in a row, which is most of what a walk costs beside the disk.
pub(crate) struct FolderChecks<'a> {
    authorizer: &'a Authorizer<'a>,
    folder_names: &'a [PathBuf],
    /// The folder under each of its names and roots, each with a buffer for its current entry. `None` if every entry
    /// needs the full decision: one could be a root or the gateway's own, or a trial policy must be asked about each.
    folders: Option<Vec<(Entry, Entry)>>,
    last: LastObserved,
}

impl Authorizer<'_> {
    pub(crate) fn in_folder<'a>(&'a self, folder_names: &'a [PathBuf]) -> FolderChecks<'a> {
        let boundary = self.decider.boundary;
        let is_ordinary = |name: &PathBuf| {
            !boundary.roots().iter().any(|root| root.parent() == Some(name))
                && !boundary.hides(name)
                && !boundary.has_own_files_in(name)
        };
        let folders = folder_names
            .iter()
            .flat_map(|name| boundary.entries(name, Kind::Directory))
            .map(|folder| (folder.clone(), folder));
        FolderChecks {
            authorizer: self,
            folder_names,
            folders: (self.decider.trial.is_none() && folder_names.iter().all(is_ordinary)).then(|| folders.collect()),
            last: LastObserved::default(),
        }
    }

    /// Authorizes reading the listed file at `path`, which has `names`.
    pub(crate) fn read_in_walk(
        &self,
        listed: Listed,
        path: &Path,
        names: impl FnOnce() -> Vec<PathBuf>,
    ) -> Option<Proof> {
        if !listed.is_readable
            && let Err(refusal) = self.decide_in_walk(Action::Read, &names(), Kind::File)
        {
            self.decider
                .recorder
                .add_skipped(|counts| counts.refused += 1, refusal.decision());
            return None;
        }
        Some(Proof::new(vec![(path.into(), Action::Read)]))
    }

    /// A walk uses the approvals that the call has, and asks for no others.
    fn decide_in_walk(&self, action: Action, names: &[PathBuf], kind: Kind) -> Result<(), Refusal> {
        self.decider.decide(&[action], names, kind, |action, entry, ruling| {
            self.decider.compare_with_trial(action, entry, ruling);
            if ruling.verdict != Verdict::Approval {
                return false;
            }
            let resource = Resource::from(entry);
            let coverage = self.approvals.coverage(action, &resource, ruling);
            if coverage == Coverage::Approved && self.approvals.add_need(action, &resource, ruling).is_some() {
                self.decider
                    .recorder
                    .add_decision(Decision::new(action, resource, ruling));
            }
            coverage != Coverage::NotApproved
        })
    }
}

impl FolderChecks<'_> {
    /// `None` if the entry is hidden from the agent.
    pub(crate) fn list(&mut self, name: &OsStr, kind: Kind) -> Option<Listed> {
        self.list_if_plainly_allowed(name, kind).or_else(|| {
            let names: Vec<PathBuf> = self.folder_names.iter().map(|folder| folder.join(name)).collect();
            let recorder = self.authorizer.decider.recorder;
            self.authorizer
                .decide_in_walk(Action::List, &names, kind)
                .map(|()| Listed { is_readable: false })
                .map_err(|refusal| recorder.add_skipped(|counts| counts.hidden += 1, refusal.decision()))
                .ok()
        })
    }

    /// The quick case: an ASCII name that the policy allows outright. `None` says nothing about the entry.
    fn list_if_plainly_allowed(&mut self, name: &OsStr, kind: Kind) -> Option<Listed> {
        let is_staging = |name: &str| {
            name.get(..STAGING_PREFIX.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(STAGING_PREFIX))
        };
        let name = name.to_str().filter(|name| name.is_ascii() && !is_staging(name))?;
        let enforced = &self.authorizer.decider.enforced;
        let mut is_readable = kind == Kind::File;
        for (folder, entry) in self.folders.as_mut()? {
            entry.become_child(folder, name, kind);
            let [list, read] = enforced.policy.observe(&enforced.cache, entry, &mut self.last);
            if list != Verdict::Allow {
                return None;
            }
            is_readable &= read == Verdict::Allow;
        }
        Some(Listed { is_readable })
    }
}
