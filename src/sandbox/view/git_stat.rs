//! Keeps a command's git index true to the files that the command wrote.
//!
//! The index holds each file's inode and change time, and the commit gives those files new ones. Git would take them
//! for changed, and `git merge --abort` would fail. If git were told to ignore both, it would miss a moved file.

use std::collections::HashMap;
use std::io::{self, Seek, Write};
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{Metadata, OpenOptions};

use super::plan::{Changed, Step};
use crate::base::digest::sha256;
use crate::platform;
use crate::workspace::commit::{EntryChange, Version};
use crate::workspace::git_index::{self, Index};
use crate::workspace::handle::identity;
use crate::workspace::opener::Opener;

/// Change time, time and size, as an index has them.
type Look = ([u32; 2], [u32; 2], u32);

fn look(file: &Metadata) -> Look {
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

/// For when every step is in place. If it fails, git reads those files once more.
pub(super) fn refresh_indexes(steps: &[Step], opener: &mut Opener, changes: &mut [EntryChange]) {
    let written = || {
        steps
            .iter()
            .flat_map(|step| &step.incoming)
            .filter(|entry| !entry.metadata.is_dir())
    };
    for index in written().filter(|entry| git_index::is_index(&entry.path)) {
        let mut by_look = HashMap::<Look, Vec<&Changed>>::new();
        written().for_each(|entry| by_look.entry(look(&entry.metadata)).or_default().push(entry));
        match refresh(index, &by_look, opener, changes) {
            Ok(digest) => {
                let after = changes.get_mut(index.change).and_then(|change| change.after.as_mut());
                after
                    .zip(digest)
                    .into_iter()
                    .for_each(|(after, digest)| after.sha256 = Some(digest));
            }
            Err(error) => tracing::warn!("cannot refresh {}: {error}", index.path.display()),
        }
    }
}

/// Returns the index's new digest, if it has one.
fn refresh(
    index: &Changed,
    by_look: &HashMap<Look, Vec<&Changed>>,
    opener: &mut Opener,
    changes: &[EntryChange],
) -> io::Result<Option<String>> {
    let is_as_built = |entry: &Changed, now: &Metadata| {
        let built = changes.get(entry.change).and_then(|change| change.after.as_ref());
        built.is_some_and(|built| built.identity == identity(now) && built.looks_like(&Version::of(now)))
    };
    let handle = opener.entry_handle(&index.path)?;
    let mut file = handle.folder.dir.open_with(
        &handle.name,
        OpenOptions::new().read(true).write(true).follow(FollowSymlinks::No),
    )?;
    let metadata = file.metadata()?;
    let bytes = git_index::read(&file)?;
    let is_own = is_as_built(index, &metadata) && crate::workspace::commit::is_appendable(&metadata);
    let Some(mut parsed) = Index::parse(&bytes).filter(|_| is_own) else {
        return Ok(None);
    };
    let mut is_refreshed = false;
    for entry in &mut parsed.entries {
        let alike = by_look
            .get(&(entry.stat.changed, entry.stat.modified, entry.stat.size))
            .into_iter()
            .flatten();
        let is_it = |file: &&&Changed| file.path.ends_with(Path::new(&platform::path_from_bytes(&entry.path)));
        let Some(written) = alike.filter(is_it).min_by_key(|file| file.path.as_os_str().len()) else {
            continue;
        };
        if let Some(now) = opener
            .entry_handle(&written.path)?
            .metadata()?
            .filter(|now| is_as_built(written, now))
        {
            let (device, inode) = identity(&now);
            entry.stat.changed = look(&now).0;
            entry.stat.identity = [device as u32, inode as u32];
            is_refreshed = true;
        }
    }
    if !is_refreshed {
        return Ok(None);
    }
    let bytes = parsed.to_bytes();
    file.rewind()?;
    file.write_all(&bytes)?;
    file.set_len(bytes.len() as u64)?;
    // Git compares the index's time with its files', to know whose stat data it can trust.
    file.try_clone()?
        .into_std()
        .set_modified(metadata.modified()?.into_std())?;
    platform::sync_file(&file).map(|()| Some(sha256(bytes)))
}
