//! A commit's steps as the journal stores them. They run in this order: moves, swaps, appends, and touches.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use super::renames::{fallback_name, missing_as_conflict, put_back, taken_as_conflict, unless_gone};
use super::swap::Swap;
use crate::authz::is_staging;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::Attributes;
use crate::workspace::opener::Opener;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Plan {
    #[serde(default)]
    pub moves: Vec<Move>,
    pub swaps: Vec<Swap>,
    pub touches: Vec<Touch>,
}

/// The rename of an existing entry.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Move {
    #[serde(with = "crate::base::any_path")]
    pub from: PathBuf,
    #[serde(with = "crate::base::any_path")]
    pub to: PathBuf,
}

/// A change to the mode, owner or time of a folder that stays in place.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Touch {
    #[serde(with = "crate::base::any_path")]
    pub path: PathBuf,
    pub before: Attributes,
    pub after: Attributes,
    /// False if someone else changed the folder too, whose time must not be turned back.
    pub keeps_time: bool,
}

impl Move {
    pub(super) fn apply(&self, opener: &mut Opener) -> io::Result<()> {
        opener
            .entry_handle(&self.from)
            .and_then(|from| from.rename_no_clobber(&opener.entry_handle(&self.to)?))
            .map_err(|error| taken_as_conflict(missing_as_conflict(error, &self.from), &self.to))
    }

    fn is_to_staging(&self) -> bool {
        self.to.iter().any(is_staging)
    }

    pub(super) fn has_happened(&self, opener: &mut Opener) -> io::Result<bool> {
        let mut is_there = |path| match unless_gone(opener.entry_handle(path))? {
            Some(handle) => handle.metadata().map(|metadata| metadata.is_some()),
            None => Ok(false),
        };
        Ok(is_there(&self.to)? && (self.is_to_staging() || !is_there(&self.from)?))
    }

    pub(super) fn roll_back(&self, opener: &mut Opener) -> io::Result<()> {
        if !self.has_happened(opener)? {
            return Ok(());
        }
        let original = match unless_gone(opener.entry_handle(&self.from))? {
            // Its folder has gone. It is the only copy, and the clean-up would remove it under a staging name.
            None if self.is_to_staging() => fallback_name(opener, &self.from)?,
            original => original,
        };
        original.map_or(Ok(()), |original| {
            put_back(&opener.entry_handle(&self.to)?, &original, None)
        })
    }
}

impl Touch {
    /// Whether the commit can have left the folder with this mode. Any other mode was set by someone else, and stays.
    fn is_own_mode(&self, now: &Metadata) -> bool {
        [self.before.mode, self.before.mode | 0o700, self.after.mode].contains(&Attributes::of(now).mode)
    }

    /// Sets the new attributes, or restores the old ones. Another user's folder is left as it is, without an error.
    pub(crate) fn apply(&self, opener: &mut Opener, is_committed: bool) -> io::Result<()> {
        let wanted = if is_committed { &self.after } else { &self.before };
        let applied = opener.folder(&self.path).and_then(|folder| {
            let now = folder.dir.dir_metadata()?;
            if !self.is_own_mode(&now) {
                return Ok(());
            }
            let file = platform::folder_as_file(&folder.dir)?;
            if Attributes::of(&now).has_other_rights(wanted) {
                platform::set_rights(&file, wanted.mode, wanted.owner)?;
            }
            if self.keeps_time && is_committed {
                file.into_std().set_modified(wanted.modified_time())
            } else {
                Ok(())
            }
        });
        if_it_opens(applied).map(drop)
    }
}

impl Plan {
    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.moves
            .iter()
            .flat_map(|rename| [&rename.from, &rename.to])
            .chain(self.swaps.iter().map(|swap| &swap.path))
            .chain(self.touches.iter().map(|touch| &touch.path))
    }

    /// The folders in which an entry gets or loses its name.
    pub(super) fn renamed_in(&self) -> impl Iterator<Item = &Path> {
        let moved = self
            .moves
            .iter()
            .flat_map(|rename| [Some(&rename.from), (!rename.is_to_staging()).then_some(&rename.to)]);
        let swapped = self.swaps.iter().filter(|swap| !swap.appends()).map(|swap| &swap.path);
        moved.flatten().chain(swapped).filter_map(|path| path.parent())
    }

    /// Whether the commit has happened as soon as its only step has.
    pub(super) fn is_one_step(&self) -> bool {
        self.moves.len() + self.swaps.len() == 1 && !self.swaps.iter().any(Swap::rewrites)
    }

    /// Whether an interrupted commit counts as done: it has a single swap or a single move, and that was applied.
    pub(super) fn has_happened(&self, opener: &mut Opener) -> io::Result<bool> {
        match (&self.moves[..], &self.swaps[..]) {
            ([rename], []) => rename.has_happened(opener),
            (_, [swap]) => swap.open(opener)?.map_or(Ok(false), |names| swap.has_happened(&names)),
            _ => Ok(false),
        }
    }

    /// A command can make a read-only folder writable, change it, and make it read-only again. So must the commit.
    pub(super) fn make_folders_writable(&self, opener: &mut Opener) {
        for touch in self.touches.iter().filter(|touch| touch.before.mode & 0o700 != 0o700) {
            let _ = opener
                .folder(&touch.path)
                .and_then(|folder| platform::open_up(&folder.dir, ".".as_ref(), &folder.dir.dir_metadata()?));
        }
    }

    /// Rolls back as many of the first `steps_begun` steps as it can. Returns the files in which appended bytes stay.
    pub(super) fn roll_back(
        &self,
        opener: &mut Opener,
        steps_begun: usize,
        crash_time: Option<SystemTime>,
    ) -> io::Result<Vec<PathBuf>> {
        let (appends, others): (Vec<&Swap>, Vec<&Swap>) = self.swaps.iter().partition(|swap| swap.appends());
        let mut appends_left = Vec::new();
        let mut outcome = Ok(());
        for swap in others
            .into_iter()
            .chain(appends)
            .take(steps_begun.saturating_sub(self.moves.len()))
        {
            match swap.open(opener).and_then(|names| {
                names.map_or(Ok(true), |names| {
                    swap.roll_back(&names, crash_time, !self.moves.is_empty())
                })
            }) {
                Ok(true) => {}
                Ok(false) => appends_left.push(swap.path.clone()),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        // Until its swap is rolled back, a staging name holds the old entry and not the moved one.
        outcome?;
        self.moves
            .iter()
            .take(steps_begun)
            .try_for_each(|rename| rename.roll_back(opener))
            .map(|()| appends_left)
    }

    /// Removes the staging names and applies the touches. Every step must be in place if `is_committed`, and otherwise
    /// rolled back.
    pub(super) fn clean_up(&self, opener: &mut Opener, is_committed: bool) -> io::Result<()> {
        for swap in &self.swaps {
            if let Some(names) = swap.open(opener)? {
                names.spare.remove_all()?;
                names.staged.remove_all()?;
            }
        }
        self.touches
            .iter()
            .try_for_each(|touch| touch.apply(opener, is_committed))
    }
}
