//! The marks that overlayfs keeps in its layers.

use std::ffi::OsStr;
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

pub(crate) fn make_transparent(folder: &Dir) -> io::Result<()> {
    folder_as_file(folder)?.into_std().remove_xattr(OPAQUE)
}

#[cfg(target_os = "linux")]
#[expect(clippy::disallowed_methods, reason = "`name` is one entry of an open folder")]
pub(crate) fn make_whiteout(folder: &Dir, name: &OsStr) -> io::Result<()> {
    use rustix::fs::{FileType, Mode};
    Ok(rustix::fs::mknodat(
        folder,
        name,
        FileType::CharacterDevice,
        Mode::empty(),
        0,
    )?)
}

/// Keeps the kernel from forgetting the entry for as long as the result lives. It does not count as opening it.
#[cfg(target_os = "linux")]
#[expect(
    clippy::disallowed_methods,
    reason = "`name` is one entry of an open folder, and is not followed"
)]
pub(crate) fn pin_entry(folder: &Dir, name: &OsStr) -> io::Result<std::fs::File> {
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?.into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn make_whiteout(_: &Dir, _: &OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn pin_entry(_: &Dir, _: &OsStr) -> io::Result<std::fs::File> {
    Err(io::ErrorKind::Unsupported.into())
}
