//! A snapshot of a tree's names, each with how a command may see it. Taking it again reads only
//! the folders that have changed.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::{FileType, Metadata};

use crate::base::failure::{Code, is_exhaustion};
use crate::platform;
use crate::workspace::handle::{EntryHandle, Folder, identity};
use crate::workspace::{Access, Attributes};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sight {
    Open,
    /// Its name shows, its bytes do not.
    Unreadable,
    Hidden,
    Folder,
    /// A folder that shows only as the way to something visible.
    Passage,
}

pub(super) trait Look {
    fn sight(&self, folder: &Folder, name: &OsStr, file_type: FileType) -> Sight;
    /// Whether a file that appears in `folder` would usually be readable. Asked before it is read.
    fn admits_newcomers(&self, folder: &Path) -> bool;
}

pub(super) struct Listing {
    pub identity: (u64, u64),
    pub attributes: Attributes,
    /// The folder's change time, if that is old enough to differ after any later change.
    changed: Option<SystemTime>,
    pub names: Arc<Names>,
    /// One for each of `names.folders`; `None` if it could not be read, and so is hidden.
    below: Vec<Option<Listing>>,
}

/// Each list is sorted by name.
#[derive(Default)]
pub(super) struct Names {
    pub open: Vec<OsString>,
    /// With whether each is a folder.
    pub masked: Vec<(OsString, Sight, bool)>,
    folders: Vec<(OsString, Sight)>,
    pub admits_newcomers: bool,
}

impl Listing {
    pub(super) fn folders(&self) -> impl Iterator<Item = (&OsString, Sight, Option<&Self>)> {
        self.names
            .folders
            .iter()
            .zip(&self.below)
            .map(|((name, sight), below)| (name, *sight, below.as_ref()))
    }

    pub(super) fn folder(&self, name: &OsStr) -> Option<&Self> {
        self.below
            .get(self.names.folders.binary_search_by_key(&name, |(name, _)| name).ok()?)?
            .as_ref()
    }

    /// `None` if there was no such entry.
    pub(super) fn sight(&self, name: &OsStr) -> Option<Sight> {
        let Names {
            open, masked, folders, ..
        } = &*self.names;
        let as_masked = || {
            Some(
                masked
                    .get(masked.binary_search_by_key(&name, |(name, ..)| name).ok()?)?
                    .1,
            )
        };
        let as_folder = || {
            let (_, sight) = folders.get(folders.binary_search_by_key(&name, |(name, _)| name).ok()?)?;
            Some(if self.folder(name).is_some() {
                *sight
            } else {
                Sight::Hidden
            })
        };
        open.binary_search_by_key(&name, |name| name)
            .ok()
            .map(|_| Sight::Open)
            .or_else(as_masked)
            .or_else(as_folder)
    }

    /// Whether the folder was there for the command to see, had it been a mere passage.
    pub(super) fn shows_anything(&self) -> bool {
        let shows = |(_, sight, below): (_, _, Option<&Self>)| {
            below.is_some_and(|below| sight == Sight::Folder || below.shows_anything())
        };
        !self.names.open.is_empty()
            || self
                .names
                .masked
                .iter()
                .any(|(_, sight, _)| *sight == Sight::Unreadable)
            || self.folders().any(shows)
    }
}

pub(super) struct Scanner<'a> {
    access: &'a Access<'a>,
    look: &'a dyn Look,
    entries: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(access: &'a Access<'a>, look: &'a dyn Look) -> Self {
        Self {
            access,
            look,
            entries: 0,
            depth: 0,
        }
    }

    pub(super) fn scan(&mut self, handle: &EntryHandle, known: Option<&Listing>) -> io::Result<Listing> {
        let now = SystemTime::now();
        let metadata = handle
            .metadata()?
            .filter(Metadata::is_dir)
            .ok_or(io::ErrorKind::NotFound)?;
        let changed = platform::change_time(&metadata);
        let open = || self.access.enter(handle, "");
        let unchanged = known.filter(|known| known.identity == identity(&metadata) && known.changed == Some(changed));
        let (names, folder) = match unchanged {
            // Most folders hold no other, and need not even be opened.
            Some(known) => (
                Arc::clone(&known.names),
                (!known.below.is_empty()).then(open).transpose()?,
            ),
            None => open().and_then(|folder| Ok((Arc::new(self.read(&folder)?), Some(folder))))?,
        };
        self.entries += names.open.len() + names.masked.len() + names.folders.len();
        self.require_within_limits()?;

        let mut below = Vec::with_capacity(names.folders.len());
        self.depth += 1;
        for (folder, (name, _)) in folder.iter().cycle().zip(&names.folders) {
            let is_too_deep = self.depth > self.access.limits.walk_depth;
            let known = known.and_then(|known| known.folder(name));
            below.push(
                match (!is_too_deep)
                    .then(|| self.scan(&folder.entry_handle(name), known))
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
        let is_settled = now.duration_since(changed).is_ok_and(|age| age > tick(changed));
        let identity = identity(&metadata);
        let attributes = Attributes::of(&metadata);
        Ok(Listing {
            identity,
            attributes,
            changed: is_settled.then_some(changed),
            names,
            below,
        })
    }

    fn read(&self, folder: &Folder) -> io::Result<Names> {
        self.access.control.step()?;
        let mut names = Names {
            admits_newcomers: self.look.admits_newcomers(&folder.path),
            ..Names::default()
        };
        let mut entries = folder.entries()?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, file_type) in entries {
            match self.look.sight(folder, &name, file_type) {
                Sight::Open => names.open.push(name),
                sight @ (Sight::Folder | Sight::Passage) => names.folders.push((name, sight)),
                sight => names.masked.push((name, sight, file_type.is_dir())),
            }
        }
        Ok(names)
    }

    fn require_within_limits(&self) -> io::Result<()> {
        let most = self.access.limits.walk_entries;
        if self.entries > most {
            let message = format!(
                "A command's view would hold more than {most} entries (--max-walk-entries), so it did not run. \
                 The operator can raise the limit or serve a smaller folder."
            );
            return Err(Code::LimitExceeded.because("tree_too_large", message).into());
        }
        Ok(self.access.control.check()?)
    }
}

/// How long two changes can share one time: a clock tick, or 2 s on disks that count whole seconds.
fn tick(time: SystemTime) -> Duration {
    let is_whole = time
        .duration_since(SystemTime::UNIX_EPOCH)
        .is_ok_and(|since| since.subsec_nanos() == 0);
    Duration::from_millis(if is_whole { 2020 } else { 20 })
}
