//! Learns which files a command opens, from a watch on each folder of its view.
//!
//! The kernel reports an open in a view's folder to this watch only if it went through that view, so what others open is
//! not mixed in. A mapping or an `exec` begins with an open. Moving a file counts too, as it is read under its new name.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cap_std::fs::File;

use super::listing::{Listing, Visibility};
use super::snapshot::Snapshot;
use super::tree_watch::{Changes, TreeWatch};
use crate::platform::{EntryWatch, Interest, WatchEvent};
use crate::workspace::handle::Folder;

/// The names that a command makes up are among them, so there must be a limit.
const MAX_PATHS: usize = 300_000;

pub(super) struct Opens {
    watch: Option<EntryWatch>,
    /// The folders of this are watched, but for those in `unwatched`.
    snapshot: Snapshot,
    unwatched: HashSet<PathBuf>,
    /// The folders that have been watched since before the roots had them.
    pub ahead: HashSet<PathBuf>,
    pub opened: BTreeSet<PathBuf>,
    /// The names that something was moved to, or whose times were set. A file's time then says nothing of its age.
    pub arrived: HashSet<PathBuf>,
    /// The files that a job has opened, and has not read since it was shown another's edit of them.
    pub unread: HashSet<PathBuf>,
    /// An open in a watched folder may have been missed.
    is_lost: bool,
    /// Any open may have been missed.
    pub is_incomplete: bool,
}

/// Calls `visit` for each folder of `new`, at `path` or below, that `old` lacks or has another version of.
fn for_new_folders(path: &mut PathBuf, new: &Listing, old: Option<&Listing>, visit: &mut impl FnMut(&Path, &Listing)) {
    if old.is_some_and(|old| std::ptr::eq(old, new)) {
        return;
    }
    let old = old.filter(|old| old.identity == new.identity && !old.attributes.has_other_rights(&new.attributes));
    if old.is_none() {
        visit(path, new);
    }
    for (name, _, below) in new.folders() {
        if let Some(below) = below {
            path.push(name);
            for_new_folders(path, below, old.and_then(|old| old.folder(name)), visit);
            path.pop();
        }
    }
}

impl Snapshot {
    fn for_folders_not_in(&self, old: Option<&Self>, mut visit: impl FnMut(&Path, &Listing)) {
        for (root, listing) in &self.roots {
            for_new_folders(
                &mut root.clone(),
                listing,
                old.and_then(|old| old.folder(root)),
                &mut visit,
            );
        }
    }
}

impl Opens {
    /// `views` has the top folder of each root's view.
    pub(super) fn new(views: &[Folder], snapshot: &Snapshot) -> Self {
        let mut opens = Self {
            watch: EntryWatch::new(Interest::Opens),
            snapshot: snapshot.clone(),
            unwatched: HashSet::new(),
            ahead: HashSet::new(),
            opened: BTreeSet::new(),
            arrived: HashSet::new(),
            unread: HashSet::new(),
            is_lost: false,
            is_incomplete: false,
        };
        snapshot.for_folders_not_in(None, |path, _| {
            opens.add(views, path);
        });
        opens
    }

    /// Returns whether the folder is watched now.
    pub(super) fn add(&mut self, views: &[Folder], path: &Path) -> bool {
        let view = views
            .iter()
            .find_map(|view| Some((view, path.strip_prefix(&view.path).ok()?)));
        let added = self.watch.as_mut().zip(view);
        match added.map(|(watch, (view, within))| watch.add_below(&view.dir, within, path)) {
            Some(Ok(())) => drop(self.unwatched.remove(path)),
            added => {
                // A folder that is masked is not there to be watched.
                self.is_incomplete |= !matches!(added, Some(Err(error)) if error.kind() == ErrorKind::NotFound);
                self.unwatched.insert(path.into());
            }
        }
        !self.unwatched.contains(path)
    }

    /// Whether the command has neither removed nor moved this folder of [`Self::ahead`]. Once the real one exists that
    /// uncovers nothing, as the overlay then leaves a whiteout.
    pub(super) fn has_stayed(&mut self, views: &[Folder], folder: &Path) -> bool {
        let count = |opens: &Self| opens.watch.as_ref().map(EntryWatch::count);
        let before = count(self);
        let is_same = self.add(views, folder) && count(self) == before;
        self.take_events();
        is_same && !self.arrived.contains(folder)
    }

