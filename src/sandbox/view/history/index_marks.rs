//! Sets git's skip-worktree bit on the skipped paths in a copy of an index, and clears it in the index that a command
//! wrote. `tracked` says why.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::sandbox::view::index_file::IndexFile;
use crate::workspace::Attributes;
use crate::workspace::git::{Scope, SkippedPaths};
use crate::workspace::git_index::{self, StoredIndex};
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::secrecy::Stamp;

const MAX_CACHED: usize = 64;

/// The entries of an index that lie at or below skipped paths, each with its blob's id.
pub(super) type SkippedEntries = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Default)]
pub(super) struct MarkedIndex {
    /// The entries that were marked, except those outside the roots.
    pub entries: SkippedEntries,
    /// The entries that had the mark already.
    pub users_own: BTreeSet<Vec<u8>>,
    /// Empty if none was marked.
    pub bytes: Vec<u8>,
}

impl MarkedIndex {
    /// A sparse index has one entry for a whole folder, which the command's git writes out.
    fn is_users_own(&self, path: &[u8]) -> bool {
        let mut ends = memchr::memchr_iter(b'/', path)
            .map(|slash| slash + 1)
            .chain([path.len()]);
        !self.users_own.is_empty() && ends.any(|end| self.users_own.contains(path.split_at(end).0))
    }
}

/// Marked indexes by path, with what they were made from. Most commands leave the index alone, and a large one takes a
/// while to read.
#[derive(Default)]
pub(crate) struct MarkedIndexCache(Mutex<HashMap<PathBuf, (Source, Arc<MarkedIndex>)>>);

type Source = (Stamp, SkippedPaths);

/// The skipped path that is `path` or a folder above it, with whether that is hidden.
pub(super) fn covering<'s>(skipped: &'s SkippedPaths, path: &[u8]) -> Option<(&'s Vec<u8>, &'s bool)> {
    let mut ends = memchr::memchr_iter(b'/', path).chain([path.len()]);
    ends.find_map(|end| skipped.get_key_value(path.split_at(end).0))
}

/// Returns the marked copy, and the attributes of the real index.
pub(super) fn mark(
    cache: &MarkedIndexCache,
    index: &EntryHandle,
    skipped: &SkippedPaths,
    scope: &Scope,
) -> io::Result<(Arc<MarkedIndex>, Attributes)> {
    let now = SystemTime::now();
    let (file, metadata) = index.open_file()?;
    let source = (Stamp::of(&metadata), skipped.clone());
    if let Some((_, marked)) = cache.0.lock().get(&index.path).filter(|(known, _)| *known == source) {
        return Ok((Arc::clone(marked), Attributes::of(&metadata)));
    }
    let stored = StoredIndex::read(file)?;
    let parsed = stored.parse(std::slice::from_ref(&index.folder))?;
    let mut parsed = parsed.ok_or_else(git_index::unusable)?;
    let mut marked = MarkedIndex::default();
    for entry in &mut parsed.entries {
        if entry.skips_worktree() {
            marked.users_own.insert(entry.path.clone());
        } else if !scope.holds(&entry.path) {
            entry.set_skips_worktree(true);
        } else if covering(skipped, &entry.path).is_some() {
            entry.set_skips_worktree(true);
            marked.entries.insert(entry.path.clone(), entry.id.into());
        }
    }
    if !marked.entries.is_empty() || !scope.is_whole() {
        marked.bytes = parsed.to_bytes();
    }
    let marked = Arc::new(marked);
    let mut cache = cache.0.lock();
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    if source.0.is_settled_at(now) {
        cache.insert(index.path.clone(), (source, Arc::clone(&marked)));
    }
    Ok((marked, Attributes::of(&metadata)))
}

/// Takes the marks off an index that a command wrote, and returns its entries at the skipped paths. `real` is the
/// folder that the index will lie in, if that exists.
pub(super) fn unmark(
    index: &EntryHandle,
    real: Option<Folder>,
    skipped: &SkippedPaths,
    scope: &Scope,
    marked: &MarkedIndex,
) -> io::Result<SkippedEntries> {
    let mut opened = IndexFile::open(index)?;
    let stored = StoredIndex::read(&opened.file)?;
    let folders: Vec<Folder> = [index.folder.clone()].into_iter().chain(real).collect();
    let mut parsed = stored.parse(&folders)?.ok_or_else(git_index::unusable)?;
    let mut entries = SkippedEntries::new();
    for entry in parsed
        .entries
        .iter_mut()
        .filter(|entry| !marked.is_users_own(&entry.path))
    {
        if !scope.holds(&entry.path) {
            entry.set_skips_worktree(false);
        } else if covering(skipped, &entry.path).is_some() {
            entry.set_skips_worktree(false);
            entries.insert(entry.path.clone(), entry.id.into());
        }
    }
    opened.rewrite(&parsed.to_bytes()).map(|()| entries)
}
