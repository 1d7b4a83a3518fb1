//! Writes the overlay layer that hides what a command must not see.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, XattrFlags};

use crate::platform;
use crate::sandbox::view::{Mask, MaskKind};
use crate::workspace::Attributes;

/// Makes `layer`, to lie over `root`.
#[expect(
    clippy::disallowed_methods,
    reason = "the layer is on the helper's own tmpfs, and the substitutes are in the run's folder"
)]
pub(super) fn build_layer(layer: &Path, root: &Path, masks: &[Mask]) -> io::Result<()> {
    let place = |mask: &Mask| {
        mask.path
            .strip_prefix(root)
            .map(|within| layer.join(within))
            .map_err(io::Error::other)
    };
    let node = |at: &Path, kind| rustix::fs::mknodat(CWD, at, kind, Mode::empty(), 0);
    let mut opaque = HashSet::new();
    fs::create_dir(layer)?;
    for mask in masks {
        let at = place(mask)?;
        match &mask.kind {
            // In an opaque folder a whiteout hides nothing, and would itself be listed.
            MaskKind::Hidden { .. } if mask.path.ancestors().any(|folder| opaque.contains(folder)) => {}
            MaskKind::Hidden { .. } => node(&at, FileType::CharacterDevice)?,
            // A socket cannot be opened, whoever tries and whatever its mode becomes.
            MaskKind::Unreadable => node(&at, FileType::Socket)?,
            MaskKind::Folder { closed, .. } => {
                fs::create_dir(&at)?;
                // Before Linux 6.6 tmpfs has no such attribute, and the masks by name have to do.
                if *closed && rustix::fs::setxattr(&at, platform::OPAQUE, b"y", XattrFlags::empty()).is_ok() {
                    opaque.insert(mask.path.as_path());
                }
            }
            MaskKind::Substitute { source, .. } => drop(fs::copy(source, &at)?),
        }
    }
    // A folder of the overlay has the attributes of its topmost layer.
    for mask in masks.iter().rev() {
        if let MaskKind::Folder { attributes, .. } | MaskKind::Substitute { attributes, .. } = &mask.kind {
            set_attributes(&place(mask)?, attributes)?;
        }
    }
    Ok(())
}

#[expect(
    clippy::disallowed_methods,
    reason = "the path is in a mask layer, or is the run's upper layer"
)]
pub(super) fn set_attributes(path: &Path, attributes: &Attributes) -> io::Result<()> {
    // An ordinary user's namespace has no other owner to give.
    let _ = chown(path, Some(attributes.owner.0), Some(attributes.owner.1));
    File::open(path)?.set_modified(attributes.modified_time())?;
    fs::set_permissions(path, Permissions::from_mode(attributes.mode))
}
