//! Writes the overlay layers that hide what a command must not see.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, XattrFlags};

use super::stand_ins;
use crate::platform;
use crate::sandbox::view::{Mask, MaskKind};
use crate::workspace::Attributes;

/// Makes the layers to lie over `root`, in the new folder `in_memory`, and returns them from the top down. `on_disk` is
/// a free name, for what tmpfs cannot hold.
#[expect(
    clippy::disallowed_methods,
    reason = "the layers are on the helper's own tmpfs, and the substitutes are in the run's folder"
)]
pub(super) fn build_layers(in_memory: &Path, on_disk: &Path, root: &Path, masks: &[Mask]) -> io::Result<Vec<PathBuf>> {
    let top = in_memory.join("top");
    // An opaque folder hides every layer below its own, so these lie below the stand-ins.
    let bottom = in_memory.join("bottom");
    let mut opaque = HashSet::new();
    let mut closed_files = Vec::new();
    fs::create_dir_all(&top)?;
    for mask in masks {
        let within = mask.path.strip_prefix(root).map_err(io::Error::other)?;
        let at = top.join(within);
        match &mask.kind {
            // In an opaque folder a whiteout hides nothing, and might itself be listed.
            MaskKind::Hidden { .. } if mask.path.ancestors().any(|folder| opaque.contains(folder)) => {}
            MaskKind::Hidden { .. } => rustix::fs::mknodat(CWD, &at, FileType::CharacterDevice, Mode::empty(), 0)?,
            MaskKind::Unreadable => closed_files.push(within),
            MaskKind::Folder { closed: false, .. } => fs::create_dir(&at)?,
            MaskKind::Folder { closed: true, .. } => {
                fs::create_dir(&at)?;
                let below = bottom.join(within);
                fs::create_dir_all(&below)?;
                // Before Linux 6.6 tmpfs has no such attribute, and the masks by name have to do.
                if rustix::fs::setxattr(&below, platform::OPAQUE, b"y", XattrFlags::empty()).is_ok() {
                    opaque.insert(mask.path.as_path());
                }
            }
            MaskKind::Substitute { source, .. } => drop(fs::copy(source, &at)?),
        }
    }
    // A folder of the overlay has the attributes of its topmost layer.
    for mask in masks.iter().rev() {
        if let MaskKind::Folder { attributes, .. } | MaskKind::Substitute { attributes, .. } = &mask.kind {
            let within = mask.path.strip_prefix(root).map_err(io::Error::other)?;
            set_attributes(&top.join(within), attributes)?;
        }
    }
    let mut layers = vec![top];
    if !closed_files.is_empty() {
        layers.push(stand_ins::build_layer(in_memory, on_disk, &closed_files)?);
    }
    if !opaque.is_empty() {
        layers.push(bottom);
    }
    Ok(layers)
}

#[expect(clippy::disallowed_methods, reason = "the path is in a mask layer")]
fn set_attributes(path: &Path, attributes: &Attributes) -> io::Result<()> {
    // An ordinary user's namespace has no other owner to give.
    let _ = chown(path, Some(attributes.owner.0), Some(attributes.owner.1));
    File::open(path)?.set_modified(attributes.modified_time())?;
    fs::set_permissions(path, Permissions::from_mode(attributes.mode))
}
