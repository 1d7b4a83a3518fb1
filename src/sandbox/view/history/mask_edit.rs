//! Adds masks to those that the policy gave a root.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::sandbox::view::listing::{Listing, Visibility};
use crate::sandbox::view::masks::{Mask, MaskKind};

pub(super) struct MaskEdit<'l> {
    pub root: &'l Path,
    listing: &'l Listing,
    /// The order of paths puts parents first.
    masks: BTreeMap<PathBuf, MaskKind>,
}

/// The listing of the folder at `path`, if the command sees one there.
pub(super) fn listing_at<'l>(root: &Path, top: &'l Listing, path: &Path) -> Option<&'l Listing> {
    let mut names = path.strip_prefix(root).ok()?.iter();
    names.try_fold(top, |listing, name| listing.folder(name))
}

impl<'l> MaskEdit<'l> {
    pub(super) fn new(root: &'l Path, listing: &'l Listing, masks: Vec<Mask>) -> Self {
        Self {
            root,
            listing,
            masks: masks.into_iter().map(|mask| (mask.path, mask.kind)).collect(),
        }
    }

    pub(super) fn listing_at(&self, path: &Path) -> Option<&'l Listing> {
        listing_at(self.root, self.listing, path)
    }

    /// `None` if there is no such entry.
    pub(super) fn visibility(&self, path: &Path) -> Option<Visibility> {
        self.listing_at(path.parent()?)?.visibility(path.file_name()?)
    }

    /// Whether `path` lies in the root, and not in or at something that is withheld already.
    pub(super) fn is_shown(&self, path: &Path) -> bool {
        let is_withheld = |path| {
            matches!(
                self.masks.get(path),
                Some(MaskKind::Hidden { .. } | MaskKind::Unreadable)
            )
        };
        path.starts_with(self.root) && !path.ancestors().any(is_withheld)
    }

    /// Gives `folder` and those above it their real attributes, which they would otherwise take from a layer of ours.
    /// One that does not exist takes those of its parent.
    pub(super) fn add_folders(&mut self, folder: &Path) {
        let Some(within) = folder.strip_prefix(self.root).ok().filter(|_| self.is_shown(folder)) else {
            return;
        };
        let mut path = self.root.to_owned();
        let mut attributes = self.listing.attributes;
        for name in within {
            path.push(name);
            attributes = self.listing_at(&path).map_or(attributes, |listing| listing.attributes);
            let kind = MaskKind::Folder {
                attributes,
                closed: false,
            };
            self.masks.entry(path.clone()).or_insert(kind);
        }
    }

    /// Does nothing unless the path [`Self::is_shown`].
    pub(super) fn add(&mut self, path: &Path, kind: MaskKind) {
        let Some(parent) = path.parent().filter(|_| self.is_shown(path)) else {
            return;
        };
        self.add_folders(parent);
        if self.masks.insert(path.into(), kind).is_some() {
            self.masks.retain(|other, _| other == path || !other.starts_with(path));
        }
    }

    pub(super) fn hide(&mut self, path: &Path) {
        let is_folder = self.listing_at(path).is_some();
        self.add(path, MaskKind::Hidden { is_folder });
    }

    pub(super) fn finish(self) -> Vec<Mask> {
        self.masks.into_iter().map(|(path, kind)| Mask { path, kind }).collect()
    }
}
