//! A snapshot of a tree's names, each with how a command may see it. Taking it again reads only
//! the folders that have changed, and judges again the files whose visibility depends on their content. With a
//! [`TreeWatch`], it does not even look at the others.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::{FileType, Metadata};

use super::tree_watch::{Changes, TreeWatch, has_any_in};
use crate::base::failure::{Code, is_exhaustion};
use crate::workspace::handle::{EntryHandle, Folder, identity};
use crate::workspace::secrecy::Stamp;
use crate::workspace::{Access, Attributes};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Visibility {
    Readable,
    /// It is listed, and cannot be opened.
    Unreadable,
    Hidden,
    Folder,
    /// A folder that is visible only if something in it is.
    Passage,
}

/// Decides how a command may see each entry that a scan finds.
pub(super) trait Classifier {
    /// `None` if it depends on a file's content, which changes without the folder's time.
    fn visibility(&self, folder: &Folder, name: &OsStr, file_type: FileType) -> Option<Visibility>;
    /// For an entry for which [`Self::visibility`] has no answer. It is asked at every scan.
    fn visibility_by_content(&self, handle: &EntryHandle, file_type: FileType) -> Visibility;
    /// Whether a file that appears in `folder` would usually be readable. Asked before it is read.
    fn new_files_readable(&self, folder: &Path) -> bool;
}

#[derive(Clone)]
pub(super) struct Listing {
    pub identity: (u64, u64),
    pub attributes: Attributes,
    /// The folder's stamp, if it is old enough to differ after any later change.
    pub stamp: Option<Stamp>,
    pub names: Arc<Names>,
    /// One for each of `names.folders`; `None` if it could not be read, and so is hidden.
    subfolders: Vec<Option<Arc<Listing>>>,
    /// The watch logs every change in this folder and below it.
    pub is_watched: bool,
    /// And the listing stays true until it logs one.
    is_lasting: bool,
    /// How many entries lie in this folder and below it.
    entries: usize,
    /// All in it and below it is readable, so it needs no mask.
    pub is_open: bool,
    /// It or a folder below it has an entry with one of [`GIT_NAMES`].
    pub has_git_names: bool,
}

/// The names by which git's repositories and indexes are found.
const GIT_NAMES: [&str; 3] = [".git", "index", "objects"];

/// Each list is sorted by name.
#[derive(Clone, Default)]
pub(super) struct Names {
    pub readable: Vec<OsString>,
    /// With whether each is a folder.
    pub masked: Vec<(OsString, Visibility, bool)>,
    folders: Vec<(OsString, Visibility)>,
    /// The entries of `readable` and `masked` whose visibility depends on content.
    by_content: Vec<(OsString, FileType, Visibility)>,
    pub new_files_readable: bool,
}

impl Listing {
    pub(super) fn folders(&self) -> impl Iterator<Item = (&OsString, Visibility, Option<&Self>)> {
        self.names
            .folders
            .iter()
            .zip(&self.subfolders)
            .map(|((name, visibility), subfolders)| (name, *visibility, subfolders.as_deref()))
    }

    pub(super) fn folder(&self, name: &OsStr) -> Option<&Self> {
        self.shared_folder(name).map(|folder| &**folder)
    }

    fn shared_folder(&self, name: &OsStr) -> Option<&Arc<Self>> {
        self.subfolders
            .get(self.names.folders.binary_search_by_key(&name, |(name, _)| name).ok()?)?
            .as_ref()
    }

    pub(super) fn entries(&self) -> usize {
        self.entries
    }

    /// `None` if there was no such entry.
    pub(super) fn visibility(&self, name: &OsStr) -> Option<Visibility> {
        let names = &*self.names;
        if names.readable.binary_search_by_key(&name, |name| name).is_ok() {
            return Some(Visibility::Readable);
        }
        if let Ok(at) = names.masked.binary_search_by_key(&name, |(name, ..)| name) {
            return names.masked.get(at).map(|(_, visibility, _)| *visibility);
        }
        let at = names.folders.binary_search_by_key(&name, |(name, _)| name).ok()?;
        match self.subfolders.get(at)? {
            Some(_) => names.folders.get(at).map(|(_, visibility)| *visibility),
            None => Some(Visibility::Hidden),
        }
    }

