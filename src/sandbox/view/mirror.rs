//! Repeats in a job's view what others change in the roots.
//!
//! An overlay neither notices a change below it nor reports one to a file watcher. So each changed file is copied in
//! through the view, as an editor would save it. What is too much to copy, such as a cache, is only looked up again.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Metadata, OpenOptions};

use super::listing::{Listing, Visibility};
use super::mirrored::{Mirrored, Shown};
use super::mounted::Mounted;
use super::snapshot::Snapshot;
use super::tree_watch::Changes;
use crate::authz::STAGING_PREFIX;
use crate::base::digest::random_id;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::git::is_unfinished_object;
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::opener::Opener;
use crate::workspace::undo::Caches;
use crate::workspace::{Attributes, git_index};

/// Beyond these, in one round, a change is not copied and no watcher hears of it.
const MAX_COPIED_ENTRIES: usize = 2000;
const MAX_COPIED_FILE_BYTES: u64 = 16 << 20;
/// Each takes a descriptor for a moment.
const MAX_PINNED: usize = 300;

/// One round of changes.
pub(super) struct Mirror<'m> {
    pub mounted: &'m mut Mounted,
    pub mirrored: &'m mut Mirrored,
    /// What the job may not read, or was given something else for.
    pub masked: &'m BTreeSet<PathBuf>,
    pub at_start: &'m Snapshot,
    /// What the view shows, and what it is to show.
    pub before: &'m Snapshot,
    pub now: &'m Snapshot,
    /// The one before `before`. What goes during a scan can be missing from that scan, and be a change only in the next.
    pub earlier: &'m Snapshot,
    /// The paths that the round before could not show. For these, `before` is not what the view shows.
    pub retried: &'m Changes,
    pub caches: Caches<'m>,
    pub real: Opener,
    pub round: Round,
}

#[derive(Default)]
pub(super) struct Round {
    /// The paths that the job has changed too. They stay as it left them.
    pub contested: Vec<PathBuf>,
    /// The paths that could not be shown yet.
    pub failed: Changes,
    /// The paths that the view must look up again.
    stale: Changes,
    copied: usize,
}

/// Git's own files, which no watcher of a job needs and which may be shown only as the view has them.
pub(super) fn is_gits(path: &Path) -> bool {
    path.iter().any(|name| name == ".git") || git_index::is_object(path)
}

