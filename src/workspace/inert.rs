//! Where `resource.inert` comes from: it compares a file with what a change would put in its place. On any doubt the
//! change is not inert. The commit judges it again, by the bytes that it has staged.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Access;
use super::commit::{EntryChange, Form, Staging, Version};
use super::git::Format;
use super::handle::EntryHandle;
use crate::authz::{Checks, Proof};
use crate::base::failure::{Failure, Outcome};
use crate::policy::{Action, Kind};

/// A change from or to a larger file is not inert.
pub(super) const MAX_JUDGED_BYTES: usize = 1 << 20;

/// The format of a file, if it has the same one under all of its names.
pub(super) fn format_of(names: &[PathBuf]) -> Option<Format> {
    let format = Format::of(names.first()?)?;
    names
        .iter()
        .all(|name| Format::of(name) == Some(format))
        .then_some(format)
}

/// Whether the change is to the contents of a regular file, and to nothing else.
pub(super) fn may_be_inert(change: &EntryChange) -> bool {
    let EntryChange { before, after, .. } = change;
    // Whoever can write to another name of the new file could change it unjudged.
    let is_plain = |new: &Version| {
        new.form == Form::File
            && new.hard_links == 1
            && before
                .as_ref()
                .is_none_or(|old| old.attributes.mode == new.attributes.mode)
    };
    change.kind() == Kind::File && after.as_ref().is_none_or(is_plain)
}

/// `None` unless it is a regular file that is small enough and can be read.
fn read_whole(handle: io::Result<EntryHandle>) -> Option<Vec<u8>> {
    let handle = handle.ok()?;
    // Merely opening a device can have effects.
    handle.metadata().ok()?.filter(|found| found.is_file())?;
    let mut bytes = Vec::new();
    let (file, _) = handle.open_file().ok()?;
    file.take(MAX_JUDGED_BYTES as u64 + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() <= MAX_JUDGED_BYTES).then_some(bytes)
}

impl Access<'_> {
    /// Comes before the checks of `change`, if its new contents are those of the file that `source` finds.
    pub(in crate::trusted) fn judge_change(
        &self,
        checks: &Checks,
        change: &EntryChange,
        names: &[PathBuf],
        source: impl FnOnce() -> io::Result<EntryHandle>,
    ) {
        if may_be_inert(change) {
            self.judge_contents(checks, change.action(), names, || read_whole(source()));
        }
    }

    /// The same where no new contents are at hand, so that only a deletion can be inert.
    pub(super) fn judge_if_deletion(&self, checks: &Checks, change: &EntryChange, names: &[PathBuf]) {
        self.judge_change(checks, change, names, || Err(io::ErrorKind::NotFound.into()));
    }

    /// Comes before the checks of `action` on a file. `new` gives all that the file would hold, and is not asked for a
    /// deletion.
    pub(super) fn judge_contents(
        &self,
        checks: &Checks,
        action: Action,
        names: &[PathBuf],
        new: impl FnOnce() -> Option<Vec<u8>>,
    ) {
        if let Some(path) = names.first().filter(|_| format_of(names).is_some()) {
            checks.judge_change(action, names, || self.is_inert(action, path, new) == Some(true));
        }
    }

    /// What the file whose real path is `path` holds now. It must be open to the agent, since a
    /// verdict would otherwise tell it whether it had guessed the contents.
    pub(super) fn old_contents(&self, path: &Path) -> Option<Vec<u8>> {
        let actions = [Action::List, Action::Read];
        let is_open = self.authorizer.allows(&actions, &[path.into()], Kind::File);
        is_open.then(|| read_whole(self.opener().entry_handle(path)))?
    }

    /// `None` if that cannot be told.
    fn is_inert(&self, action: Action, path: &Path, new: impl FnOnce() -> Option<Vec<u8>>) -> Option<bool> {
        let old = match action {
            Action::Create => None,
            _ => Some(self.old_contents(path)?),
        };
        let new = match action {
            Action::Delete => None,
            _ => Some(new().filter(|new| new.len() <= MAX_JUDGED_BYTES)?),
        };
        let root = &self.workspace.roots.outermost(path)?.path;
        Some(Format::of(path)?.is_inert(root, path, old.as_deref(), new.as_deref()))
    }

    /// Fails unless each change that was decided as inert is so with the bytes that are about to be put in place.
    pub(super) fn require_still_inert(&self, proof: &Proof, staging: &Staging) -> Outcome<()> {
        for change in &staging.changes {
            let action = change.action();
            let path = &change.path;
            if !proof.takes_as_inert(action, path) {
                continue;
            }
            let new = || {
                let staged = read_whole(self.opener().entry_handle(&staging.source_of(path)))?;
                match change.appended {
                    Some(_) => Some([self.old_contents(path)?, staged].concat()),
                    None => Some(staged),
                }
            };
            if self.is_inert(action, path, new) != Some(true) {
                return Err(Failure::conflict(path.display()));
            }
        }
        Ok(())
    }
}