    /// Makes the file at the relative path `within` unreadable, if it is readable.
    pub(super) fn close(&mut self, within: &Path) -> Option<()> {
        let mut listing = self;
        listing.is_open = false;
        for name in within.parent()? {
            let at = listing
                .names
                .folders
                .binary_search_by_key(&name, |(name, _)| name)
                .ok()?;
            listing = Arc::make_mut(listing.subfolders.get_mut(at)?.as_mut()?);
            listing.is_open = false;
        }
        let name = within.file_name()?;
        let at = listing.names.readable.binary_search_by_key(&name, |name| name).ok()?;
        let names = Arc::make_mut(&mut listing.names);
        let name = names.readable.remove(at);
        let at = names.masked.partition_point(|(other, ..)| *other < name);
        names.masked.insert(at, (name, Visibility::Unreadable, false));
        Some(())
    }

    /// Sets the flags that spare each command a walk through the whole tree.
    fn sum_up(&mut self) {
        let names = &*self.names;
        let is_open = |(_, visibility, below): (_, _, Option<&Self>)| {
            visibility == Visibility::Folder && below.is_some_and(|below| below.is_open)
        };
        self.is_open = names.masked.is_empty()
            && (names.new_files_readable || !names.readable.is_empty())
            && self.folders().all(is_open);
        self.has_git_names = self.subfolders.iter().flatten().any(|below| below.has_git_names)
            || GIT_NAMES.iter().any(|name| self.visibility(name.as_ref()).is_some());
    }

    /// Whether anything in the folder is visible. A [`Visibility::Passage`] is visible only then.
    pub(super) fn shows_anything(&self) -> bool {
        let shows = |(_, visibility, subfolders): (_, _, Option<&Self>)| {
            subfolders.is_some_and(|subfolders| visibility == Visibility::Folder || subfolders.shows_anything())
        };
        !self.names.readable.is_empty()
            || self
                .names
                .masked
                .iter()
                .any(|(_, visibility, _)| *visibility == Visibility::Unreadable)
            || self.folders().any(shows)
    }
}

