//! One step of a commit, as the journal stores it, and how it is applied or rolled back.
//!
//! A swap exchanges an entry with the one under its staging name. So a file is always wholly old or wholly new, and the
//! old one is available until the commit ends.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use super::in_place::{self, AppendState};
use super::recheck::Expected;
use super::renames::{Names, missing_as_conflict, put_back, rename, taken_as_conflict};
use super::{EntryChange, Operation};
use crate::authz::is_staging;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::Attributes;
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::opener::Opener;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Swap {
    #[serde(with = "crate::base::any_path")]
    pub path: PathBuf,
    /// The staging name, beside `path`.
    staged: String,
    state: State,
    /// The inode of the old entry, if there is one.
    #[serde(default)]
    old: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    /// The new entry is still being built, and no swap has begun.
    Staging,
    Removes,
    /// Creates or replaces. The fields identify the new entry under either name.
    Puts {
        inode: u64,
        modified: (i64, i64),
    },
    Appends {
        inode: u64,
        offset: u64,
        change: usize,
    },
    Rewrites {
        inode: u64,
    },
}

impl Swap {
    pub(super) fn new(path: &Path, staged: String) -> Self {
        Self {
            path: path.into(),
            staged,
            state: State::Staging,
            old: None,
        }
    }

    /// Maps `path`, which is this swap's path or lies below it, to the same place under the staging name.
    pub(super) fn staged_path(&self, path: &Path) -> PathBuf {
        self.path
            .with_file_name(&self.staged)
            .iter()
            .chain(path.iter().skip(self.path.iter().count()))
            .collect()
    }

    /// Where the old entry at `path` is once the swap is applied.
    pub(super) fn displaced_path(&self, path: &Path) -> PathBuf {
        if self.rewrites() {
            self.path.with_file_name(self.spare_name())
        } else {
            self.staged_path(path)
        }
    }

    pub(super) fn appends(&self) -> bool {
        matches!(self.state, State::Appends { .. })
    }

    pub(super) fn rewrites(&self) -> bool {
        matches!(self.state, State::Rewrites { .. })
    }

    pub(super) fn set_append_offset(&mut self, at: u64) {
        if let State::Appends { offset, .. } = &mut self.state {
            *offset = at;
        }
    }

    fn spare_name(&self) -> String {
        format!("{}-old", self.staged)
    }

    fn names(&self, target: &EntryHandle) -> Names {
        Names {
            target: target.clone(),
            staged: target.folder.entry_handle(&self.staged),
            spare: target.folder.entry_handle(self.spare_name()),
        }
    }

    /// Returns `None` if its folder has gone, or if a damaged journal gave it a name that is no staging name.
    pub(super) fn open(&self, opener: &mut Opener) -> io::Result<Option<Names>> {
        if !is_staging(self.staged.as_ref()) || self.staged.contains(std::path::is_separator) {
            return Ok(None);
        }
        match opener.entry_handle(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(|target| Some(self.names(&target))),
        }
    }

    /// Records the inodes that a rollback needs, and backs up a file that is to be rewritten. `new` is the present path
    /// of the new entry.
    pub(super) fn prepare(&mut self, operation: Operation, new: &Path, opener: &mut Opener) -> io::Result<()> {
        let mut metadata_of = |path: &Path| {
            opener
                .entry_handle(path)?
                .metadata()?
                .ok_or_else(|| missing_as_conflict(ErrorKind::NotFound.into(), path))
        };
        let old = (operation != Operation::Create)
            .then(|| metadata_of(&self.path))
            .transpose()?;
        let (inode, offset) = old.as_ref().map_or((0, 0), |old| (identity(old).1, old.len()));
        self.old = old.map(|_| inode);
        self.state = match operation {
            Operation::Remove => State::Removes,
            Operation::Append(change) => State::Appends { inode, offset, change },
            Operation::Rewrite => {
                in_place::back_up(&self.names(&opener.entry_handle(&self.path)?))?;
                State::Rewrites { inode }
            }
            Operation::Create | Operation::Replace => {
                let new = metadata_of(new)?;
                State::Puts {
                    inode: identity(&new).1,
                    modified: Attributes::of(&new).modified,
                }
            }
        };
        Ok(())
    }

    /// Applies any swap but an append. The old entry is checked after it has lost its name, when nobody can open it.
    pub(super) fn apply(&self, target: &EntryHandle, expected: &mut Expected) -> io::Result<()> {
        let names = self.names(target);
        match (self.state, self.old) {
            (State::Rewrites { inode }, _) => {
                expected.require_unchanged(target, &self.path)?;
                in_place::rewrite(target, inode, &names.staged)
            }
            (State::Puts { .. }, None) => names
                .staged
                .rename_no_clobber(target)
                .map_err(|error| taken_as_conflict(error, &self.path)),
            (State::Puts { .. }, Some(_)) => {
                names
                    .exchange()
                    .map_err(|error| missing_as_conflict(error, &self.path))?;
                expected.require_unchanged(&names.staged, &self.path)
            }
            _ => {
                rename(target, &names.staged).map_err(|error| missing_as_conflict(error, &self.path))?;
                expected.require_unchanged(&names.staged, &self.path)
            }
        }
    }