impl Mirror<'_> {
    pub(super) fn apply(mut self, changes: &Changes, forget_names: impl FnOnce() -> bool) -> Round {
        // What has gone comes first: a folder that was moved can show under one name only.
        let (gone, present): (Vec<_>, Vec<_>) = changes.iter().partition(|path| self.now.visibility(path).is_none());
        let mut done: Option<&Path> = None;
        for path in gone.into_iter().chain(present) {
            let is_masked = || path.ancestors().any(|path| self.masked.contains(path));
            if done.is_some_and(|folder| path.starts_with(folder)) || is_masked() {
                continue;
            }
            match self.show(path) {
                Ok(is_whole) => done = is_whole.then_some(path),
                Err(error) => {
                    tracing::debug!("cannot show {} to a job: {error}", path.display());
                    self.round.failed.insert(path.clone());
                    self.round.stale.insert(path.clone());
                }
            }
        }
        if !self.round.stale.is_empty() {
            self.look_up_again(forget_names);
        }
        self.round
    }

    /// Returns whether all below `path` is dealt with too.
    fn show(&mut self, path: &Path) -> io::Result<bool> {
        let is_retry = self.retried.contains(path);
        let was_absent = [self.before, self.earlier]
            .iter()
            .all(|then| then.visibility(path).is_none())
            && self.mirrored.get(path).is_none();
        let real = match self.now.visibility(path) {
            _ if is_unfinished_object(path) => return Ok(true),
            None if was_absent && !is_retry => return Ok(true),
            None => None,
            Some(Visibility::Hidden | Visibility::Unreadable) => return Ok(true),
            Some(_) => if_it_opens(self.real.entry_handle(path).and_then(|real| real.metadata()))?.flatten(),
        };
        let folder = self.now.folder(path);
        if self.mounted.opens.ahead.contains(path) {
            return self.fill(path, real, folder).map(|()| true);
        }
        let was_shown = !is_retry && self.mirrored.get(path).is_none_or(|shown| shown.real.is_some());
        if was_shown
            && folder
                .zip(self.before.folder(path))
                .is_some_and(|(now, before)| now.identity == before.identity)
        {
            return Ok(false);
        }
        let is_in_prepared = path
            .parent()
            .is_some_and(|folder| self.mounted.opens.ahead.contains(folder));
        let is_bulk = self.is_bulk(path, real.as_ref(), folder)? && !self.mirrored.is_in_copy(path) && !is_in_prepared;
        if is_bulk && self.mirrored.paths_in(path).is_empty() {
            self.round.stale.insert(path.into());
            return Ok(true);
        }
        if self.mirrored.is_replaced_by_job(self.mounted, path)? {
            return Ok(true);
        }
        if self.has_own_work(path)? {
            self.round.contested.extend(folder.is_none().then(|| path.into()));
            return Ok(folder.is_none());
        }
        let Some(view) = self.mounted.in_view(path)? else {
            return Ok(true);
        };
        match real {
            Some(real) if real.is_dir() && is_bulk => self.uncover(path)?,
            Some(real) if real.is_dir() || real.is_file() || real.is_symlink() => self.put(&view, &real)?,
            _ => self.remove(&view)?,
        }
        Ok(true)
    }

    /// Copies the open objects into a folder that was prepared for them.
    fn fill(&mut self, path: &Path, real: Option<Metadata>, folder: Option<&Listing>) -> io::Result<()> {
        if let Some(copy) = self.mirrored.get(path).and_then(|shown| shown.copy.clone()) {
            self.mirrored.insert(
                path,
                Shown {
                    real,
                    copy: Some(copy),
                    is_unread: false,
                },
            );
        }
        for name in folder.iter().flat_map(|folder| &folder.names.readable) {
            let object = path.join(name);
            if !self.masked.contains(&object) {
                self.show(&object)?;
            }
        }
        Ok(())
    }

    fn is_bulk(&mut self, path: &Path, real: Option<&Metadata>, folder: Option<&Listing>) -> io::Result<bool> {
        Ok(self.caches.covers(path)?
            || is_gits(path)
            || real.is_some_and(|real| real.is_file() && real.len() > MAX_COPIED_FILE_BYTES)
            || self.round.copied + folder.map_or(0, Listing::entries) > MAX_COPIED_ENTRIES)
    }

    /// Whether the job has changed anything at `path` or below it, outside caches.
    fn has_own_work(&mut self, path: &Path) -> io::Result<bool> {
        let Some(upper) = self.mounted.in_upper(path)? else {
            return Ok(false);
        };
        let left = upper.metadata()?;
        let is_untouched = self.mirrored.get(path).map(|shown| shown.is_untouched(left.as_ref()));
        let Some(left) = left.filter(|_| is_untouched != Some(false)) else {
            return Ok(is_untouched == Some(false));
        };
        if !left.is_dir() {
            return Ok(is_untouched.is_none() && !self.is_only_copied_up(&upper, &left)?);
        }
        let (folder, _) = upper.open_folder()?;
        let is_made_by_job = !platform::is_copied_up(platform::folder_as_file(&folder.dir)?);
        if is_untouched.is_none() && (is_made_by_job || platform::is_opaque(&folder.dir)?) {
            return Ok(true);
        }
        for entry in folder.entries()? {
            let below = folder.path_of(&entry?.0);
            if !self.caches.covers(&below)? && self.has_own_work(&below)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Opening a file for writing copies it up, as a server does with its database.
    fn is_only_copied_up(&mut self, upper: &EntryHandle, left: &Metadata) -> io::Result<bool> {
        let real = if_it_opens(self.real.entry_handle(&upper.path).and_then(|real| real.metadata()))?.flatten();
        let left_as = Attributes::of(left);
        Ok(left.is_file()
            && left_as.modified_time() < self.at_start.time
            && !self.mounted.opens.arrived.contains(&upper.path)
            && real.is_none_or(|real| !left_as.has_other_rights(&Attributes::of(&real)))
            && platform::is_copied_up(upper.open_file()?.0))
    }

    fn remove(&mut self, view: &EntryHandle) -> io::Result<()> {
        self.round.copied += 1;
        if view.metadata()?.is_none() {
            // The view has missed it already, but its watchers have not heard.
            match self.before.folder(&view.path).or(self.earlier.folder(&view.path)) {
                Some(_) => view.folder.dir.create_dir(&view.name)?,
                None => drop(
                    view.folder
                        .dir
                        .open_with(&view.name, platform::private_file().write(true))?,
                ),
            }
        }
        let is_folder = view.is_folder()?;
        let removed = view.remove_all();
        self.mirrored.forget(&view.path);
        self.mirrored.insert(&view.path, Shown::default());
        self.round.stale.extend(is_folder.then(|| view.path.clone()));
        removed.or_else(|_| self.uncover(&view.path))
    }

    /// Has the view show the real entry at `path` itself again.
    fn uncover(&mut self, path: &Path) -> io::Result<()> {
        self.round.stale.insert(path.into());
        self.mounted
            .in_upper(path)?
            .map_or(Ok(()), |upper| upper.remove_all())?;
        self.mirrored.forget(path);
        Ok(())
    }

    fn put(&mut self, view: &EntryHandle, real: &Metadata) -> io::Result<()> {
        let path = &view.path;
        let mut copies = Vec::new();
        if let Some(rewritten) = self.rewrite_if_open(view, real)? {
            self.mounted.opens.unread.remove(path);
            copies.push((path.clone(), rewritten));
        } else {
            let staged = view
                .folder
                .entry_handle(OsString::from(format!("{STAGING_PREFIX}{}", random_id())));
            let source = self.real.entry_handle(path)?;
            let placed = self
                .copy(&source, &staged, &mut copies)
                .and_then(|()| self.replace(view, &staged, real));
            placed.inspect_err(|_| drop(staged.remove_all()))?;
        }
        self.mirrored.forget(path);
        for (path, real) in copies {
            // If the job has changed the copy already, that must not pass for ours.
            let is_as_made = |copy: &Metadata| copy.is_dir() || platform::modified(copy) == platform::modified(&real);
            let copy = self
                .mounted
                .in_upper(&path)?
                .map_or(Ok(None), |upper| upper.metadata())?;
            let shown = Shown {
                copy: copy.filter(is_as_made).or(Some(real.clone())),
                real: Some(real),
                is_unread: false,
            };
            self.mirrored.insert(&path, shown);
        }
        Ok(())
    }

    fn replace(&mut self, view: &EntryHandle, staged: &EntryHandle, real: &Metadata) -> io::Result<()> {
        let rename = || view.folder.dir.rename(&staged.name, &view.folder.dir, &view.name);
        if !real.is_dir() && !view.is_folder()? {
            return rename();
        }
        // This fails while someone still fills the real folder. What it has removed must not pass for the job's work.
        let replaced = view.remove_all().and_then(|()| rename());
        replaced.or_else(|error| self.uncover(&view.path).and(Err(error)))
    }

    /// If the job has the file open for writing, a new file in its place would lose what it writes next.
    fn rewrite_if_open(&mut self, view: &EntryHandle, real: &Metadata) -> io::Result<Option<Metadata>> {
        let upper = self.mounted.in_upper(&view.path)?.filter(|_| real.is_file());
        let is_file = |upper: &EntryHandle| {
            upper
                .metadata()
                .is_ok_and(|left| left.is_some_and(|left| left.is_file()))
        };
        let opened = upper.filter(is_file).map(|upper| upper.open_file()).transpose()?;
        if opened.is_none_or(|(file, _)| platform::has_writer(&file) != Some(true)) {
            return Ok(None);
        }
        let (mut source, real) = self.real.entry_handle(&view.path)?.open_file()?;
        // The job may just have put a pipe there.
        let mut options = OpenOptions::new();
        let mut file = view.folder.dir.open_with(
            &view.name,
            options.write(true).follow(FollowSymlinks::No).nonblock(true),
        )?;
        io::copy(&mut source, &mut file)?;
        let length = file.stream_position()?;
        file.set_len(length)?;
        file.into_std().set_modified(real.modified()?.into_std())?;
        Ok(Some(real))
    }

    /// Copies what the job may read of `source`, and adds each entry's path and real metadata to `copies`.
    fn copy(
        &mut self,
        source: &EntryHandle,
        to: &EntryHandle,
        copies: &mut Vec<(PathBuf, Metadata)>,
    ) -> io::Result<()> {
        self.round.copied += 1;
        let real = source.metadata()?.ok_or(io::ErrorKind::NotFound)?;
        if real.is_symlink() {
            platform::copy_link(&source.folder.dir, &source.name, &to.folder.dir, &to.name)?;
            platform::copy_link_attributes(&real, &to.folder.dir, &to.name)?;
            copies.push((source.path.clone(), real));
            return Ok(());
        }
        let (original, copy, real) = if real.is_dir() {
            let (from, real) = source.open_folder()?;
            let listing = self
                .now
                .folder(&source.path)
                .filter(|listing| listing.identity == identity(&real));
            let listing = listing.ok_or(io::ErrorKind::NotFound)?;
            let into = to.create_folder()?;
            let folders = listing.folders().filter(|(_, visibility, below)| {
                below.is_some_and(|below| *visibility == Visibility::Folder || below.shows_anything())
            });
            for name in listing.names.readable.iter().chain(folders.map(|(name, ..)| name)) {
                let entry = from.entry_handle(name);
                let is_plain = entry
                    .metadata()?
                    .is_some_and(|it| it.is_file() || it.is_dir() || it.is_symlink());
                if is_plain && !self.masked.contains(&entry.path) {
                    self.copy(&entry, &into.entry_handle(name), copies)?;
                }
            }
            (
                platform::folder_as_file(&from.dir)?,
                platform::folder_as_file(&into.dir)?,
                real,
            )
        } else {
            let (original, real) = source.open_file()?;
            let copy = to
                .folder
                .dir
                .open_with(&to.name, platform::private_file().write(true))?;
            io::copy(&mut original.try_clone()?.into_std(), &mut copy.try_clone()?.into_std())?;
            self.mounted.opens.note_new_version(&copy, &source.path);
            (original, copy, real)
        };
        platform::finish_replica(&original, &real, copy)?;
        copies.push((source.path.clone(), real));
        Ok(())
    }

    /// A watch on a single file hears of its replacement only while the view remembers that file. So the files that the
    /// job has opened are held on to meanwhile.
    fn look_up_again(&mut self, forget_names: impl FnOnce() -> bool) {
        let stale = &self.round.stale;
        let caches = &mut self.caches;
        let is_kept = |path: &&Path| {
            !is_gits(path)
                && !path.ancestors().any(|path| stale.contains(path))
                && self.now.visibility(path).is_some()
                && caches.around(path).is_ok_and(|cache| cache.is_none())
        };
        let mut view = Opener::new(self.mounted.views.clone());
        let pin = |path: &Path| {
            let entry = view.entry_handle(path).ok()?;
            platform::pin_entry(&entry.folder.dir, &entry.name).ok()
        };
        let opened = self.mounted.opens.opened.iter().map(PathBuf::as_path);
        let paths = self.mirrored.paths().chain(opened).filter(is_kept);
        let pins: Vec<_> = paths.take(MAX_PINNED).filter_map(pin).collect();
        drop(view);
        forget_names();
        drop(pins);
    }
}
