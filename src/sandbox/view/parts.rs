//! Splits a root that holds mount points into several overlays.
//!
//! In a user namespace, the kernel takes no folder for a layer that has a mount point below it. So each folder on the way
//! to one is shown as a copy of its files, and each of its subfolders is an overlay of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::layers::Layer;
use super::listing::Listing;
use super::masks::Mask;
use crate::workspace::Attributes;

/// A folder that is the top of an overlay.
pub(crate) struct Part {
    pub path: PathBuf,
    pub identity: (u64, u64),
    pub attributes: Attributes,
    /// The entries to copy, if a mount point lies below it.
    pub copied: Option<Vec<OsString>>,
    pub masks: Vec<Mask>,
}

impl Layer {
    /// Parents first. The first is the root itself, and usually the only one.
    pub(crate) fn parts(&self) -> Vec<Part> {
        let mut parts = Vec::new();
        self.add_parts(&self.path, &self.listing, &mut parts);
        for mask in &self.masks {
            let holds = |part: &&mut Part| mask.path.starts_with(&part.path) && mask.path != part.path;
            if let Some(innermost) = parts.iter_mut().rfind(holds) {
                innermost.masks.push(mask.clone());
            }
        }
        parts
    }

    fn add_parts(&self, path: &Path, listing: &Listing, parts: &mut Vec<Part>) {
        let is_split = self
            .mount_points
            .iter()
            .any(|point| point.starts_with(path) && point != path);
        let is_shown = |name: &OsString| !self.masks.iter().any(|mask| mask.covers(&path.join(name)));
        let shown = listing.folders().filter(|(name, ..)| is_split && is_shown(name));
        let folders = Vec::from_iter(shown.filter_map(|(name, _, below)| Some((name, below?))));
        let names = listing
            .names
            .readable
            .iter()
            .chain(folders.iter().map(|(name, _)| *name));
        parts.push(Part {
            path: path.into(),
            identity: listing.identity,
            attributes: listing.attributes,
            copied: is_split.then(|| names.cloned().collect()),
            masks: Vec::new(),
        });
        for (name, below) in folders {
            self.add_parts(&path.join(name), below, parts);
        }
    }
}
