//! Makes a change all or nothing: build it under hidden names, then rename it into place.

use std::io;

use super::Access;
use super::command::exposure::Watch;
use super::journal::{Line, Note};
use super::reserved::{STAGING_PREFIX, is_staging};
use super::resolve::Located;
use super::spot::{Folder, Spot};
use crate::digest::random_id;
use crate::failure::Failure;
use crate::platform;

pub(super) struct Rename {
    pub from: Spot,
    pub to: Spot,
}

/// A change being built. Dropping it removes whatever still has a staging name.
pub(super) struct Staging<'a> {
    note: Note<'a>,
    scratch: Vec<Spot>,
    renames: Vec<Rename>,
    /// Missing parents, built under a staging name. Renaming them comes last.
    parents: Option<Rename>,
    new_folders: Vec<Folder>,
    /// An undo failed, so a staging name may hold the only copy of something.
    stranded: bool,
    _watch: Watch<'a>,
}

impl<'a> Access<'a> {
    /// `handled` are the entries that the change takes from or replaces.
    pub(super) fn staging(&self, handled: &[&Located]) -> io::Result<Staging<'a>> {
        let existing = handled.iter().filter(|entry| entry.found.is_some());
        let _watch = self.workspace.exposure.handle(existing.map(|entry| entry.path()).collect())?;
        let note = self.workspace.journal.note(&self.trail.id)?;
        Ok(Staging {
            note,
            scratch: Vec::new(),
            renames: Vec::new(),
            parents: None,
            new_folders: Vec::new(),
            stranded: false,
            _watch,
        })
    }
}

impl Staging<'_> {
    /// An unused hidden name in `folder`.
    fn scratch(&mut self, folder: &Folder) -> io::Result<Spot> {
        let spot = folder.spot(format!("{STAGING_PREFIX}{}", random_id()));
        self.note.add(&Line::Scratch(spot.path.clone()))?;
        self.scratch.push(spot.clone());
        Ok(spot)
    }

    /// Where to build what will become `target`, with its missing parents.
    pub(super) fn stage(&mut self, target: &Located) -> io::Result<Spot> {
        let mut spot = self.scratch(&target.spot.folder)?;
        self.parents = Some(Rename { from: spot.clone(), to: target.spot.clone() });
        for name in &target.below {
            let folder = spot.create_folder()?;
            spot = folder.spot(name);
            self.new_folders.push(folder);
        }
        if !platform::RENAMES_OPEN_FOLDERS {
            // So that no handle inside the new parents is left when they are renamed.
            let folder = &target.spot.folder;
            spot = folder.spot(spot.path.strip_prefix(&folder.path).map_err(io::Error::other)?);
        }
        Ok(spot)
    }

    /// Plans for the existing entry `source` to become `target`.
    pub(super) fn carry(&mut self, source: &Spot, target: &Located) -> io::Result<()> {
        let to = if target.below.is_empty() { target.spot.clone() } else { self.stage(target)? };
        self.renames.push(Rename { from: source.clone(), to });
        Ok(())
    }

    /// Plans to take `spot` out of sight, and to remove it once the change has landed.
    pub(super) fn retire(&mut self, spot: &Spot) -> io::Result<()> {
        let to = self.scratch(&spot.folder)?;
        self.renames.push(Rename { from: spot.clone(), to });
        Ok(())
    }

    /// Runs the renames, deaf to cancellation. With `clobber`, the last one may replace a file.
    pub(super) fn land(mut self, clobber: bool) -> io::Result<()> {
        let mut renames = std::mem::take(&mut self.renames);
        renames.extend(self.parents.take());
        self.new_folders.drain(..).try_for_each(|folder| folder.sync())?;
        let Some((last, earlier)) = renames.split_last() else { return Ok(()) };
        let paths = renames.iter().map(|rename| (rename.from.path.clone(), rename.to.path.clone()));
        self.note.add(&Line::Renames(paths.collect()))?;
        // One rename is atomic by itself. Between several, a power cut needs the note.
        if !earlier.is_empty() {
            self.note.sync()?;
        }
        let swap = || {
            for rename in earlier {
                rename.from.rename_no_clobber(&rename.to)?;
                rename.sync()?;
            }
            let Rename { from, to } = last;
            if clobber {
                from.folder.dir.rename(&from.name, &to.folder.dir, &to.name)
            } else {
                from.rename_no_clobber(to)
            }
        };
        if let Err(cause) = swap() {
            if let Err(error) = undo(earlier) {
                self.stranded = true;
                if earlier.iter().any(|rename| rename.has_happened().unwrap_or(true)) {
                    return Err(Failure::undo_failed(cause, &error).into());
                }
                tracing::error!("a failed change is undone, but the disk did not confirm it: {error}");
            } else {
                let _ = self.note.add(&Line::UNDONE);
            }
            return Err(cause);
        }
        confirm(last.sync());
        Ok(())
    }
}

/// A change that is in place has happened, and must be recorded so, even if its last sync fails.
pub(super) fn confirm(synced: io::Result<()>) {
    if let Err(error) = synced {
        tracing::error!("a change is in place, but the disk did not confirm it: {error}");
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.new_folders.clear();
        if !self.stranded
            && let Err(error) = self.scratch.iter().try_for_each(Spot::remove_all).and_then(|()| self.note.remove())
        {
            tracing::error!("cannot remove a staging file; the next start will try again: {error}");
        }
    }
}

impl Rename {
    pub(super) fn has_happened(&self) -> io::Result<bool> {
        let hidden = self.to.path.iter().any(is_staging);
        Ok(self.to.look()?.is_some() && (hidden || self.from.look()?.is_none()))
    }

    fn sync(&self) -> io::Result<()> {
        if self.from.folder.path != self.to.folder.path {
            self.from.folder.sync()?;
        }
        self.to.folder.sync()
    }
}

/// Takes back the renames that have happened.
pub(super) fn undo(renames: &[Rename]) -> io::Result<()> {
    let mut synced = Ok(());
    for rename in renames.iter().rev() {
        if !rename.has_happened()? {
            continue;
        }
        put_back(&rename.to, &rename.from)?;
        // A sync needs a descriptor and a rename does not, so the rest can go back all the same.
        synced = synced.and(rename.sync());
    }
    synced
}

/// What to add to the name of an entry that cannot go back where it was.
pub(super) fn recovered_suffix() -> String {
    format!(".recovered-{}", random_id())
}

/// Returns an entry to its name. If someone has used that since, both are kept.
pub(super) fn put_back(entry: &Spot, home: &Spot) -> io::Result<()> {
    let mut home = home.clone();
    if home.look()?.is_some() {
        home.name.push(recovered_suffix());
        tracing::warn!("{} is taken; its earlier contents are now {}", home.path.display(), home.name.display());
    }
    entry.rename_no_clobber(&home)
}
