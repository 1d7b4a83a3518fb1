//! The marks that overlayfs keeps in its layers.

use std::io;

use cap_std::fs::{Dir, File, FileTypeExt, Metadata, MetadataExt};
use xattr::FileExt;

use super::files::folder_as_file;

/// Marks a folder that hides the folders of the same name in the layers below.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";

/// Whether the entry records that the one of this name in the layers below was deleted.
pub(crate) fn is_whiteout(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device() && metadata.rdev() == 0
}

pub(crate) fn is_opaque(folder: &Dir) -> io::Result<bool> {
    Ok(folder_as_file(folder)?
        .into_std()
        .get_xattr(OPAQUE)?
        .is_some_and(|value| value == b"y"))
}

pub(crate) fn make_opaque(folder: &Dir) -> io::Result<()> {
    folder_as_file(folder)?.into_std().set_xattr(OPAQUE, b"y")
}

/// Whether the overlay made this file from a lower one, rather than the command from nothing.
pub(crate) fn is_copied_up(file: File) -> bool {
    !matches!(file.into_std().get_xattr("user.overlay.origin"), Ok(None))
}
