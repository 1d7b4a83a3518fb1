//! Looks at files for the authorizer, and holds what is then opened or changed to what it saw.

use std::io;
use std::path::Path;

use cap_std::fs::Metadata;

use crate::authz::{Checks, Files, Judgement};
use crate::base::failure::{Failure, Outcome};
use crate::policy::Action;
use crate::secrets::guarded;
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::opener::Opener;
use crate::workspace::{Access, Workspace};

impl Files for Workspace {
    fn is_secret(&self, agent: &str, path: &Path, name: &Path) -> bool {
        let found = match self.find_file(path) {
            Ok(Some(found)) => found,
            Ok(None) => return false,
            Err(_) => return true,
        };
        // A hard link is a file in its own right, with the examples and the history of its own place.
        let other = (name != path).then(|| self.find_file(name).ok().flatten()).flatten();
        let linked = other.filter(|(_, metadata)| identity(metadata) == identity(&found.1));
        let (handle, metadata) = linked.unwrap_or(found);
        self.secrecy.is_secret(agent, &handle, &metadata, name)
    }
}

impl Workspace {
    /// What is at the real path `path`, if anything.
    pub(super) fn find_file(&self, path: &Path) -> io::Result<Option<(EntryHandle, Metadata)>> {
        let mut opener = Opener::within(&self.roots);
        let mut find = |path: &Path| -> io::Result<_> {
            let handle = opener.entry_handle(path)?;
            Ok(handle.metadata()?.map(|metadata| (handle, metadata)))
        };
        let error = match find(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => error,
            found => return Ok(found.ok().flatten()),
        };
        // Systems differ in the error that they give for a file or a link where a folder should be.
        let is_no_folder = |above| matches!(find(above), Ok(Some((_, metadata))) if !metadata.is_dir());
        if path.ancestors().skip(1).any(is_no_folder) {
            return Ok(None);
        }
        Err(error)
    }

    /// Whether `bytes` would be secret if a person saved them at `path`, beside the examples that are there.
    pub(crate) fn is_secret_content(&self, path: &Path, bytes: &[u8]) -> bool {
        match Opener::within(&self.roots).entry_handle(path) {
            Ok(handle) => self.secrecy.is_secret_content_in(&handle.folder, path, bytes),
            Err(_) => self.secrecy.is_secret_content(path, bytes),
        }
    }
}

impl Access<'_> {
    /// `resource.secret` for the entry at `handle`, which need not lie in a root.
    pub(in crate::trusted) fn is_secret_at(&self, handle: &EntryHandle) -> bool {
        let judge = |metadata| self.is_secret_as(handle, &metadata, &handle.path);
        handle.metadata().map_or(true, |found| found.is_some_and(judge))
    }

    /// `resource.secret` for the file that the link at `link` leads to, under the link's name.
    pub(in crate::trusted) fn is_secret_behind(&self, link: &Path) -> bool {
        let (target, _) = crate::workspace::trace(link);
        match self.workspace.roots.outermost(&target) {
            Some(_) => self.workspace.is_secret(self.authorizer.agent(), &target, link),
            None => guarded::has_guarded_name(link),
        }
    }

    fn is_secret_as(&self, handle: &EntryHandle, metadata: &Metadata, name: &Path) -> bool {
        let secrecy = &self.workspace.secrecy;
        secrecy.is_secret(self.authorizer.agent(), handle, metadata, name)
    }

    /// Fails unless the file that was opened at `handle`, and has `opened` as its metadata, is judged as it was for the
    /// proof. The authorizer went by a path, and another call may have swapped a folder on it.
    pub(in crate::trusted) fn require_as_judged(
        &self,
        judgements: &[Judgement],
        handle: &EntryHandle,
        opened: &Metadata,
    ) -> io::Result<()> {
        let holds = |judgement: &Judgement| self.is_secret_as(handle, opened, &judgement.name) == judgement.is_secret;
        if judgements.iter().all(holds) {
            return Ok(());
        }
        Err(Failure::conflict(handle.path.display()).into())
    }

    /// The same for the files that a commit is about to change or move, whose folders its claim keeps in place.
    pub(in crate::trusted::workspace) fn require_still_as_judged(&self, judgements: &[Judgement]) -> Outcome<()> {
        for Judgement { path, name, is_secret } in judgements {
            self.control.check()?;
            if self.workspace.is_secret(self.authorizer.agent(), path, name) != *is_secret {
                return Err(Failure::conflict(path.display()));
            }
        }
        Ok(())
    }

    /// For a file that moves with its folder. If it is closed at `source` and would be at `target`, the move shows nothing of
    /// it, so it is decided as not secret from here on. Returns whether that is so.
    pub(in crate::trusted::workspace) fn carry_if_closed(&self, checks: &Checks, source: &Path, target: &Path) -> bool {
        if !self.authorizer.depends_on_content(Action::Read, source) {
            return false;
        }
        let Ok(Some((handle, metadata))) = self.workspace.find_file(source) else {
            return false;
        };
        let stays_closed = self.is_secret_as(&handle, &metadata, source)
            && self.is_secret_as(&handle, &metadata, target)
            && self.authorizer.keeps_secret_closed(source, target);
        if stays_closed {
            checks.carry(source);
        }
        stays_closed
    }
}
