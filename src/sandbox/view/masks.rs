//! The masks to lay over a tree so that a command sees only what its [`Listing`] allows.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::listing::{Listing, Visibility};
use crate::workspace::Attributes;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mask {
    #[serde(with = "crate::base::any_path")]
    pub path: PathBuf,
    pub kind: MaskKind,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum MaskKind {
    /// The name is absent.
    Hidden { is_folder: bool },
    /// The name is listed, and cannot be opened.
    Unreadable,
    /// Holds further masks. If `closed`, it holds nothing else, even if something appears in it.
    Folder { attributes: Attributes, closed: bool },
    /// Shows the file at `source` instead.
    Substitute {
        #[serde(with = "crate::base::any_path")]
        source: PathBuf,
        attributes: Attributes,
    },
}

impl Mask {
    pub(crate) fn hidden_folder(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            kind: MaskKind::Hidden { is_folder: true },
        }
    }

    pub(crate) fn withholds(&self) -> bool {
        matches!(self.kind, MaskKind::Hidden { .. } | MaskKind::Unreadable)
    }

    /// Whether it withholds `path`, or a folder above it.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        self.withholds() && path.starts_with(&self.path)
    }
}

/// The masks below `path`, parents first.
pub(super) fn for_listing(listing: &Listing, path: &Path) -> Vec<Mask> {
    let mut masks = Vec::new();
    gather(listing, &mut path.to_owned(), &mut masks);
    masks
}

/// Returns whether nothing in the folder can be read.
fn gather(listing: &Listing, path: &mut PathBuf, masks: &mut Vec<Mask>) -> bool {
    if listing.is_open {
        return false;
    }
    for (name, visibility, is_folder) in &listing.names.masked {
        let kind = if *visibility == Visibility::Hidden {
            MaskKind::Hidden { is_folder: *is_folder }
        } else {
            MaskKind::Unreadable
        };
        masks.push(Mask {
            path: path.join(name),
            kind,
        });
    }
    let mut all_closed = listing.names.readable.is_empty() && !listing.names.new_files_readable;
    for (name, visibility, below) in listing.folders() {
        path.push(name);
        match below.filter(|below| visibility == Visibility::Folder || below.shows_anything()) {
            Some(below) => {
                let at = masks.len();
                let closed = gather(below, path, masks);
                if closed || masks.len() > at {
                    let kind = MaskKind::Folder {
                        attributes: below.attributes,
                        closed,
                    };
                    masks.insert(
                        at,
                        Mask {
                            path: path.clone(),
                            kind,
                        },
                    );
                }
                all_closed &= closed;
            }
            None => masks.push(Mask::hidden_folder(&*path)),
        }
        path.pop();
    }
    all_closed
}
