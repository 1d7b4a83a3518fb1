//! Walks a folder in sorted order, yielding only what the agent may list. Links are not followed.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::FileType;

use super::exclude::Exclude;
use super::git::{holds_compressed_objects, is_in_git_dir, may_be_copy};
use super::handle::{Folder, kind_of};
use super::ignores::{Ignores, weigh_ignored};
use super::open_file::OpenFile;
use super::reveal::Reveal;
use super::{Access, EntryInfo, ReadPermit};
use crate::authz::Listed;
use crate::base::failure::{At, Outcome, if_it_opens, ok_unless_exhausted};
use crate::base::spelling::Spelled;
use crate::policy::{Action, Kind};

/// Narrows a walk, by the spelled paths below its start.
pub(crate) trait Filter: Sync {
    fn keeps(&self, path: &str) -> bool;
    /// Whether it could keep anything in `folder`.
    fn enters(&self, folder: &str) -> bool;
}

pub(crate) struct Selection<'a> {
    /// 1 for only the entries of the start folder.
    pub max_depth: usize,
    pub filter: Option<&'a dyn Filter>,
    pub respect_gitignore: bool,
    pub exclude: &'a [String],
    /// Begin at the entry with this [`Found::key`].
    pub from: &'a [u8],
}

impl Selection<'_> {
    pub(crate) fn all(recursive: bool) -> Self {
        Self {
            max_depth: if recursive { usize::MAX } else { 1 },
            filter: None,
            respect_gitignore: false,
            exclude: &[],
            from: &[],
        }
    }
}

/// The visible entries below one folder. It holds one descriptor for each level of depth.
pub(crate) struct WalkPermit<'a> {
    access: &'a Access<'a>,
    asked: &'a str,
    selection: Selection<'a>,
    start: Folder,
    exclude: Option<Exclude>,
    stack: Vec<Level>,
    yielded: usize,
    /// The key of the entry at which the limit on entries ended the walk.
    pub stopped_at: Option<Vec<u8>>,
    /// Whether the limit on depth kept it out of some folder.
    pub too_deep: bool,
    /// Folders that could not be opened.
    pub skipped: Vec<PathBuf>,
    /// With `respect_gitignore`: git ignores the start folder, and so all in it that is not tracked.
    pub is_start_ignored: bool,
}

struct Level {
    parent: Arc<Parent>,
    ignores: Option<Ignores>,
    items: std::vec::IntoIter<Item>,
    pruned: HashSet<OsString>,
}

struct Parent {
    folder: Folder,
    names: Vec<PathBuf>,
    key: Vec<u8>,
    /// These are known for the folder, so that they cost a search nothing for each file.
    may_hold_objects: bool,
    holds_compressed_objects: bool,
    is_in_git_dir: bool,
}

impl Parent {
    fn new(folder: Folder, names: Vec<PathBuf>, key: Vec<u8>) -> Self {
        Self {
            may_hold_objects: folder.path.iter().any(|name| name == "objects"),
            holds_compressed_objects: holds_compressed_objects(&folder.path),
            is_in_git_dir: is_in_git_dir(&folder.path),
            folder,
            names,
            key,
        }
    }
}

/// A folder gives two items, `a` for itself and `a/` for its contents, since `a.txt` sorts between.
struct Item {
    file_type: FileType,
    contents: bool,
    listed: Listed,
}

impl Item {
    fn key(&self) -> impl Iterator<Item = &u8> {
        self.listed
            .name()
            .as_encoded_bytes()
            .iter()
            .chain(self.contents.then_some(&b'/'))
    }

    /// Orders by key. The shared length of the names is compared as slices first, which is much quicker.
    fn order(&self, other: &Self) -> Ordering {
        let shared = self.listed.name().len().min(other.listed.name().len());
        let [ours, theirs] = [self, other].map(|item| item.listed.name().as_encoded_bytes().split_at(shared).0);
        ours.cmp(theirs)
            .then_with(|| self.key().skip(shared).cmp(other.key().skip(shared)))
    }
}

