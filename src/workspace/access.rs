//! The open roots that all calls share, and one call's way into them.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::claims::Claims;
use super::commit::Journal;
use super::git::Repositories;
use super::masked_paths::MaskedPaths;
use super::opener::Opener;
use super::roots::Roots;
use super::secrecy::{LinkCache, Secrecy};
use crate::audit::CallRecorder;
use crate::authz::{self, Authorizer, Boundary};
use crate::base::control::CallControl;
use crate::base::failure::Error;
use crate::base::limits::Limits;

pub(in crate::trusted) struct Workspace {
    pub roots: Arc<Roots>,
    pub boundary: Arc<Boundary>,
    pub masked_paths: MaskedPaths,
    pub secrecy: Arc<Secrecy>,
    pub(super) hard_links: LinkCache,
    pub(super) repositories: Repositories,
    pub(super) claims: Claims,
    pub(super) journal: Journal,
    /// `None` in a workspace that changes nothing.
    state: Option<PathBuf>,
}

/// What a tool gets. Each of its methods resolves a path, has the authorizer check it, and only then makes a permit or
/// a change. It decides nothing itself.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub(in crate::trusted) workspace: &'a Workspace,
    pub(in crate::trusted) authorizer: &'a Authorizer<'a>,
    pub(super) recorder: &'a CallRecorder<'a>,
    pub control: &'a CallControl,
    pub limits: &'a Limits,
}

impl<'a> Access<'a> {
    /// Canonical, in the operator's order, each once.
    pub(crate) fn root_paths(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        self.workspace
            .roots()
            .filter(|root| seen.insert(*root))
            .map(Into::into)
            .collect()
    }

    pub(crate) fn outermost_served_roots(&self) -> impl Iterator<Item = &'a Path> {
        let served = self.workspace.roots.all_outermost().filter(|root| root.is_served());
        served.map(|root| root.path.as_path())
    }

    /// With the git folders that only commands reach.
    pub(in crate::trusted) fn outermost_roots(&self) -> impl Iterator<Item = &'a Path> {
        self.workspace.outermost_roots()
    }

    pub(in crate::trusted) fn opener(&self) -> Opener {
        Opener::within(&self.workspace.roots)
    }
}

impl Workspace {
    /// `own` names the gateway's files and folders, which no agent may reach.
    pub(crate) fn open(roots: &[PathBuf], own: &[PathBuf]) -> Result<Self, Error> {
        Self::new(Roots::open(roots)?, own)
    }

    pub(crate) fn new(roots: Roots, own: &[PathBuf]) -> Result<Self, Error> {
        let spellings: Vec<_> = roots.iter().map(|root| (&*root.path, &*root.given)).collect();
        Ok(Self {
            boundary: Arc::new(Boundary::new(&spellings, own)?),
            roots: Arc::new(roots),
            masked_paths: MaskedPaths::default(),
            secrecy: Arc::default(),
            hard_links: LinkCache::default(),
            repositories: Repositories::default(),
            claims: Claims::default(),
            journal: Journal::default(),
            state: None,
        })
    }

    /// Until this is done, nothing in the roots can be changed.
    pub(crate) fn open_journal(&mut self, state: &Path) -> Result<(), Error> {
        self.journal = Journal::open(state)?;
        self.state = Some(state.into());
        Ok(())
    }

    pub(super) fn state_folder(&self) -> io::Result<&Path> {
        self.state
            .as_deref()
            .ok_or_else(|| io::Error::other("there is no state folder"))
    }

    /// Without the git folders that only commands reach.
    pub(crate) fn roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.served().map(|root| root.path.as_path())
    }

    pub(crate) fn outermost_roots(&self) -> impl Iterator<Item = &Path> {
        self.roots.all_outermost().map(|root| root.path.as_path())
    }

    /// The process's working folder, if it lies in a root.
    pub(crate) fn current_folder(&self) -> Option<PathBuf> {
        std::env::current_dir()
            .ok()
            .filter(|folder| self.roots().any(|root| folder.starts_with(root)))
    }

    /// Whether no agent can change what `path` leads to, because that is outside the roots or reserved in one.
    pub(crate) fn guards(&self, path: &Path) -> bool {
        let Ok((real, links)) = std::path::absolute(path).map(|path| trace(&path)) else {
            return false;
        };
        let is_safe = |path: &Path| self.roots.outermost(path).is_none() || self.boundary.hides(path);
        is_safe(&real) && links.iter().all(|link| is_safe(link) || self.boundary.pins(link))
    }

    pub(crate) fn access<'a>(
        &'a self,
        authorizer: &'a Authorizer<'a>,
        control: &'a CallControl,
        limits: &'a Limits,
    ) -> Access<'a> {
        Access {
            workspace: self,
            authorizer,
            recorder: authorizer.recorder(),
            control,
            limits,
        }
    }
}

/// Where `path` leads, and each link on the way.
pub(in crate::trusted) fn trace(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let mut links = Vec::new();
    (authz::trace(path, &mut links), links)
}