    /// Brings the watches of a view in which nothing has run up to date. Returns false if that cannot be done.
    pub(super) fn catch_up(
        &mut self,
        views: &[Folder],
        now: &Snapshot,
        log: &TreeWatch,
        forget_names: impl FnOnce() -> bool,
    ) -> bool {
        let changes = log.between(self.snapshot.position, now.position);
        let Some(changes) = changes.filter(|_| now.is_watched()) else {
            return false;
        };
        // A folder may have been away just when the view looked it up, as one is that an undo brings back.
        let mut touched = Changes::new();
        for path in changes.into_iter().filter(|path| now.folder(path).is_some()) {
            if touched.last().is_none_or(|above| !path.starts_with(above)) {
                touched.insert(path);
            }
        }
        if touched.is_empty() && self.has_folders_of(now) {
            self.snapshot = now.clone();
            return true;
        }
        self.drop_folders_not_in(now);
        if let Some(watch) = &mut self.watch {
            watch.remove(|path| path.ancestors().any(|path| touched.contains(path)));
        }
        if !forget_names() {
            return false;
        }
        self.follow(views, now, false);
        for mut top in touched {
            if let Some(listing) = now.folder(&top) {
                for_new_folders(&mut top, listing, None, &mut |path, _| {
                    self.add(views, path);
                });
            }
        }
        true
    }

    /// Call this before `copy` takes the place of the file at `path`.
    pub(super) fn note_new_version(&mut self, copy: &File, path: &Path) {
        if let Some(watch) = self.watch.as_mut().filter(|_| self.opened.contains(path)) {
            if !self.unread.insert(path.into()) {
                watch.remove(|watched| watched == path);
            }
            // If this fails, the file stays unread.
            let _ = watch.await_read(copy, path);
        }
    }

    /// Whether `now` has the very folders that are watched.
    fn has_folders_of(&self, now: &Snapshot) -> bool {
        let mut is_same = true;
        now.for_folders_not_in(Some(&self.snapshot), |_, _| is_same = false);
        self.snapshot.for_folders_not_in(Some(now), |_, _| is_same = false);
        is_same
    }

    /// Lets go of the folders that `now` no longer has. A watch keeps the view from forgetting its folder.
    pub(super) fn drop_folders_not_in(&mut self, now: &Snapshot) {
        let mut gone = HashSet::new();
        self.snapshot
            .for_folders_not_in(Some(now), |path, _| gone.extend([path.to_owned()]));
        if let Some(watch) = self.watch.as_mut().filter(|_| !gone.is_empty()) {
            let is_gone = |path: &Path| path.ancestors().any(|path| gone.contains(path));
            watch.remove(is_gone);
            self.ahead.retain(|folder| !is_gone(folder));
        }
    }

    /// Watches the folders that are new in `now`. A command that `is_running` may have read in them already.
    pub(super) fn follow(&mut self, views: &[Folder], now: &Snapshot, is_running: bool) {
        let old = std::mem::replace(&mut self.snapshot, now.clone());
        now.for_folders_not_in(Some(&old), |path, listing| {
            self.is_incomplete |= is_running && !listing.names.readable.is_empty() && !self.ahead.contains(path);
            self.add(views, path);
        });
    }

    /// Must be called often, since the kernel's queue is short.
    pub(super) fn take_events(&mut self) {
        for event in self.watch.as_mut().map(EntryWatch::take_events).unwrap_or_default() {
            let has_room = self.opened.len() + self.arrived.len() < MAX_PATHS;
            match event {
                WatchEvent::Opened(path) if has_room => drop(self.opened.insert(path)),
                WatchEvent::File(path) | WatchEvent::Folder(path) if has_room => drop(self.arrived.insert(path)),
                WatchEvent::Read(path) => drop(self.unread.remove(&path)),
                _ => self.is_lost = true,
            }
        }
        self.is_incomplete |= self.is_lost;
    }

    /// Whether the file at `path` may have been opened. `now` tells which folder holds it.
    pub(super) fn may_have_opened(&self, path: &Path, now: &Snapshot) -> bool {
        let is_watched = |folder: &Path| {
            let [watched, current] = [&self.snapshot, now].map(|snapshot| Some(snapshot.folder(folder)?.identity));
            let is_in_time = self.ahead.contains(folder) || (watched.is_some() && watched == current);
            is_in_time && !self.unwatched.contains(folder)
        };
        self.is_lost || self.opened.contains(path) || !path.parent().is_some_and(is_watched)
    }

    /// The opened files that were in the roots at the start, or are now. The others are the command's own.
    pub(super) fn files_read<'o>(&'o self, at_start: &'o Snapshot) -> impl Iterator<Item = &'o Path> {
        let was_there = |path: &&Path| match at_start.visibility(path) {
            Some(visibility) => visibility == Visibility::Readable,
            None => self.snapshot.visibility(path).is_some(),
        };
        self.opened.iter().map(PathBuf::as_path).filter(was_there)
    }
}