/// One entry that the agent may list.
pub(crate) struct Found<'a> {
    access: &'a Access<'a>,
    parent: Arc<Parent>,
    item: Item,
}

impl<'a> Access<'a> {
    pub(crate) fn walk(&'a self, asked: &'a str, selection: Selection<'a>) -> Outcome<WalkPermit<'a>> {
        let (start, proof) = self
            .authorizer
            .authorize(|checks| self.find(checks, asked, &[Kind::Directory]))?;
        proof.require(Action::List, &start.handle.path)?;
        let folder = self.enter(&start.handle, asked).at(asked)?;
        let ignores = selection.respect_gitignore.then(|| Ignores::in_folder(self, &folder));
        let ignores = ignores.transpose().at(asked)?;
        let mut walk = WalkPermit {
            access: self,
            asked,
            start: folder.clone(),
            exclude: Exclude::new(selection.exclude)?,
            selection,
            stack: Vec::new(),
            yielded: 0,
            stopped_at: None,
            too_deep: false,
            skipped: Vec::new(),
            is_start_ignored: ignores.as_ref().is_some_and(|rules| rules.is_ignored),
        };
        walk.descend(Parent::new(folder, start.names, Vec::new()), ignores)?
            .at(asked)?;
        Ok(walk)
    }
}

impl<'a> WalkPermit<'a> {
    /// Keeps the walk out of the folder that it has just yielded.
    pub(crate) fn prune(&mut self, folder: &Found) {
        if let Some(level) = self.stack.last_mut() {
            level.pruned.insert(folder.name().into());
        }
    }

    /// Adds up the weights of `folders`, which this walk went through, by the topmost folder above each that git ignores.
    /// Those are given relative to the start. There are none if the rules cannot be read.
    pub(crate) fn weigh_ignored(&self, folders: &[(PathBuf, usize)]) -> Outcome<BTreeMap<PathBuf, usize>> {
        let is_possible = !self.selection.respect_gitignore && folders.iter().any(|(path, _)| *path != self.start.path);
        let weighed = is_possible.then(|| {
            skip_if_unreadable(
                weigh_ignored(self.access, &self.start, folders),
                self.access,
                &self.start.path,
            )
        });
        let weights = weighed.transpose()?.flatten().unwrap_or_default().into_iter();
        let relative =
            |(path, weight): (PathBuf, usize)| Some((path.strip_prefix(&self.start.path).ok()?.into(), weight));
        Ok(weights.filter_map(relative).collect())
    }

