//! The roots, and the only owner of handles into them.
//!
//! An executor gets an [`Access`] and asks it for permits. A permit can be made only here, after
//! the policy allowed it, and offers only what was allowed.

mod attributes;
mod command;
mod commit;
mod consent;
mod decide;
mod git_index;
mod handle;
mod ignores;
mod locks;
mod names;
mod opener;
pub(crate) mod preview;
mod read;
mod reserved;
mod resolve;
mod roots;
mod siblings;
mod transfer;
mod tree;
mod undo;
mod walk;
mod write;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use attributes::Attributes;
pub(crate) use command::{CommandPermit, Ended, Mask, MaskKind, Outside, Thoroughness, View};
pub(crate) use commit::{DiskFeatures, probe_disk};
pub(crate) use consent::{Asked, Consent, Desk, MAX_ASKED, Need, Preview, Standing};
pub(crate) use git_index::tracked_paths;
pub(crate) use handle::remove_tree;
pub(crate) use read::{EntryInfo, ReadPermit};
pub(crate) use roots::normalise;
pub(crate) use transfer::{Subject, Transfer};
pub(crate) use undo::{KeptCall, Reason, Restoration, Store as UndoStore, Undo};
pub(crate) use walk::{Found, Selection, WalkPermit};
pub(crate) use write::WritePermit;

use crate::audit::CallRecorder;
use crate::base::control::CallControl;
use crate::base::failure::Error;
use crate::base::limits::Limits;
use crate::policy::{DecisionCache, Policy};

pub(crate) struct Workspace {
    roots: roots::Roots,
    reserved: reserved::Reserved,
    locks: locks::Locks,
    journal: commit::Journal,
    /// `None` in a workspace that changes nothing.
    state: Option<PathBuf>,
    listings: command::Listings,
    marked_indexes: command::MarkedIndexes,
    exposure: command::exposure::Exposure,
}

/// One call's way into the workspace.
pub(crate) struct Access<'a> {
    workspace: &'a Workspace,
    policy: &'a Policy,
    cache: &'a DecisionCache,
    recorder: &'a CallRecorder<'a>,
    pub control: &'a CallControl,
    pub limits: &'a Limits,
    consent: Option<&'a Consent<'a>>,
    deferred: Option<Arc<Mutex<consent::Deferred>>>,
    /// A draft that is asked alongside the policy, only to record where it differs.
    trial: Option<(&'a Policy, &'a DecisionCache)>,
}

impl<'a> Access<'a> {
    pub(crate) fn with(self, consent: &'a Consent<'a>, trial: Option<(&'a Policy, &'a DecisionCache)>) -> Self {
        Self {
            consent: Some(consent),
            trial,
            ..self
        }
    }

    /// Canonical, in the operator's order, each once.
    pub(crate) fn root_paths(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        self.workspace
            .roots()
            .filter(|root| seen.insert(*root))
            .map(Into::into)
            .collect()
    }

    pub(crate) fn outermost_roots(&self) -> impl Iterator<Item = &'a Path> {
        self.workspace.outermost_roots()
    }
}

impl Workspace {
    /// `own` names the gateway's files and folders, which no agent may reach.
    pub(crate) fn open(roots: &[PathBuf], own: &[PathBuf]) -> Result<Self, Error> {
        let roots = roots::Roots::open(roots)?;
        let reserved = reserved::Reserved::new(own, &roots)?;
        let (locks, journal, listings, marked_indexes, exposure) = Default::default();
        Ok(Self {
            roots,
            reserved,
            locks,
            journal,
            state: None,
            listings,
            marked_indexes,
            exposure,
        })
    }

    /// Until this is done, nothing in the roots can be changed.
    pub(crate) fn open_journal(&mut self, state: &Path) -> Result<(), Error> {
        self.journal = commit::Journal::open(state)?;
        self.state = Some(state.into());
        Ok(())
    }

    fn state_folder(&self) -> std::io::Result<&Path> {
        self.state
            .as_deref()
            .ok_or_else(|| std::io::Error::other("there is no state folder"))
    }

    pub(crate) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().map(|root| root.path.as_path())
    }

    pub(crate) fn outermost_roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.tops().map(|root| root.path.as_path())
    }

    /// The process's own, if it lies in a root.
    pub(crate) fn current_folder(&self) -> Option<PathBuf> {
        std::env::current_dir()
            .ok()
            .filter(|folder| self.roots.outermost(folder).is_some())
    }

    /// Whether no agent can change what `path` leads to, be it out of the roots or reserved in one.
    pub(crate) fn guards(&self, path: &Path) -> bool {
        let Ok((real, links)) = std::path::absolute(path).map(|path| trace(&path)) else {
            return false;
        };
        let reserved = &self.reserved;
        let is_safe = |path: &Path| self.roots.outermost(path).is_none() || reserved.hides(path);
        is_safe(&real) && links.iter().all(|link| is_safe(link) || reserved.pins(link))
    }

    pub(crate) fn access<'a>(
        &'a self,
        (policy, cache): (&'a Policy, &'a DecisionCache),
        recorder: &'a CallRecorder<'a>,
        control: &'a CallControl,
        limits: &'a Limits,
    ) -> Access<'a> {
        Access {
            workspace: self,
            policy,
            cache,
            recorder,
            control,
            limits,
            consent: None,
            deferred: None,
            trial: None,
        }
    }
}

/// Where `path` leads, and each link on the way.
pub(crate) fn trace(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let mut links = Vec::new();
    (reserved::trace(path, &mut links), links)
}
