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
    /// Whether `path` lies among its own objects or large files, and not those of a submodule.
    fn stores(&self, path: &Path) -> bool {
        let within = path.strip_prefix(&self.git_dir);
        within.is_ok_and(|within| self.excess.is_some() || within.starts_with("objects") || within.starts_with("lfs"))
    }

    /// Whether the change deletes, and does not merely move, what git left when it was interrupted.
    pub(super) fn deletes_garbage(&self, change: &EntryChange) -> bool {
        let within = change.path.strip_prefix(self.git_dir.join("objects"));
        change.after.is_none()
            && change.moved_to.is_none()
            && within.is_ok_and(|within| within.iter().any(is_temporary))
    }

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
            for change in changes.iter().filter(|change| holdings.stores(&change.path)) {
                let path = &change.path;
                let is_held = self.withholds(path) || holdings.describes_withheld_pack(path);
                if is_held && (change.after.is_some() || !(goes || holdings.deletes_garbage(change))) {
                    return Err(touches_view(path));
                }
            }
        }
        Ok(())
    }
}
