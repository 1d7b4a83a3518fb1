//! Decides the entries that a walk comes across. One that is refused is left out and counted, and fails nothing.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::authorizer::Authorizer;
use super::boundary::STAGING_PREFIX;
use super::contents::Judgement;
use super::decider::Refusal;
use super::proof::not_authorized;
use crate::approval::Coverage;
use crate::audit::Decision;
use crate::base::failure::Outcome;
use crate::policy::{Action, Entry, Kind, LastObserved, Resource, Verdict};

/// An entry that the agent may list.
#[must_use]
#[derive(Clone)]
pub(crate) struct Listed {
    folder_names: Arc<[PathBuf]>,
    name: OsString,
    /// `read` was decided in the same step, and is allowed. If not, it is still to be decided.
    is_readable: bool,
}

impl Listed {
    pub(crate) fn name(&self) -> &OsStr {
        &self.name
    }

    /// Its path under each name of its folder.
    pub(crate) fn names(&self) -> Vec<PathBuf> {
        self.folder_names.iter().map(|folder| folder.join(&self.name)).collect()
    }
}

/// The proof that one listed file may be read. Unlike a [`Proof`](super::Proof) it copies no path, since a search
/// makes one for each file.
#[must_use]
pub(crate) struct WalkProof<'a> {
    listed: &'a Listed,
    judgements: Vec<Judgement>,
}

impl WalkProof<'_> {
    /// The file's name, if `folder` is the one that it was listed in.
    pub(crate) fn name_in(&self, folder: &Path) -> Outcome<&OsStr> {
        if self.listed.folder_names.iter().any(|name| name == folder) {
            Ok(&self.listed.name)
        } else {
            Err(not_authorized())
        }
    }

    /// The looks at the file that the proof rests on.
    pub(crate) fn judgements(&self) -> &[Judgement] {
        &self.judgements
    }
}

/// Decides the entries of one folder in a row, which is most of what a walk costs beside the disk.
pub(crate) struct FolderChecks<'a> {
    authorizer: &'a Authorizer<'a>,
    folder_names: Arc<[PathBuf]>,
    /// The folder under each of its names and roots, each with a buffer for its current entry. `None` if every entry
    /// needs the full decision: one could be a root or the gateway's own, or a trial policy must be asked about each.
    folders: Option<Vec<(Entry, Entry)>>,
    last: LastObserved,
}

impl Authorizer<'_> {
    pub(crate) fn in_folder(&self, folder_names: &[PathBuf]) -> FolderChecks<'_> {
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
            folder_names: folder_names.into(),
            folders: (self.decider.trial.is_none() && folder_names.iter().all(is_ordinary)).then(|| folders.collect()),
            last: LastObserved::default(),
        }
    }

    /// `None` if the agent may not read the file.
    pub(crate) fn read_in_walk<'l>(&self, listed: &'l Listed) -> Option<WalkProof<'l>> {
        let judgements = if listed.is_readable {
            Vec::new()
        } else {
            let decided = self.decide_in_walk(Action::Read, &listed.names(), Kind::File);
            decided.map_err(|refusal| self.skip_refused(&refusal)).ok()?
        };
        Some(WalkProof { listed, judgements })
    }

    /// Records that a walk left out a file which the agent may list but not read.
    pub(crate) fn skip_refused(&self, refusal: &Refusal) {
        self.decider
            .recorder
            .add_skipped(|counts| counts.refused += 1, refusal.decision());
    }

    /// A walk uses the approvals that the call has, and asks for no others.
    fn decide_in_walk(&self, action: Action, names: &[PathBuf], kind: Kind) -> Result<Vec<Judgement>, Refusal> {
        self.decider.decide(&[action], names, kind, |action, entry, ruling| {
            self.decider.compare_with_trial(action, entry, ruling);
            if ruling.verdict != Verdict::Approval {
                return false;
            }
            let resource = Resource::from(entry);
            let coverage = self.approvals.coverage(action, &resource, ruling);
            if coverage == Coverage::Approved && self.approvals.add_need(action, &resource, ruling, None).is_some() {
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
    pub(crate) fn list(&mut self, name: OsString, kind: Kind) -> Option<Listed> {
        let plainly_readable = self.decide_quickly(&name, kind);
        let listed = Listed {
            folder_names: Arc::clone(&self.folder_names),
            name,
            is_readable: plainly_readable == Some(true),
        };
        if plainly_readable.is_none()
            && let Err(refusal) = self.authorizer.decide_in_walk(Action::List, &listed.names(), kind)
        {
            self.authorizer
                .decider
                .recorder
                .add_skipped(|counts| counts.hidden += 1, refusal.decision());
            return None;
        }
        Some(listed)
    }

    /// For an ASCII name that the policy outright allows listing: whether it allows reading too. `None` says nothing
    /// about the entry.
    fn decide_quickly(&mut self, name: &OsStr, kind: Kind) -> Option<bool> {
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
            if list != Some(Verdict::Allow) {
                return None;
            }
            is_readable &= read == Some(Verdict::Allow);
        }
        Some(is_readable)
    }
}
