//! Masked files that git tracks. To git they would look changed or deleted, and `git commit -a`
//! would record that. So a command gets an index that marks them skip-worktree, and the marks are
//! taken off again before its index lands.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::OpenOptions;
use parking_lot::Mutex;

use super::listing::{Listing, Sight};
use super::{Layer, Mask, MaskKind, View};
use crate::base::failure::{At, Code, Outcome, if_it_opens};
use crate::platform::{self, Dir};
use crate::workspace::Attributes;
use crate::workspace::git_index::{self, Index};
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::opener::Opener;
use crate::workspace::roots::normalise;

const MAX_REMEMBERED: usize = 64;

/// Paths within a work tree, each with whether it is hidden rather than merely unreadable.
type Masked = BTreeMap<PathBuf, bool>;

/// The entries that were marked in one index.
pub(super) struct Marks {
    index: PathBuf,
    marked: Arc<Marked>,
}

struct Marked {
    /// What this was made from: the index's identity, size and change time, and the masked paths.
    source: (((u64, u64), u64, SystemTime), Masked),
    /// Each with whether it is hidden.
    paths: BTreeMap<Vec<u8>, bool>,
    /// Empty if git tracks none of them.
    bytes: Vec<u8>,
}

/// Marked indexes by path. Most commands leave the index alone, and a large one takes a while to read.
#[derive(Default)]
pub(crate) struct MarkedIndexes(Mutex<HashMap<PathBuf, Arc<Marked>>>);

impl View<'_> {
    /// Adds a stand-in, written to `spare`, for each index that tracks a masked file.
    pub(crate) fn mark_tracked_files(&mut self, known: &MarkedIndexes, spare: &Dir, spare_path: &Path) -> Outcome<()> {
        let mut opener = self.access.opener();
        let mut by_index = BTreeMap::<PathBuf, Masked>::new();
        for layer in &self.layers {
            for (worktree, masked) in masked_by_worktree(layer) {
                let index = index_of(&worktree, &mut opener).at(layer.path.display())?;
                by_index.entry(index).or_default().extend(masked);
            }
        }
        for (number, (index, masked)) in by_index.into_iter().enumerate() {
            let Some(layer) = self.layers.iter_mut().find(|layer| is_open(layer, &index)) else {
                continue;
            };
            let mark = || mark(known, &opener.entry_handle(&index)?, masked);
            let (marked, attributes) = mark_or_refuse(mark).at(index.display())?;
            if !marked.paths.is_empty() {
                let name = format!("index-{number}");
                spare.write(&name, &marked.bytes).at(index.display())?;
                add_mask(
                    layer,
                    &index,
                    MaskKind::StandIn {
                        source: spare_path.join(name),
                        attributes,
                    },
                );
                layer.marks.push(Marks { index, marked });
            }
        }
        Ok(())
    }
}

fn mark_or_refuse<T>(mark: impl FnOnce() -> io::Result<Option<T>>) -> io::Result<T> {
    let message = "Git's index is split or damaged, so the gateway cannot keep git from committing the removal of \
                   protected files. Ask the user to run `git update-index --no-split-index`.";
    mark()?.ok_or_else(|| Code::Io.because("git_index", message).into())
}

fn mark(known: &MarkedIndexes, index: &EntryHandle, masked: Masked) -> io::Result<Option<(Arc<Marked>, Attributes)>> {
    let (file, metadata) = index.open_file()?;
    let source = (
        (identity(&metadata), metadata.len(), platform::change_time(&metadata)),
        masked,
    );
    if let Some(marked) = known.0.lock().get(&index.path).filter(|marked| marked.source == source) {
        return Ok(Some((Arc::clone(marked), Attributes::of(&metadata))));
    }
    let bytes = git_index::read(file)?;
    let Some(mut parsed) = Index::parse(&bytes) else {
        return Ok(None);
    };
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
    let marked = Arc::new(Marked { source, paths, bytes });
    let mut known = known.0.lock();
    if known.len() >= MAX_REMEMBERED {
        known.clear();
    }
    known.insert(index.path.clone(), Arc::clone(&marked));
    Ok(Some((marked, Attributes::of(&metadata))))
}

