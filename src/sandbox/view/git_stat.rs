//! Updates the stat data in a command's git index for the files that the command wrote.
//!
//! The index holds each file's inode and change time, and the commit gives those files new ones. Git would take them
//! for changed, and `git merge --abort` would fail. If git were told to ignore both, it would miss a moved file.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::io;
use std::path::Path;

use cap_std::fs::Metadata;

use super::index_file::IndexFile;
use super::plan::{IncomingEntry, Step};
use crate::base::digest::sha256;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::commit::{EntryChange, Staging, Version, is_appendable};
use crate::workspace::git_index::{self, StoredIndex};
use crate::workspace::handle::{EntryHandle, Folder, identity};
use crate::workspace::opener::Opener;

/// Change time, modification time and size, as an index has them.
type StatKey = ([u32; 2], [u32; 2], u32);

fn stat_key(file: &Metadata) -> StatKey {
    let changed = platform::change_time(file)
        .duration_since(std::time::UNIX_EPOCH)
        .unwrap_or_default();
    let (seconds, nanoseconds) = platform::modified(file);
    (
        [changed.as_secs() as u32, changed.subsec_nanos()],
        [seconds as u32, nanoseconds as u32],
        file.len() as u32,
    )
}

/// To be called when every step is in place. If it fails, git only has to read those files once more.
pub(super) fn refresh_indexes(steps: &[Step], opener: &mut Opener, changes: &mut [EntryChange]) {
    let written = || {
        steps
            .iter()
            .flat_map(|step| &step.incoming)
            .filter(|entry| !entry.metadata.is_dir())
    };
    // Most commands write no index, so this is filled only when the first is found.
    let by_stat = LazyCell::new(|| {
        let mut by_stat = HashMap::<StatKey, Vec<&IncomingEntry>>::new();
        for entry in written() {
            by_stat.entry(stat_key(&entry.metadata)).or_default().push(entry);
        }
        by_stat
    });
    for index in written().filter(|entry| git_index::is_index(&entry.path)) {
        match refresh(index, &by_stat, opener, changes) {
            Ok(Some(digest)) => {
                if let Some(after) = changes.get_mut(index.change).and_then(|change| change.after.as_mut()) {
                    after.sha256 = Some(digest);
                }
            }
            Ok(None) => {}
            Err(error) => tracing::warn!("cannot refresh {}: {error}", index.path.display()),
        }
    }
}

/// Returns the index's new digest, if it has one.
fn refresh(
    index: &IncomingEntry,
    by_stat: &HashMap<StatKey, Vec<&IncomingEntry>>,
    opener: &mut Opener,
    changes: &[EntryChange],
) -> io::Result<Option<String>> {
    let is_as_built = |entry: &IncomingEntry, current: &Metadata| {
        let built = changes.get(entry.change).and_then(|change| change.after.as_ref());
        built.is_some_and(|built| built.identity == identity(current) && built.has_same_metadata(&Version::of(current)))
    };
    let handle = opener.entry_handle(&index.path)?;
    let mut opened = IndexFile::open(&handle)?;
    let stored = StoredIndex::read(&opened.file)?;
    let is_own = is_as_built(index, &opened.metadata) && is_appendable(&opened.metadata);
    let Some(mut parsed) = stored.parse(&[handle.folder])?.filter(|_| is_own) else {
        return Ok(None);
    };
    let mut is_refreshed = false;
    for entry in &mut parsed.entries {
        let alike = by_stat
            .get(&(entry.stat.changed, entry.stat.modified, entry.stat.size))
            .into_iter()
            .flatten();
        let is_it = |file: &&&IncomingEntry| file.path.ends_with(Path::new(&platform::path_from_bytes(&entry.path)));
        let Some(written) = alike.filter(is_it).min_by_key(|file| file.path.as_os_str().len()) else {
            continue;
        };
        if let Some(current) = opener
            .entry_handle(&written.path)?
            .metadata()?
            .filter(|current| is_as_built(written, current))
        {
            let (device, inode) = identity(&current);
            entry.stat.changed = stat_key(&current).0;
            entry.stat.identity = [device as u32, inode as u32];
            is_refreshed = true;
        }
    }
    if !is_refreshed {
        return Ok(None);
    }
    let bytes = parsed.to_bytes();
    opened.rewrite(&bytes)?;
    platform::sync_file(&opened.file).map(|()| Some(sha256(bytes)))
}

/// Notes what a split index stages. Its shared index is not beside the staged copy, but beside `upper` or in the root.
pub(super) fn note_staged(staging: &mut Staging, entry: &IncomingEntry, upper: &EntryHandle) -> io::Result<()> {
    let after = staging
        .changes
        .get_mut(entry.change)
        .and_then(|change| change.after.as_mut());
    if let Some(after) = after.filter(|after| after.staged.is_none() && git_index::is_index(&entry.path)) {
        let real = if_it_opens(staging.access.opener().folder(&upper.folder.path))?;
        let folders: Vec<Folder> = [upper.folder.clone()].into_iter().chain(real).collect();
        after.staged = git_index::staged_digest(upper.open_file()?.0, &folders)?;
    }
    Ok(())
}