    /// Applies an append. If it began at another offset than planned, this returns the change's index and that offset.
    pub(super) fn append(
        &mut self,
        target: &EntryHandle,
        changes: &mut [EntryChange],
    ) -> io::Result<Option<(usize, u64)>> {
        let names = self.names(target);
        let State::Appends {
            inode,
            offset,
            change: index,
        } = &mut self.state
        else {
            return Ok(None);
        };
        let file = in_place::append(&names, *inode, offset).map_err(|error| missing_as_conflict(error, &self.path))?;
        let Some(EntryChange {
            appended: Some(appended),
            after: Some(after),
            ..
        }) = changes.get_mut(*index)
        else {
            return Ok(None);
        };
        let is_as_planned = std::mem::replace(&mut appended.offset, *offset) == *offset;
        // The file gets the time of the command's own append, so that a build in that command does not look outdated.
        if after.size > *offset && file.metadata()?.len() == after.size {
            let _ = file.into_std().set_modified(after.attributes.modified_time());
        }
        Ok((!is_as_planned).then_some((*index, *offset)))
    }

    /// Whether the swap was applied. Recovery asks this only of a commit with no other swap.
    pub(super) fn has_happened(&self, names: &Names) -> io::Result<bool> {
        Ok(match self.state {
            State::Staging | State::Rewrites { .. } => false,
            State::Removes => names
                .target
                .metadata()?
                .is_none_or(|now| Some(identity(&now).1) != self.old),
            State::Puts { inode, .. } => {
                names.recover_exchange(self.old)?;
                names.target.metadata()?.is_some_and(|now| identity(&now).1 == inode)
            }
            State::Appends { inode, offset, .. } => matches!(
                in_place::find_appended(names, inode, offset)?,
                AppendState::Last { is_whole: true } | AppendState::Followed { is_whole: true }
            ),
        })
    }

    /// Restores the old entry, and leaves at most the new one under the staging name. An entry that someone changed
    /// after `crash_time` stays in place. Returns false if appended bytes cannot be removed.
    pub(super) fn roll_back(
        &self,
        names: &Names,
        crash_time: Option<SystemTime>,
        is_moved_into: bool,
    ) -> io::Result<bool> {
        let Names { target, staged, .. } = names;
        let (holds_old, is_in_place) = match self.state {
            State::Staging => return Ok(true),
            State::Appends { inode, offset, .. } => return in_place::roll_back_append(names, inode, offset),
            State::Rewrites { inode } => return in_place::roll_back_rewrite(names, inode).map(|()| true),
            State::Removes => (staged.metadata()?.is_some(), false),
            State::Puts { inode, modified } => {
                names.recover_exchange(self.old)?;
                let is_new = |now: &Metadata| identity(now).1 == inode;
                let is_untouched =
                    |now: &Metadata| is_new(now) && (is_moved_into || Attributes::of(now).modified == modified);
                let has_nothing_newer = |time| if_it_opens(holds_newer(target, time)).map(|holds| holds == Some(false));
                let is_in_place = target.metadata()?.is_some_and(|now| is_untouched(&now))
                    && crash_time.map_or(Ok(true), has_nothing_newer)?;
                (staged.metadata()?.is_some_and(|now| !is_new(&now)), is_in_place)
            }
        };
        match (holds_old, is_in_place) {
            (true, true) => names.exchange(),
            (true, false) => put_back(staged, target, self.old),
            // The new entry may have both names, if it was being renamed by a link and an unlink.
            (false, true) => staged.remove_all().and_then(|()| target.rename_no_clobber(staged)),
            (false, false) => Ok(()),
        }
        .map(|()| true)
    }
}

/// Whether anything below `handle` was changed after `time`.
fn holds_newer(handle: &EntryHandle, time: SystemTime) -> io::Result<bool> {
    if !handle.is_folder()? {
        return Ok(false);
    }
    let (folder, _) = handle.open_folder()?;
    for entry in folder.entries()? {
        let child = folder.entry_handle(entry?.0);
        // Both times must be newer: a swap updates the ctime of a file's hard links, and a command can set any mtime.
        let is_newer = |now: Metadata| platform::change_time(&now).min(Attributes::of(&now).modified_time()) > time;
        if child.metadata()?.is_some_and(is_newer) || holds_newer(&child, time)? {
            return Ok(true);
        }
    }
    Ok(false)
}
