//! A landing as the journal holds it, and how it is undone or finished, now or at the next start.
//!
//! Each swap trades an entry with its staging name in one step, so a file is always wholly old
//! or wholly new, and the old one is at hand until the end.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use crate::failure::if_it_opens;
use crate::platform;
use crate::workspace::Attributes;
use crate::workspace::opener::Opener;
use crate::workspace::reserved::is_staging;
use crate::workspace::spot::{Spot, identity};
use crate::workspace::staging::put_back;

#[derive(Clone, Serialize, Deserialize)]
pub(in crate::workspace) struct Landing {
    pub(super) swaps: Vec<Swap>,
    pub(super) touches: Vec<Touch>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Swap {
    #[serde(with = "crate::any_path")]
    path: PathBuf,
    /// The staging name, beside `path`.
    staged: String,
    state: State,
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
}

/// A folder that stays.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Touch {
    #[serde(with = "crate::any_path")]
    pub path: PathBuf,
    pub before: Attributes,
    pub after: Attributes,
    /// False if someone else changed the folder too, whose time must not be turned back.
    pub keeps_time: bool,
}

impl Touch {
    /// Whether the landing can have left the folder with this mode. Any other is someone's since, and stays.
    fn accounts_for(&self, now: &Metadata) -> bool {
        [self.before.mode, self.before.mode | 0o700, self.after.mode].contains(&Attributes::of(now).mode)
    }
}

impl Swap {
    pub(super) fn new(path: &Path, staged: String) -> Self {
        Self { path: path.into(), staged, state: State::Staging }
    }

    pub(super) fn staged(&self) -> PathBuf {
        self.path.with_file_name(&self.staged)
    }

    pub(super) fn arm(&mut self, staged: Option<&Metadata>) {
        let puts = |new| State::Puts { inode: identity(new).1, modified: Attributes::of(new).modified };
        self.state = staged.map_or(State::Removes, puts);
    }

    pub(super) fn apply(&self, target: &Spot, replaces: bool) -> io::Result<()> {
        let staged = target.folder.spot(&self.staged);
        match self.state {
            State::Puts { .. } if replaces => platform::exchange(&target.folder.dir, &staged.name, &target.name),
            State::Puts { .. } => staged.rename_no_clobber(target),
            _ => target.rename_no_clobber(&staged),
        }
    }

    /// `None` if its folder has gone, or its staging name is not one that a landing gives.
    fn target(&self, opener: &mut Opener) -> io::Result<Option<Spot>> {
        if !is_staging(self.staged.as_ref()) || self.staged.contains(std::path::is_separator) {
            return Ok(None);
        }
        match opener.spot(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Leaves nothing under the staging name but the new entry. What someone has changed since
    /// `crashed` is theirs, and stays.
    fn undo(&self, target: &Spot, crashed: Option<SystemTime>) -> io::Result<()> {
        let staged = target.folder.spot(&self.staged);
        let (holds_old, is_in_place) = match self.state {
            State::Staging => return Ok(()),
            State::Removes => (staged.look()?.is_some(), false),
            State::Puts { inode, modified } => {
                let is_new = |now: &Metadata| identity(now).1 == inode;
                let is_untouched = |now: &Metadata| is_new(now) && Attributes::of(now).modified == modified;
                let is_as_left = |time| if_it_opens(holds_newer(target, time)).map(|holds| holds == Some(false));
                let is_in_place =
                    target.look()?.is_some_and(|now| is_untouched(&now)) && crashed.map_or(Ok(true), is_as_left)?;
                (staged.look()?.is_some_and(|now| !is_new(&now)), is_in_place)
            }
        };
        match (holds_old, is_in_place) {
            (true, true) => platform::exchange(&target.folder.dir, &staged.name, &target.name),
            (true, false) => put_back(&staged, target),
            (false, true) => target.rename_no_clobber(&staged),
            (false, false) => Ok(()),
        }
    }
}

/// Whether anything below `spot` was changed after `time`.
fn holds_newer(spot: &Spot, time: SystemTime) -> io::Result<bool> {
    if !spot.look()?.is_some_and(|metadata| metadata.is_dir()) {
        return Ok(false);
    }
    let (folder, _) = spot.open_folder()?;
    for entry in folder.entries()? {
        let child = folder.spot(entry?.0);
        // A swap moves the change time of a file's other names too, and a command can set the other time.
        let is_newer = |now: Metadata| platform::change_time(&now).min(Attributes::of(&now).modified_time()) > time;
        if child.look()?.is_some_and(is_newer) || holds_newer(&child, time)? {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Landing {
    pub(in crate::workspace) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.swaps.iter().map(|swap| &swap.path).chain(self.touches.iter().map(|touch| &touch.path))
    }

    /// A command can make a read-only folder of its user's writable, change it, and shut it again.
    pub(super) fn unlock_folders(&self, opener: &mut Opener) {
        for touch in self.touches.iter().filter(|touch| touch.before.mode & 0o700 != 0o700) {
            let folder = opener.folder(&touch.path);
            let _ = folder.and_then(|folder| platform::open_up(&folder.dir, ".".as_ref(), &folder.dir.dir_metadata()?));
        }
    }

    /// Undoes the swaps unless `landed`, then tidies up. It can be run again.
    pub(in crate::workspace) fn settle(
        &self,
        opener: &mut Opener,
        landed: bool,
        crashed: SystemTime,
    ) -> io::Result<()> {
        if !landed {
            self.undo(opener, self.swaps.len(), Some(crashed))?;
        }
        let mut left = Self { swaps: self.swaps.clone(), touches: Vec::new() };
        for touch in &self.touches {
            let now = if_it_opens(opener.folder(&touch.path).and_then(|folder| folder.dir.dir_metadata()))?;
            left.touches.extend(now.filter(|now| touch.accounts_for(now)).map(|_| touch.clone()));
        }
        left.tidy(opener, landed)
    }

    /// Undoes as many of the first `count` swaps as it can.
    pub(super) fn undo(&self, opener: &mut Opener, count: usize, crashed: Option<SystemTime>) -> io::Result<()> {
        let undo = |swap: &Swap| swap.target(opener)?.map_or(Ok(()), |target| swap.undo(&target, crashed));
        self.swaps.iter().take(count).map(undo).reduce(Result::and).unwrap_or(Ok(()))
    }

    /// Removes what has a staging name. Every swap must be in place if `landed`, and else undone.
    pub(super) fn tidy(&self, opener: &mut Opener, landed: bool) -> io::Result<()> {
        for swap in &self.swaps {
            swap.target(opener)?.map_or(Ok(()), |target| target.folder.spot(&swap.staged).remove_all())?;
        }
        self.apply_touches(opener, landed)
    }

    /// Someone else's folder keeps its mode and time, as it would under the command itself.
    pub(super) fn apply_touches(&self, opener: &mut Opener, landed: bool) -> io::Result<()> {
        for touch in &self.touches {
            let wanted = if landed { &touch.after } else { &touch.before };
            let applied = opener.folder(&touch.path).and_then(|folder| {
                let file = platform::folder_as_file(&folder.dir)?;
                if Attributes::of(&file.metadata()?).has_other_rights(wanted) {
                    platform::set_rights(&file, wanted.mode, wanted.owner)?;
                }
                if touch.keeps_time && landed { file.into_std().set_modified(wanted.modified_time()) } else { Ok(()) }
            });
            if_it_opens(applied)?;
        }
        Ok(())
    }
}