    /// The inner error is that of a folder which cannot be listed. The outer one ends the walk.
    fn descend(&mut self, parent: Parent, ignores: Option<Ignores>) -> Outcome<io::Result<()>> {
        let access = self.access;
        let Selection {
            max_depth,
            filter,
            from,
            ..
        } = self.selection;
        let goes_deeper = self.stack.len() + 1 < max_depth;
        let has_globs = filter.is_some() || self.exclude.is_some();
        let from = from.strip_prefix(parent.key.as_slice()).unwrap_or_default();
        let mut items = Vec::new();
        let mut checks = access.authorizer.in_folder(&parent.names);
        let entries = match parent.folder.entries() {
            Ok(entries) => entries,
            Err(error) => return Ok(Err(error)),
        };
        for (number, entry) in entries.enumerate() {
            // Globs can make a single entry slow.
            if number % 256 == 0 || has_globs || ignores.is_some() {
                access.control.check()?;
            }
            let (name, file_type) = match entry {
                Ok(entry) => entry,
                Err(error) => return Ok(Err(error)),
            };
            let mut is_kept = true;
            let mut is_entered = goes_deeper && file_type.is_dir();
            // What earlier pages held costs no more than this.
            if !from.is_empty() && name.as_encoded_bytes() < from {
                is_kept = false;
                is_entered &= from
                    .strip_prefix(name.as_encoded_bytes())
                    .is_some_and(|rest| rest.first() <= Some(&b'/'));
            }
            if has_globs && (is_kept || is_entered) {
                let key = [&parent.key, name.as_encoded_bytes()].concat();
                let path = key.spelled();
                if self
                    .exclude
                    .as_ref()
                    .is_some_and(|exclude| exclude.covers(&path, file_type.is_dir()))
                {
                    continue;
                }
                is_kept = is_kept && filter.is_none_or(|filter| filter.keeps(&path));
                is_entered = is_entered && filter.is_none_or(|filter| filter.enters(&path));
            }
            if !is_kept && !is_entered {
                continue;
            }
            if let Some(rules) = &ignores
                && rules.covers(access, &name, file_type.is_dir()).at(self.asked)?
            {
                continue;
            }
            let Some(listed) = checks.list(name, kind_of(file_type)) else {
                continue;
            };
            if is_entered {
                items.push(Item {
                    file_type,
                    contents: true,
                    listed: listed.clone(),
                });
            }
            if is_kept {
                items.push(Item {
                    file_type,
                    contents: false,
                    listed,
                });
            }
        }
        items.sort_unstable_by(Item::order);
        if self.stack.len() >= access.limits.walk_depth {
            self.too_deep |= !items.is_empty();
        } else {
            self.stack.push(Level {
                parent: Arc::new(parent),
                ignores,
                items: items.into_iter(),
                pruned: HashSet::new(),
            });
        }
        Ok(Ok(()))
    }

    fn advance(&mut self) -> Outcome<Option<Found<'a>>> {
        let access = self.access;
        while let Some(level) = self.stack.last_mut() {
            let Some(item) = level.items.next() else {
                self.stack.pop();
                continue;
            };
            let found = Found {
                access,
                parent: Arc::clone(&level.parent),
                item,
            };
            if !found.item.contents {
                if self.yielded == access.limits.walk_entries {
                    self.stopped_at = Some(found.key());
                    self.stack.clear();
                    break;
                }
                // The check takes a lock that a search's threads share. Reading a file has a check of its own.
                if self.yielded.is_multiple_of(16) {
                    access.control.check()?;
                }
                self.yielded += 1;
                return Ok(Some(found));
            }
            if level.pruned.remove(found.name()) {
                continue;
            }
            access.control.step()?;
            let entered = access.enter(&found.parent.folder.entry_handle(found.name()), self.asked);
            let descended = match entered {
                Ok(folder) => {
                    let ignores = level.ignores.as_ref().map(|rules| rules.below(access, &folder));
                    let ignores = ignores.transpose().at(folder.path.spelled())?;
                    self.descend(Parent::new(folder, found.names(), found.key()), ignores)?
                }
                Err(error) => Err(error),
            };
            if skip_if_unreadable(descended, access, &found.path())?.is_none() {
                self.skipped.push(found.path());
            }
        }
        Ok(None)
    }
}

impl<'a> Iterator for WalkPermit<'a> {
    type Item = Outcome<Found<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.advance().transpose()
    }
}

impl Drop for WalkPermit<'_> {
    fn drop(&mut self) {
        self.access.recorder.add_listed(self.yielded as u64);
    }
}

impl<'a> Found<'a> {
    pub(crate) fn name(&self) -> &OsStr {
        self.item.listed.name()
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.parent.folder.path_of(self.name())
    }

    /// The folder that it lies in.
    pub(crate) fn folder(&self) -> &Path {
        &self.parent.folder.path
    }

    pub(crate) fn is_regular_file(&self) -> bool {
        self.item.file_type.is_file()
    }

    pub(crate) fn is_directory(&self) -> bool {
        self.item.file_type.is_dir()
    }

    pub(crate) fn is_link(&self) -> bool {
        self.item.file_type.is_symlink()
    }

    /// 1 in the start folder.
    pub(crate) fn depth(&self) -> usize {
        1 + self.parent.key.iter().filter(|byte| **byte == b'/').count()
    }

