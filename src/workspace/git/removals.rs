//! Keeps a change from removing or altering the files that hold closed blobs, unless their whole repository goes.
//!
//! A command sees other files under those names, and would destroy objects that it never had. And a forged index could
//! pass off a closed blob in a pack as another.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::closed::{ClosedHistory, Holdings, touches_view};
use super::object_folder::is_temporary;
use crate::base::failure::Outcome;
use crate::workspace::commit::EntryChange;

/// The paths that `changes` delete or move away.
pub(super) fn removed_paths(changes: &[EntryChange]) -> HashSet<&Path> {
    let removals = changes.iter().filter(|change| change.after.is_none());
    removals.map(|change| change.path.as_path()).collect()
}

impl Holdings {
    /// Whether `path` is an index, a bitmap or another file that describes a pack that a command sees otherwise.
    fn describes_withheld_pack(&self, path: &Path) -> bool {
        let Ok(within) = path.strip_prefix(self.git_dir.join("objects/pack")) else {
            return false;
        };
        let hidden = self
            .hidden
            .iter()
            .filter(|path| path.extension() == Some(OsStr::new("pack")));
        let mut packs = self.packs.iter().map(|pack| &pack.path).chain(hidden);
        let covers_all = within.as_os_str().as_encoded_bytes().starts_with(b"multi-pack-index");
        packs.any(|pack| covers_all || pack.file_stem() == within.file_stem())
    }
}

impl ClosedHistory {
    /// `replaced` are the git folders that a command removed and made anew.
    pub(super) fn require_kept(&self, changes: &[EntryChange], replaced: &[PathBuf]) -> Outcome<()> {
        let removed = removed_paths(changes);
        for holdings in &self.repositories {
            let git_dir = &holdings.git_dir;
            let goes = removed.contains(git_dir.as_path()) || replaced.contains(git_dir);
            for EntryChange { path, after, .. } in changes.iter().filter(|change| change.path.starts_with(git_dir)) {
                let may_go = goes || path.iter().any(is_temporary) || self.lies_in_removed(path, git_dir, &removed);
                let is_held = self.withholds(path) || holdings.describes_withheld_pack(path);
                if is_held && (after.is_some() || !may_go) {
                    return Err(touches_view(path));
                }
            }
        }
        Ok(())
    }

    /// Whether `path` belongs to a submodule's repository in `git_dir`, and that one goes.
    fn lies_in_removed(&self, path: &Path, git_dir: &Path, removed: &HashSet<&Path>) -> bool {
        let inner = self.repositories.iter().map(|holdings| holdings.git_dir.as_path());
        inner
            .filter(|inner| inner.starts_with(git_dir) && path.starts_with(inner))
            .any(|inner| removed.contains(inner))
    }
}
