//! Finds the masked files that git tracks. To git they would look changed or deleted, and `git commit -a` would record
//! that. So a command gets an index that marks them skip-worktree, and the marks are removed before its index is
//! committed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::index_marks::{IndexMarks, MarkedIndexCache, Masked, mark};
use super::layers::{Layer, View};
use super::listing::{Listing, Visibility};
use super::masks::{Mask, MaskKind};
use crate::base::failure::{At, Outcome, if_it_opens};
use crate::platform::{self, Dir};
use crate::workspace::opener::Opener;
use crate::workspace::roots::normalise;

impl View<'_> {
    /// Adds a substitute, written to `run_dir`, for each index that tracks a masked file.
    pub(crate) fn mark_tracked_files(
        &mut self,
        cache: &MarkedIndexCache,
        run_dir: &Dir,
        run_dir_path: &Path,
    ) -> Outcome<()> {
        let mut opener = self.access.opener();
        let mut by_index = BTreeMap::<PathBuf, Masked>::new();
        for layer in &self.layers {
            for (worktree, masked) in masked_by_worktree(layer) {
                let index = index_of(&worktree, &mut opener).at(layer.path.display())?;
                by_index.entry(index).or_default().extend(masked);
            }
        }
        for (number, (index, masked)) in by_index.into_iter().enumerate() {
            let Some(layer) = self.layers.iter_mut().find(|layer| is_readable(layer, &index)) else {
                continue;
            };
            let (marked, attributes) = opener
                .entry_handle(&index)
                .and_then(|handle| mark(cache, &handle, masked))
                .at(index.display())?;
            if !marked.paths.is_empty() {
                let name = format!("index-{number}");
                run_dir.write(&name, &marked.bytes).at(index.display())?;
                add_mask(
                    layer,
                    &index,
                    MaskKind::Substitute {
                        source: run_dir_path.join(name),
                        attributes,
                    },
                );
                layer.marks.push(IndexMarks { index, marked });
            }
        }
        Ok(())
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

fn is_readable(layer: &Layer, path: &Path) -> bool {
    listings(layer, path).last().is_some_and(|(folder, listing)| {
        path.parent() == Some(&folder)
            && listing.visibility(path.file_name().unwrap_or_default()) == Some(Visibility::Readable)
    })
}

/// Each masked path, relative to each work tree that holds it.
fn masked_by_worktree(layer: &Layer) -> BTreeMap<PathBuf, Masked> {
    let mut found = BTreeMap::<_, Masked>::new();
    for mask in layer.masks.iter().filter(|mask| mask.withholds()) {
        for (folder, _) in
            listings(layer, &mask.path).filter(|(_, listing)| listing.visibility(".git".as_ref()).is_some())
        {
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