impl Marks {
    /// Takes the marks off the index in the upper layer, if the command wrote one.
    pub(super) fn remove(&self, upper: &mut Opener) -> io::Result<()> {
        let Some((handle, Some(metadata))) = if_it_opens(
            upper
                .entry_handle(&self.index)
                .and_then(|handle| Ok((handle.clone(), handle.metadata()?))),
        )?
        else {
            return Ok(());
        };
        if !metadata.is_file() {
            return Ok(());
        }
        let mut options = OpenOptions::new();
        let mut file = handle
            .folder
            .dir
            .open_with(&handle.name, options.read(true).write(true).follow(FollowSymlinks::No))?;
        let bytes = git_index::read(&file)?;
        let mut parsed = mark_or_refuse(|| Ok(Index::parse(&bytes)))?;
        self.require_hidden_kept(&parsed)?;
        for entry in parsed
            .entries
            .iter_mut()
            .filter(|entry| self.marked.paths.contains_key(&entry.path))
        {
            entry.set_skips_worktree(false);
        }
        file.set_len(0)?;
        file.rewind()?;
        file.write_all(&parsed.to_bytes())?;
        // Git compares the index's time with its files', to know whose stat data it can trust.
        file.into_std().set_modified(metadata.modified()?.into_std())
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

/// The listings from the layer's top down to the folder that holds `path`, as far as they go.
fn listings<'l>(layer: &'l Layer, path: &'l Path) -> impl Iterator<Item = (PathBuf, &'l Listing)> {
    let mut names = path
        .parent()
        .and_then(|parent| parent.strip_prefix(&layer.path).ok())
        .into_iter()
        .flatten();
    std::iter::successors(Some((layer.path.clone(), &*layer.listing)), move |(path, listing)| {
        let name = names.next()?;
        Some((path.join(name), listing.folder(name)?))
    })
}

fn is_open(layer: &Layer, path: &Path) -> bool {
    listings(layer, path).last().is_some_and(|(folder, listing)| {
        path.parent() == Some(&folder) && listing.sight(path.file_name().unwrap_or_default()) == Some(Sight::Open)
    })
}

/// Each masked path, relative to each work tree that holds it.
fn masked_by_worktree(layer: &Layer) -> BTreeMap<PathBuf, Masked> {
    let mut found = BTreeMap::<_, Masked>::new();
    for mask in layer.masks.iter().filter(|mask| mask.withholds()) {
        for (folder, _) in listings(layer, &mask.path).filter(|(_, listing)| listing.sight(".git".as_ref()).is_some()) {
            let is_hidden = matches!(mask.kind, MaskKind::Hidden { .. });
            let within = mask
                .path
                .strip_prefix(&folder)
                .map(|within| (within.to_owned(), is_hidden));
            found.entry(folder).or_default().extend(within);
        }
    }
    found
}

/// In a submodule or linked work tree, `.git` is a file that names the real folder.
fn index_of(worktree: &Path, opener: &mut Opener) -> io::Result<PathBuf> {
    let git = worktree.join(".git");
    let mut text = Vec::new();
    if_it_opens(
        opener
            .entry_handle(&git)
            .and_then(|handle| handle.open_file()?.0.take(4096).read_to_end(&mut text)),
    )?;
    let named = text.trim_ascii_end().strip_prefix(b"gitdir: ");
    Ok(named
        .map_or(git, |folder| {
            normalise(&worktree.join(platform::path_from_bytes(folder)))
        })
        .join("index"))
}

/// Adds a mask, after the folders that lead to it.
fn add_mask(layer: &mut Layer, path: &Path, kind: MaskKind) {
    let is_missing = |(folder, _): &(PathBuf, _)| !layer.masks.iter().any(|mask| mask.path == *folder);
    let folder = |(path, listing): (_, &Listing)| Mask {
        path,
        kind: MaskKind::Folder {
            attributes: listing.attributes,
            closed: false,
        },
    };
    let folders: Vec<Mask> = listings(layer, path).skip(1).filter(is_missing).map(folder).collect();
    layer.masks.extend(folders.into_iter().chain([Mask {
        path: path.into(),
        kind,
    }]));
}
