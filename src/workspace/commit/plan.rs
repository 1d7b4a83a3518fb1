//! A commit's steps as the journal holds them: renames first, then swaps, then appends, then the folders that stay.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use super::checks::vanished;
use super::renames::{put_back, refuge, unless_gone};
use super::swap::{Swap, taken};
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

/// A folder that stays.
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
        let mut rename = || {
            opener
                .entry_handle(&self.from)?
                .rename_no_clobber(&opener.entry_handle(&self.to)?)
        };
        rename().map_err(|error| taken(vanished(error, &self.from), &self.to))
    }

    fn is_hidden(&self) -> bool {
        self.to.iter().any(is_staging)
    }

    pub(super) fn has_happened(&self, opener: &mut Opener) -> io::Result<bool> {
        let mut is_there = |path| {
            Ok::<_, io::Error>(
                unless_gone(opener.entry_handle(path))?
                    .map(|handle| handle.metadata())
                    .transpose()?
                    .flatten()
                    .is_some(),
            )
        };
        Ok(is_there(&self.to)? && (self.is_hidden() || !is_there(&self.from)?))
    }

    pub(super) fn roll_back(&self, opener: &mut Opener) -> io::Result<()> {
        if !self.has_happened(opener)? {
            return Ok(());
        }
        let home = match unless_gone(opener.entry_handle(&self.from))? {
            // Under a staging name it would be removed, and it is the only copy.
            None if self.is_hidden() => refuge(opener, &self.from)?,
            home => home,
        };
        home.map_or(Ok(()), |home| put_back(&opener.entry_handle(&self.to)?, &home, None))
    }
}

impl Touch {
    /// Whether the commit can have left the folder with this mode. Any other is someone's since, and stays.
    fn accounts_for(&self, now: &Metadata) -> bool {
        [self.before.mode, self.before.mode | 0o700, self.after.mode].contains(&Attributes::of(now).mode)
    }

    /// Someone else's folder keeps its mode and time, as it would under a command itself.
    pub(crate) fn apply(&self, opener: &mut Opener, is_committed: bool) -> io::Result<()> {
        let wanted = if is_committed { &self.after } else { &self.before };
        let applied = opener.folder(&self.path).and_then(|folder| {
            let now = folder.dir.dir_metadata()?;
            if !self.accounts_for(&now) {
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
        let moved = self.moves.iter().flat_map(|rename| [&rename.from, &rename.to]);
        moved
            .chain(self.swaps.iter().map(|swap| &swap.path))
            .chain(self.touches.iter().map(|touch| &touch.path))
    }

    /// The folders in which an entry gets or loses its name.
    pub(super) fn renamed_in(&self) -> impl Iterator<Item = &Path> {
        let moved = self
            .moves
            .iter()
            .flat_map(|rename| [Some(&rename.from), (!rename.is_hidden()).then_some(&rename.to)]);
        let swapped = self.swaps.iter().filter(|swap| !swap.appends()).map(|swap| &swap.path);
        moved.flatten().chain(swapped).filter_map(|path| path.parent())
    }

    /// Whether the commit has happened as soon as its only step has.
    pub(super) fn is_one_step(&self) -> bool {
        self.moves.len() + self.swaps.len() == 1 && !self.swaps.iter().any(Swap::rewrites)
    }

    /// For a commit that a crash cut short. One that gives a single entry its new name is done once that has it.
    pub(super) fn has_happened(&self, opener: &mut Opener) -> io::Result<bool> {
        match (&self.moves[..], &self.swaps[..]) {
            ([rename], []) => rename.has_happened(opener),
            (_, [swap]) => swap.open(opener)?.map_or(Ok(false), |names| swap.has_happened(&names)),
            _ => Ok(false),
        }
    }

    /// A command can make a read-only folder of its user's writable, change it, and shut it again.
    pub(super) fn unlock_folders(&self, opener: &mut Opener) {
        for touch in self.touches.iter().filter(|touch| touch.before.mode & 0o700 != 0o700) {
            let folder = opener.folder(&touch.path);
            let _ = folder.and_then(|folder| platform::open_up(&folder.dir, ".".as_ref(), &folder.dir.dir_metadata()?));
        }
    }

    /// Takes back as many of the first `begun` steps as it can. Returns the files in which appended bytes stay.
    pub(super) fn roll_back(
        &self,
        opener: &mut Opener,
        begun: usize,
        crashed: Option<SystemTime>,
    ) -> io::Result<Vec<PathBuf>> {
        let (appends, others): (Vec<&Swap>, Vec<&Swap>) = self.swaps.iter().partition(|swap| swap.appends());
        let mut left = Vec::new();
        let mut outcome = Ok(());
        for swap in others
            .into_iter()
            .chain(appends)
            .take(begun.saturating_sub(self.moves.len()))
        {
            match swap.open(opener).and_then(|names| {
                names.map_or(Ok(true), |names| {
                    swap.roll_back(&names, crashed, !self.moves.is_empty())
                })
            }) {
                Ok(is_gone) => left.extend((!is_gone).then(|| swap.path.clone())),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        // Until its swap is taken back, a staging name holds the old entry and not the moved one.
        outcome?;
        self.moves
            .iter()
            .take(begun)
            .try_for_each(|rename| rename.roll_back(opener))
            .map(|()| left)
    }

    /// Removes what has a staging name. Every step must be in place if `is_committed`, and else rolled back.
    pub(super) fn tidy(&self, opener: &mut Opener, is_committed: bool) -> io::Result<()> {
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
