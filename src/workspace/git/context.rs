//! The part of a call that working out what is closed needs: handles to read through, and the policy to ask.

use std::io;
use std::path::Path;

use crate::authz::{Authorizer, Boundary};
use crate::base::control::CallControl;
use crate::base::limits::Limits;
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::opener::Opener;
use crate::workspace::roots::Roots;

pub(super) trait ContentJudge {
    /// Whether `bytes` would be secret if a person saved them at `path`.
    fn is_secret(&self, path: &Path, bytes: &[u8]) -> bool;
    /// Whether `agent` itself lately wrote the content with this digest to `path`.
    fn is_own(&self, agent: &str, path: &Path, sha256: &str) -> bool;
}

pub(super) struct Context<'a> {
    pub roots: &'a Roots,
    pub boundary: &'a Boundary,
    /// `None` in a workspace that stores nothing.
    pub state: Option<&'a Path>,
    pub contents: &'a dyn ContentJudge,
    pub authorizer: &'a Authorizer<'a>,
    pub control: &'a CallControl,
    pub limits: &'a Limits,
}

impl Context<'_> {
    pub(super) fn opener(&self) -> Opener {
        Opener::within(self.roots)
    }

    /// Opens a folder, unless it is the gateway's own.
    pub(super) fn enter(&self, handle: &EntryHandle) -> io::Result<Folder> {
        let (folder, metadata) = handle.open_folder()?;
        if self.boundary.hides_folder(&metadata) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Ok(folder)
    }
}