pub(super) struct Scanner<'a> {
    access: &'a Access<'a>,
    classifier: &'a dyn Classifier,
    watch: Option<&'a TreeWatch>,
    /// All that has changed in the watched folders since the cached listing was made, if that is known.
    changes: Option<&'a Changes>,
    entries: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(access: &'a Access<'a>, classifier: &'a dyn Classifier) -> Self {
        Self {
            access,
            classifier,
            watch: None,
            changes: None,
            entries: 0,
            depth: 0,
        }
    }

    pub(super) fn with_watch(self, watch: &'a TreeWatch, changes: Option<&'a Changes>) -> Self {
        Self {
            watch: Some(watch),
            changes,
            ..self
        }
    }

    pub(super) fn scan(&mut self, handle: &EntryHandle, cached: Option<&Listing>) -> io::Result<Listing> {
        let now = SystemTime::now();
        let is_watched = self.watch.is_some_and(|watch| watch.add(&handle.path));
        let entries_before = self.entries;
        let metadata = handle
            .metadata()?
            .filter(Metadata::is_dir)
            .ok_or(io::ErrorKind::NotFound)?;
        let stamp = Stamp::of(&metadata);
        let unchanged = cached.filter(|cached| cached.stamp == Some(stamp));
        let (names, folder) = match unchanged.map(|cached| &cached.names) {
            // Most folders hold no other, and need not even be opened.
            Some(names) if names.folders.is_empty() && names.by_content.is_empty() => (Arc::clone(names), None),
            names => {
                let folder = self.access.enter(handle, "")?;
                match names.filter(|names| self.are_judged_the_same(names, &folder)) {
                    Some(names) => (Arc::clone(names), Some(folder)),
                    None => (Arc::new(self.read(&folder)?), Some(folder)),
                }
            }
        };
        self.entries += names.readable.len() + names.masked.len() + names.folders.len();
        self.require_within_limits()?;

        let mut subfolders = Vec::with_capacity(names.folders.len());
        // The log says nothing of what lies in a folder that has been elsewhere.
        let has_stayed = |changes: &&Changes| {
            !changes.contains(&handle.path) && cached.is_some_and(|cached| cached.identity == identity(&metadata))
        };
        let outer_changes = self.changes;
        self.changes = outer_changes.filter(has_stayed);
        self.depth += 1;
        for (folder, (name, _)) in folder.iter().cycle().zip(&names.folders) {
            let cached = cached.and_then(|cached| cached.shared_folder(name));
            subfolders.push(self.scan_subfolder(&folder.entry_handle(name), cached)?);
        }
        self.depth -= 1;
        self.changes = outer_changes;

        let stamp = stamp.is_settled_at(now).then_some(stamp);
        let is_lasting = |below: &Option<Arc<Listing>>| below.as_ref().is_some_and(|below| below.is_lasting);
        let mut listing = Listing {
            identity: identity(&metadata),
            attributes: Attributes::of(&metadata),
            stamp,
            is_watched: is_watched && subfolders.iter().flatten().all(|below| below.is_watched),
            is_lasting: is_watched
                && stamp.is_some()
                && names.by_content.is_empty()
                && subfolders.iter().all(is_lasting),
            entries: self.entries - entries_before,
            names,
            subfolders,
            is_open: false,
            has_git_names: false,
        };
        listing.sum_up();
        Ok(listing)
    }

    /// `None` if it cannot be listed, and so cannot be masked name by name.
    fn scan_subfolder(
        &mut self,
        handle: &EntryHandle,
        cached: Option<&Arc<Listing>>,
    ) -> io::Result<Option<Arc<Listing>>> {
        if self.depth > self.access.limits.walk_depth {
            return Ok(None);
        }
        if let Some(cached) = cached.filter(|cached| cached.is_lasting)
            && self.changes.is_some_and(|changes| !has_any_in(changes, &handle.path))
        {
            self.entries += cached.entries;
            return self.require_within_limits().map(|()| Some(Arc::clone(cached)));
        }
        match self.scan(handle, cached.map(|cached| &**cached)) {
            Err(error) if is_exhaustion(&error) => Err(error),
            Err(_) => self.require_within_limits().map(|()| None),
            Ok(listing) => Ok(Some(Arc::new(listing))),
        }
    }

    fn read(&self, folder: &Folder) -> io::Result<Names> {
        self.access.control.step()?;
        let mut names = Names {
            new_files_readable: self.classifier.new_files_readable(&folder.path),
            ..Names::default()
        };
        let mut entries = folder.entries()?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, file_type) in entries {
            let visibility = self.classifier.visibility(folder, &name, file_type).unwrap_or_else(|| {
                let handle = folder.entry_handle(&name);
                let visibility = self.classifier.visibility_by_content(&handle, file_type);
                names.by_content.push((name.clone(), file_type, visibility));
                visibility
            });
            match visibility {
                Visibility::Readable => names.readable.push(name),
                visibility @ (Visibility::Folder | Visibility::Passage) => names.folders.push((name, visibility)),
                visibility => names.masked.push((name, visibility, file_type.is_dir())),
            }
        }
        Ok(names)
    }

    fn are_judged_the_same(&self, names: &Names, folder: &Folder) -> bool {
        names.by_content.iter().all(|(name, file_type, visibility)| {
            self.classifier
                .visibility_by_content(&folder.entry_handle(name), *file_type)
                == *visibility
        })
    }

    fn require_within_limits(&self) -> io::Result<()> {
        let max = self.access.limits.walk_entries;
        if self.entries > max {
            let message = format!(
                "A command's view would hold more than {max} entries (--max-walk-entries), so it did not run. \
                 The operator can raise the limit or serve a smaller folder."
            );
            return Err(Code::LimitExceeded.because("tree_too_large", message).into());
        }
        Ok(self.access.control.check()?)
    }
}
