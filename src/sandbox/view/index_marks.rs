//! Sets git's skip-worktree bit on the masked files in a copy of an index, and clears it in the index that a command
//! wrote. `tracked` says why.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::index_file::IndexFile;
use crate::base::failure::{Code, Outcome, if_it_opens};
use crate::platform;
use crate::workspace::Attributes;
use crate::workspace::git_index::{self, Index};
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::opener::Opener;

const MAX_CACHED: usize = 64;

/// Paths within a work tree, each with whether it is hidden rather than merely unreadable.
pub(super) type Masked = BTreeMap<PathBuf, bool>;

/// The entries that were marked in one index.
pub(super) struct IndexMarks {
    pub index: PathBuf,
    pub marked: Arc<MarkedIndex>,
}

pub(super) struct MarkedIndex {
    /// What this was made from: the index's identity, size and change time, and the masked paths.
    source: (((u64, u64), u64, SystemTime), Masked),
    /// Each with whether it is hidden.
    pub paths: BTreeMap<Vec<u8>, bool>,
    /// Empty if git tracks none of them.
    pub bytes: Vec<u8>,
}

/// Marked indexes by path. Most commands leave the index alone, and a large one takes a while to read.
#[derive(Default)]
pub(crate) struct MarkedIndexCache(Mutex<HashMap<PathBuf, Arc<MarkedIndex>>>);

fn parse(bytes: &[u8]) -> Outcome<Index<'_>> {
    let message = "Git's index is split or damaged, so the gateway cannot keep git from committing the removal of \
                   protected files. Ask the user to run `git update-index --no-split-index`.";
    Index::parse(bytes).ok_or_else(|| Code::Io.because("git_index", message))
}

/// Returns the marked copy, and the attributes of the real index.
pub(super) fn mark(
    cache: &MarkedIndexCache,
    index: &EntryHandle,
    masked: Masked,
) -> io::Result<(Arc<MarkedIndex>, Attributes)> {
    let (file, metadata) = index.open_file()?;
    let source = (
        (identity(&metadata), metadata.len(), platform::change_time(&metadata)),
        masked,
    );
    if let Some(marked) = cache.0.lock().get(&index.path).filter(|marked| marked.source == source) {
        return Ok((Arc::clone(marked), Attributes::of(&metadata)));
    }
    let bytes = git_index::read(file)?;
    let mut parsed = parse(&bytes)?;
    let masked: HashMap<&[u8], bool> = source
        .1
        .iter()
        .map(|(path, is_hidden)| (path.as_os_str().as_encoded_bytes(), *is_hidden))
        .collect();
    let mut paths = BTreeMap::new();
    for entry in parsed.entries.iter_mut().filter(|entry| !entry.skips_worktree()) {
        let mut ends = memchr::memchr_iter(b'/', &entry.path).chain([entry.path.len()]);
        if let Some(&is_hidden) = ends.find_map(|end| masked.get(entry.path.split_at(end).0)) {
            entry.set_skips_worktree(true);
            paths.insert(entry.path.clone(), is_hidden);
        }
    }
    let bytes = if paths.is_empty() {
        Vec::new()
    } else {
        parsed.to_bytes()
    };
    let marked = Arc::new(MarkedIndex { source, paths, bytes });
    let mut cache = cache.0.lock();
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.insert(index.path.clone(), Arc::clone(&marked));
    Ok((marked, Attributes::of(&metadata)))
}

impl IndexMarks {
    /// Takes the marks off the index in the upper layer, if the command wrote one.
    pub(super) fn remove(&self, upper: &mut Opener) -> io::Result<()> {
        let Some(handle) = if_it_opens(upper.entry_handle(&self.index))? else {
            return Ok(());
        };
        if !if_it_opens(handle.metadata())?
            .flatten()
            .is_some_and(|metadata| metadata.is_file())
        {
            return Ok(());
        }
        let mut opened = IndexFile::open(&handle)?;
        let bytes = git_index::read(&opened.file)?;
        let mut parsed = parse(&bytes)?;
        self.require_hidden_kept(&parsed)?;
        for entry in parsed
            .entries
            .iter_mut()
            .filter(|entry| self.marked.paths.contains_key(&entry.path))
        {
            entry.set_skips_worktree(false);
        }
        opened.rewrite(&parsed.to_bytes())
    }

    /// Git loses the marks when it builds an index anew, and then takes a hidden file for a deleted
    /// one. At an unreadable file it stops with an error, so that one is only ever dropped on purpose.
    fn require_hidden_kept(&self, index: &Index) -> Outcome<()> {
        let mut lost: HashSet<_> = self
            .marked
            .paths
            .iter()
            .filter(|(_, is_hidden)| **is_hidden)
            .map(|(path, _)| path)
            .collect();
        for entry in &index.entries {
            lost.remove(&entry.path);
        }
        if lost.is_empty() {
            return Ok(());
        }
        let message = "Git would stop tracking a file that the policy hides from you. Ask the user to do this step.";
        Err(Code::PolicyDenied.because("protected_file", message))
    }
}
