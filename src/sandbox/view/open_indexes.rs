//! Holds git's indexes open as they were when a command started.
//!
//! An editor's `git status` replaces the index all the time, and changes only the stat data in it. That is no conflict
//! with a command's `git add`. Git never writes to an index in place, so the open file tells what was staged before.

use std::collections::HashMap;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use cap_std::fs::{File, Metadata};

use super::listing::{Listing, Visibility};
use super::snapshot::Snapshot;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::git_index;
use crate::workspace::handle::EntryHandle;
use crate::workspace::opener::Opener;

const MAX_OPEN: usize = 16;

#[derive(Default)]
pub(super) struct OpenIndexes(HashMap<PathBuf, (File, Metadata)>);

impl OpenIndexes {
    /// Those of the repositories around `working_dir` come first. The command must not have started.
    pub(super) fn new(snapshot: &Snapshot, working_dir: &Path, mut opener: Opener) -> io::Result<Self> {
        let mut paths = Vec::new();
        for (root, listing) in &snapshot.roots {
            find(&mut root.clone(), listing, &mut paths);
        }
        let is_around = |index: &PathBuf| index.ancestors().nth(2).is_some_and(|top| working_dir.starts_with(top));
        paths.sort_by_key(|index| !is_around(index));
        let mut indexes = Self::default();
        for path in paths.into_iter().take(MAX_OPEN) {
            let opened = if_it_opens(opener.entry_handle(&path).and_then(|index| index.open_file()))?;
            indexes.0.extend(opened.map(|opened| (path, opened)));
        }
        Ok(indexes)
    }

    /// Whether `real` is an index that stages what it did at the start.
    pub(super) fn stages_the_same(&self, real: &EntryHandle) -> io::Result<bool> {
        let Some((old, at_start)) = self.0.get(&real.path) else {
            return Ok(false);
        };
        let Some((new, _)) = if_it_opens(real.open_file())? else {
            return Ok(false);
        };
        let mut old: &File = old;
        old.rewind()?;
        let folders = std::slice::from_ref(&real.folder);
        let before = git_index::staged_digest(old, folders)?;
        let is_intact = platform::modified(&old.metadata()?) == platform::modified(at_start);
        Ok(is_intact && before.is_some() && before == git_index::staged_digest(new, folders)?)
    }
}

fn find(path: &mut PathBuf, listing: &Listing, found: &mut Vec<PathBuf>) {
    if listing.visibility("index".as_ref()) == Some(Visibility::Readable) {
        found.extend(Some(path.join("index")).filter(|index| git_index::is_index(index)));
    }
    for (name, _, below) in listing.folders() {
        if let Some(below) = below.filter(|below| below.has_git_names) {
            path.push(name);
            find(path, below, found);
            path.pop();
        }
    }
}