    /// `None` if it is gone, or is a link to something that the agent may not know of.
    pub(crate) fn entry_info(&self) -> Outcome<Option<EntryInfo>> {
        if self.is_link() {
            // By the name that it was reached by, so that rules on that name hold too.
            let names = self.names();
            let name = names.last().map(|name| name.spelled());
            return name.map_or(Ok(None), |name| ok_unless_exhausted(self.access.inspect(&name)));
        }
        let handle = self.parent.folder.entry_handle(self.name());
        let metadata = handle
            .metadata()
            .ok()
            .flatten()
            .filter(|now| kind_of(now.file_type()) == kind_of(self.item.file_type));
        Ok(metadata.map(|metadata| self.access.entry_info(&handle, &metadata, &self.names(), &[])))
    }

    /// Its path below the start folder. A walk yields keys in byte order.
    pub(crate) fn key(&self) -> Vec<u8> {
        self.parent.key.iter().chain(self.item.key()).copied().collect()
    }

    /// Runs `read` on the file's bytes. `None` if the policy or the system does not let the file be read.
    pub(crate) fn read<T>(&self, read: impl FnOnce(ReadPermit<'a>) -> io::Result<T>) -> Outcome<Option<T>> {
        self.read_if(|_| Ok(true), read).map(Option::flatten)
    }

    /// The same, if `is_wanted` says so of the bytes as stored. That spares a search the masking of the many files that
    /// cannot match. Nothing else that it learns may reach the agent, and it must say yes wherever `read` could find
    /// something.
    pub(crate) fn read_if<T>(
        &self,
        is_wanted: impl FnOnce(&mut dyn io::Read) -> io::Result<bool>,
        read: impl FnOnce(ReadPermit<'a>) -> io::Result<T>,
    ) -> Outcome<Option<Option<T>>> {
        let access = self.access;
        let folder = &self.parent.folder;
        let Some(proof) = access.authorizer.read_in_walk(&self.item.listed) else {
            return Ok(None);
        };
        // Telling whether one of git's copies is closed would cost every search a look at all history.
        if self.parent.holds_compressed_objects || (self.parent.is_in_git_dir && may_be_copy(&folder.path, self.name()))
        {
            return Ok(None);
        }
        let open_and_read = || {
            let (file, metadata) = folder.open_file(proof.name_in(&folder.path)?)?;
            if let Some(refusal) = access.closed_hard_link(|| self.path(), &metadata)? {
                access.authorizer.skip_refused(&refusal);
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            if !proof.judgements().is_empty() {
                access.require_as_judged(proof.judgements(), &folder.entry_handle(self.name()), &metadata)?;
            }
            if self.parent.may_hold_objects {
                access.require_open_objects(&self.path())?;
            }
            let mut file = OpenFile::new(file, metadata.len(), access.control);
            if !is_wanted(&mut file)? {
                return Ok(None);
            }
            let reveal = Reveal::new(*access, self.names(), Vec::new());
            read(ReadPermit::new(file, self.path(), reveal, *access)).map(Some)
        };
        skip_if_unreadable(open_and_read(), access, &folder.path)
    }

    /// Records that the reply draws on this file's bytes.
    pub(crate) fn disclose(&self) -> Outcome<()> {
        let path = self.path();
        self.access
            .authorizer
            .authorize(|checks| checks.entry(&[Action::Read], &self.names(), Kind::File, &path.spelled()))
            .map(drop)
    }

    fn names(&self) -> Vec<PathBuf> {
        self.item.listed.names()
    }
}

/// One unreadable entry never fails a walk. Running out of time or descriptors does, since every later
/// entry would be missed too.
fn skip_if_unreadable<T>(result: io::Result<T>, access: &Access, path: &Path) -> Outcome<Option<T>> {
    match if_it_opens(result).at(path.spelled())? {
        None => access.control.check().map(|()| None),
        value => Ok(value),
    }
}
