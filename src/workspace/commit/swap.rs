//! One step of a commit, as the journal holds it, and how it is applied or taken back.
//!
//! A swap trades an entry with its staging name, so a file is always wholly old or wholly new, and the old one is at
//! hand until the end.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use super::checks::{Seen, vanished};
use super::in_place::{self, Tail};
use super::renames::{Names, put_back, rename};
use super::{EntryChange, Operation};
use crate::authz::is_staging;
use crate::base::failure::{Failure, if_it_opens};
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
    /// The inode of the entry that goes.
    #[serde(default)]
    old: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    /// Being built. No swap has begun.
    Staging,
    Removes,
    /// The new entry, by which to tell it from the old under either name.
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

    /// Where `path`, which is this swap's or lies in it, is while it has the staging name.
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

    pub(super) fn appended_at(&mut self, at: u64) {
        if let State::Appends { offset, .. } = &mut self.state {
            *offset = at;
        }
    }

    fn spare_name(&self) -> String {
        format!("{}-old", self.staged)
    }

    fn names(&self, target: &EntryHandle) -> Names {
        let [staged, spare] = [self.staged.clone(), self.spare_name()].map(|name| target.folder.entry_handle(name));
        Names {
            target: target.clone(),
            staged,
            spare,
        }
    }

    /// `None` if its folder has gone, or its staging name is not one that a commit gives.
    pub(super) fn open(&self, opener: &mut Opener) -> io::Result<Option<Names>> {
        if !is_staging(self.staged.as_ref()) || self.staged.contains(std::path::is_separator) {
            return Ok(None);
        }
        match opener.entry_handle(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(|target| Some(self.names(&target))),
        }
    }

    /// Readies the swap. `new` is where the entry that it puts in place is now.
    pub(super) fn arm(&mut self, operation: Operation, new: &Path, opener: &mut Opener) -> io::Result<()> {
        let mut look = |path: &Path| {
            opener
                .entry_handle(path)?
                .metadata()?
                .ok_or_else(|| vanished(ErrorKind::NotFound.into(), path))
        };
        let old = (operation != Operation::Create).then(|| look(&self.path)).transpose()?;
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
                let new = look(new)?;
                State::Puts {
                    inode: identity(&new).1,
                    modified: Attributes::of(&new).modified,
                }
            }
        };
        Ok(())
    }

    /// For all but an append. What goes is checked once it has lost its name, when nobody can reach it any more.
    pub(super) fn apply(&self, target: &EntryHandle, seen: &mut Seen) -> io::Result<()> {
        let names = self.names(target);
        match (self.state, self.old) {
            (State::Rewrites { inode }, _) => {
                seen.require_as_seen(target, &self.path)?;
                return in_place::rewrite(target, inode, &names.staged);
            }
            (State::Puts { .. }, None) => {
                return names.staged.rename_no_clobber(target).map_err(|e| taken(e, &self.path));
            }
            (State::Puts { .. }, Some(_)) => names.exchange(),
            _ => rename(target, &names.staged),
        }
        .map_err(|error| vanished(error, &self.path))?;
        seen.require_as_seen(&names.staged, &self.path)
    }

    /// Returns the change's index and the offset, if that is not the one that was foreseen.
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
        let file = in_place::append(&names, *inode, offset).map_err(|error| vanished(error, &self.path))?;
        let Some(EntryChange {
            appended: Some(appended),
            after: Some(after),
            ..
        }) = changes.get_mut(*index)
        else {
            return Ok(None);
        };
        let is_as_foreseen = std::mem::replace(&mut appended.offset, *offset) == *offset;
        // A command's build has seen the file with the time of its own append, and must not find it newer.
        if after.size > *offset && file.metadata()?.len() == after.size {
            let _ = file.into_std().set_modified(after.attributes.modified_time());
        }
        Ok((!is_as_foreseen).then_some((*index, *offset)))
    }

    /// For a commit with no other swap.
    pub(super) fn has_happened(&self, names: &Names) -> io::Result<bool> {
        Ok(match self.state {
            State::Staging | State::Rewrites { .. } => false,
            State::Removes => names
                .target
                .metadata()?
                .is_none_or(|now| Some(identity(&now).1) != self.old),
            State::Puts { inode, .. } => {
                names.settle_exchange(self.old)?;
                names.target.metadata()?.is_some_and(|now| identity(&now).1 == inode)
            }
            State::Appends { inode, offset, .. } => matches!(
                in_place::find_appended(names, inode, offset)?,
                Tail::Last { is_whole: true } | Tail::Followed { is_whole: true }
            ),
        })
    }

    /// Leaves nothing under the staging name but the new entry. What someone has changed since `crashed` is theirs,
    /// and stays. Returns false if appended bytes have to stay.
    pub(super) fn roll_back(
        &self,
        names: &Names,
        crashed: Option<SystemTime>,
        is_moved_into: bool,
    ) -> io::Result<bool> {
        let Names { target, staged, .. } = names;
        let (holds_old, is_in_place) = match self.state {
            State::Staging => return Ok(true),
            State::Appends { inode, offset, .. } => return in_place::cut_appended(names, inode, offset),
            State::Rewrites { inode } => return in_place::take_back_rewrite(names, inode).map(|()| true),
            State::Removes => (staged.metadata()?.is_some(), false),
            State::Puts { inode, modified } => {
                names.settle_exchange(self.old)?;
                let is_new = |now: &Metadata| identity(now).1 == inode;
                let is_untouched =
                    |now: &Metadata| is_new(now) && (is_moved_into || Attributes::of(now).modified == modified);
                let is_as_left = |time| if_it_opens(holds_newer(target, time)).map(|holds| holds == Some(false));
                let is_in_place =
                    target.metadata()?.is_some_and(|now| is_untouched(&now)) && crashed.map_or(Ok(true), is_as_left)?;
                (staged.metadata()?.is_some_and(|now| !is_new(&now)), is_in_place)
            }
        };
        match (holds_old, is_in_place) {
            (true, true) => names.exchange(),
            (true, false) => put_back(staged, target, self.old),
            // The new entry has both names if its rename went as a link and an unlink.
            (false, true) => staged.remove_all().and_then(|()| target.rename_no_clobber(staged)),
            (false, false) => Ok(()),
        }
        .map(|()| true)
    }
}

/// For a name that was free when the change was decided.
pub(super) fn taken(error: io::Error, path: &Path) -> io::Error {
    match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty => Failure::appeared(path.display()).into(),
        _ => error,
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
        // A swap moves the change time of a file's other names too, and a command can set the other time.
        let is_newer = |now: Metadata| platform::change_time(&now).min(Attributes::of(&now).modified_time()) > time;
        if child.metadata()?.is_some_and(is_newer) || holds_newer(&child, time)? {
            return Ok(true);
        }
    }
    Ok(false)
}
