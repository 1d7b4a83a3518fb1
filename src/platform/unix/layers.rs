//! Reading an overlay's upper layer, and giving a copy what a command gave the original.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{Dir, File, FileTypeExt, Metadata, MetadataExt, Permissions, PermissionsExt};
use rustix::fs::{Access, AtFlags, Gid, RenameFlags, Timespec, Timestamps, Uid};
use xattr::FileExt;

use super::{folder_as_file, is_unsupported};
use crate::platform::time_at;

/// Marks a folder that hides the folders of the same name in the layers below.
pub(crate) const OPAQUE: &str = "user.overlay.opaque";

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[expect(clippy::disallowed_methods, reason = "the operator names the folders on PATH")]
pub(crate) fn is_program(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, Access::EXEC_OK).is_ok()
}

/// The program that the word `name` stands for in `folder`.
pub(crate) fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(name)).filter(|file| is_program(file))
}

#[expect(clippy::disallowed_methods, reason = "both paths are the gateway's own")]
pub(crate) fn link_to_folder(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// User and group.
pub(crate) fn owner(metadata: &Metadata) -> (u32, u32) {
    (metadata.uid(), metadata.gid())
}

/// In the form that [`time_at`] takes.
pub(crate) fn modified(metadata: &Metadata) -> (i64, i64) {
    (metadata.mtime(), metadata.mtime_nsec())
}

/// When the entry last changed in any way. Nobody can set this time.
pub(crate) fn change_time(metadata: &Metadata) -> SystemTime {
    time_at((metadata.ctime(), metadata.ctime_nsec()))
}

pub(crate) fn is_whiteout(metadata: &Metadata) -> bool {
    metadata.file_type().is_char_device() && metadata.rdev() == 0
}

pub(crate) fn is_opaque(folder: &Dir) -> io::Result<bool> {
    Ok(folder_as_file(folder)?
        .into_std()
        .get_xattr(OPAQUE)?
        .is_some_and(|value| value == b"y"))
}

/// Whether the overlay made this file from a lower one, rather than the command from nothing.
pub(crate) fn is_copied_up(file: File) -> bool {
    !matches!(file.into_std().get_xattr("user.overlay.origin"), Ok(None))
}

pub(crate) fn is_sparse(metadata: &Metadata) -> bool {
    metadata.blocks() * 512 < metadata.len()
}

/// Lets the owner into a file or folder whose mode shuts them out. Returns whether it did.
pub(crate) fn open_up(folder: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<bool> {
    let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
    if metadata.mode() & needed == needed || is_root() {
        return Ok(false);
    }
    folder
        .set_permissions(name, Permissions::from_mode(metadata.mode() | needed))
        .map(|()| true)
}

/// Trades two entries' names in one step.
pub(crate) fn exchange(folder: &Dir, one: &OsStr, other: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(
        folder,
        one,
        folder,
        other,
        RenameFlags::EXCHANGE,
    )?)
}

/// Only root gives a file away. Anyone else's keeps the group that its folder gave it.
pub(crate) fn set_rights(file: &File, mode: u32, (user, group): (u32, u32)) -> io::Result<()> {
    if is_root() {
        rustix::fs::fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)))?;
    }
    file.set_permissions(Permissions::from_mode(mode))
}

pub(crate) fn copy_link_attributes(from: &Metadata, folder: &Dir, name: &OsStr) -> io::Result<()> {
    if is_root() {
        let user = Uid::from_raw(from.uid());
        let group = Gid::from_raw(from.gid());
        rustix::fs::chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?;
    }
    let times = Timestamps {
        last_access: Timespec {
            tv_sec: from.atime(),
            tv_nsec: from.atime_nsec(),
        },
        last_modification: Timespec {
            tv_sec: from.mtime(),
            tv_nsec: from.mtime_nsec(),
        },
    };
    Ok(rustix::fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// The ACLs and the user's own extended attributes, sorted. The overlay's notes are left out.
pub(crate) fn user_attributes(file: &File) -> io::Result<Vec<(OsString, Vec<u8>)>> {
    let file = file.try_clone()?.into_std();
    let is_users = |name: &OsString| {
        let name = name.as_encoded_bytes();
        name.starts_with(b"system.posix_acl_") || (name.starts_with(b"user.") && !name.starts_with(b"user.overlay."))
    };
    let mut names: Vec<OsString> = match file.list_xattr() {
        Err(error) if is_unsupported(&error) => Vec::new(),
        listed => listed?.filter(is_users).collect(),
    };
    names.sort();
    names
        .into_iter()
        .map(|name| Ok((name.clone(), file.get_xattr(name)?.unwrap_or_default())))
        .collect()
}

pub(crate) fn carry_extended_attributes(from: &File, to: &File) -> io::Result<()> {
    set_user_attributes(to, &user_attributes(from)?)
}

pub(crate) fn set_user_attributes(file: &File, attributes: &[(OsString, Vec<u8>)]) -> io::Result<()> {
    for (name, value) in attributes {
        match file.try_clone()?.into_std().set_xattr(name, value) {
            Err(error) if is_unsupported(&error) => {}
            set => set?,
        }
    }
    Ok(())
}
