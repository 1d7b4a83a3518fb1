//! A snapshot of a tree's names, each with how a command may see it. Taking it again reads only
//! the folders that have changed, and judges again the files whose visibility depends on their content.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::{FileType, Metadata};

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
    subfolders: Vec<Option<Listing>>,
}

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
            .map(|((name, visibility), subfolders)| (name, *visibility, subfolders.as_ref()))
    }

    pub(super) fn folder(&self, name: &OsStr) -> Option<&Self> {
        self.subfolders
            .get(self.names.folders.binary_search_by_key(&name, |(name, _)| name).ok()?)?
            .as_ref()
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
        for name in within.parent()? {
            let at = listing
                .names
                .folders
                .binary_search_by_key(&name, |(name, _)| name)
                .ok()?;
            listing = listing.subfolders.get_mut(at)?.as_mut()?;
        }
        let name = within.file_name()?;
        let at = listing.names.readable.binary_search_by_key(&name, |name| name).ok()?;
        let names = Arc::make_mut(&mut listing.names);
        let name = names.readable.remove(at);
        let at = names.masked.partition_point(|(other, ..)| *other < name);
        names.masked.insert(at, (name, Visibility::Unreadable, false));
        Some(())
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
    entries: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(access: &'a Access<'a>, classifier: &'a dyn Classifier) -> Self {
        Self {
            access,
            classifier,
            entries: 0,
            depth: 0,
        }
    }

    pub(super) fn scan(&mut self, handle: &EntryHandle, cached: Option<&Listing>) -> io::Result<Listing> {
        let now = SystemTime::now();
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
        self.depth += 1;
        for (folder, (name, _)) in folder.iter().cycle().zip(&names.folders) {
            let is_too_deep = self.depth > self.access.limits.walk_depth;
            let cached = cached.and_then(|cached| cached.folder(name));
            subfolders.push(
                match (!is_too_deep)
                    .then(|| self.scan(&folder.entry_handle(name), cached))
                    .transpose()
                {
                    Err(error) if is_exhaustion(&error) => return Err(error),
                    // What cannot be listed cannot be masked name by name.
                    Err(_) => self.require_within_limits().map(|()| None)?,
                    Ok(listing) => listing,
                },
            );
        }
        self.depth -= 1;
        Ok(Listing {
            identity: identity(&metadata),
            attributes: Attributes::of(&metadata),
            stamp: stamp.is_settled_at(now).then_some(stamp),
            names,
            subfolders,
        })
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
