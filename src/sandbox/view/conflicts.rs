//! Tells what others changed while a command ran, and keeps the first of those changes that clashes with the command's.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::layers::EndedView;
use super::listing::{Listing, Visibility};
use super::mirrored::Mirrored;
use super::open_indexes::OpenIndexes;
use super::upper::Pair;
use crate::base::failure::{Code, Outcome};
use crate::platform;
use crate::workspace::Access;
use crate::workspace::commit::{OtherProcesses, Writing, in_use};
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::undo::Caches;

pub(super) struct Conflicts<'a> {
    access: &'a Access<'a>,
    started: SystemTime,
    mirrored: &'a Mirrored,
    indexes: &'a OpenIndexes,
    caches: Caches<'a>,
    first: Option<PathBuf>,
}

/// An entry as the command last saw it.
pub(super) struct Seen<'l> {
    /// `None` if nothing was there.
    pub visibility: Option<Visibility>,
    /// Its listing, if it is a folder from before the command.
    pub listed: Option<&'l Listing>,
    /// Someone else has made, changed or removed it since.
    pub is_outdated: bool,
}

impl<'a> Conflicts<'a> {
    pub(super) fn new(access: &'a Access<'a>, view: &'a EndedView) -> Self {
        Self {
            access,
            started: view.started,
            mirrored: &view.mirrored,
            indexes: &view.indexes,
            caches: Caches::new(access),
            first: None,
        }
    }

    /// `parent` is the listing of its folder, and `current` is what is at `real` now.
    pub(super) fn seen<'l>(
        &self,
        real: &EntryHandle,
        parent: Option<&'l Listing>,
        current: Option<&Metadata>,
    ) -> Seen<'l> {
        if let Some(shown) = self.mirrored.get(&real.path) {
            let visibility = |real: &Metadata| {
                if real.is_dir() {
                    Visibility::Folder
                } else {
                    Visibility::Readable
                }
            };
            return Seen {
                visibility: shown.real.as_ref().map(visibility),
                listed: None,
                is_outdated: shown.is_unread || !shown.is_current(current),
            };
        }
        let visibility = parent.and_then(|parent| parent.visibility(&real.name));
        let listed = parent.and_then(|parent| parent.folder(&real.name));
        Seen {
            visibility,
            listed,
            is_outdated: match current {
                Some(current) => visibility.is_none() || self.is_newer(current, listed),
                None => visibility.is_some(),
            },
        }
    }

    /// The same for an entry of a folder that goes as a whole.
    pub(super) fn seen_in_removed<'l>(
        &self,
        real: &EntryHandle,
        parent: Option<&'l Listing>,
        current: &Metadata,
    ) -> Seen<'l> {
        let mut seen = self.seen(real, parent, Some(current));
        // In a folder that was hidden until now, only its time shows that an entry is new.
        if parent.is_none() && self.mirrored.get(&real.path).is_none() {
            seen.is_outdated = self.is_newer(current, None);
        }
        seen
    }

    fn is_newer(&self, current: &Metadata, listed: Option<&Listing>) -> bool {
        match listed {
            // A listed folder's entries are compared one by one.
            Some(listed) => listed.identity != identity(current),
            None => platform::change_time(current) > self.started,
        }
    }

    /// A cache can be made again, so a clash in one does not count.
    pub(super) fn add(&mut self, path: &Path) -> io::Result<()> {
        if self.first.is_none() && !self.caches.covers(path)? {
            self.first = Some(path.into());
        }
        Ok(())
    }

    /// The command removed `path`, and so did someone else. Two cannot both have moved it.
    pub(super) fn add_removed_twice(&mut self, path: &Path) -> io::Result<()> {
        let was_told = self.mirrored.get(path).is_some_and(|shown| shown.real.is_none());
        if was_told || is_remade_by_git(path) {
            Ok(())
        } else {
            self.add(path)
        }
    }

    /// Whether programs make the file from others, so that doing it twice comes to the same as once.
    pub(super) fn is_regenerated(&mut self, path: &Path) -> io::Result<bool> {
        Ok(is_remade_by_git(path) || self.caches.around(path)?.is_some())
    }

    /// For a file that both have written. In a cache the later version stays, as it would without a sandbox.
    pub(super) fn is_superseded(&mut self, pair: Pair) -> io::Result<bool> {
        Ok(
            platform::change_time(pair.real_metadata) >= platform::change_time(pair.upper_metadata)
                && self.caches.around(&pair.real.path)?.is_some(),
        )
    }

    /// Whether others have only refreshed git's index at `real`, as any `git status` does.
    pub(super) fn is_only_refreshed(&self, real: &EntryHandle) -> io::Result<bool> {
        self.indexes.stages_the_same(real)
    }

    pub(super) fn require_none(self) -> Outcome<()> {
        let Some(path) = self.first else { return Ok(()) };
        // If a program keeps the file open, running the command again would end the same way.
        let handle = self.access.opener().entry_handle(&path);
        if handle
            .and_then(|handle| handle.open_file())
            .is_ok_and(|(file, current)| {
                OtherProcesses::default().writing(Some(&file), identity(&current)) != Writing::Nobody
            })
        {
            return Err(in_use(path.display(), "has it open for writing"));
        }
        let message = format!(
            "A person or another call changed '{}' while the command was changing it too. Run the command again.",
            path.display()
        );
        Err(Code::Io.because("conflict", message))
    }
}

/// Git's index, and everything in its `objects` folder, whether or not that is an object.
fn is_remade_by_git(path: &Path) -> bool {
    let mut in_git = path.iter().skip_while(|name| *name != ".git").skip(1);
    in_git.any(|name| name == "index" || name == "objects")
}
