//! The owner, mode, times and extended attributes of an open file, or of one name in an open folder.

use std::ffi::{OsStr, OsString};
use std::io;
use std::time::SystemTime;

use cap_std::fs::{Dir, File, Metadata, MetadataExt, Permissions, PermissionsExt};
use rustix::fs::{Access, AtFlags, Gid, Timespec, Timestamps, Uid};
use xattr::FileExt;

use super::errors::is_unsupported;
use super::process::is_root;
use crate::platform::time_at;

/// Device and inode.
pub(crate) fn identity_by_path(metadata: &std::fs::Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

pub(crate) fn mode(metadata: &Metadata) -> u32 {
    metadata.mode()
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

/// A file with several names is shared out among them.
pub(crate) fn bytes_on_disk(metadata: &Metadata) -> u64 {
    metadata.blocks() * 512 / if metadata.is_dir() { 1 } else { metadata.nlink().max(1) }
}

pub(crate) fn is_sparse(metadata: &Metadata) -> bool {
    metadata.blocks() * 512 < metadata.len()
}

#[expect(clippy::disallowed_methods, reason = "`name` is one entry of an open folder")]
pub(crate) fn may_read(folder: &Dir, name: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::accessat(folder, name, Access::READ_OK, AtFlags::EACCESS)?)
}

#[expect(clippy::disallowed_methods, reason = "`name` is one entry of an open folder")]
pub(crate) fn may_write(folder: &Dir, name: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::EACCESS)?)
}

/// Whether other users can change the folder, or read anything in it but the file `public`.
pub(crate) fn is_exposed(folder: &Dir, public: &str) -> io::Result<bool> {
    let mode = folder.dir_metadata()?.mode();
    let mut files = folder.entries()?.flatten().filter(|entry| entry.file_name() != public);
    Ok(mode & 0o077 != 0
        && (mode & 0o022 != 0 || files.any(|entry| entry.metadata().is_ok_and(|file| file.mode() & 0o077 != 0))))
}

/// Adds the mode bits that the owner needs to read a file or to change a folder. Returns whether any were missing.
pub(crate) fn open_up(folder: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<bool> {
    let needed = if metadata.is_dir() { 0o700 } else { 0o400 };
    if metadata.mode() & needed == needed || is_root() {
        return Ok(false);
    }
    folder
        .set_permissions(name, Permissions::from_mode(metadata.mode() | needed))
        .map(|()| true)
}

pub(crate) fn copy_owner(from: &Metadata, to: &File) -> io::Result<()> {
    set_owner(to, owner(from))
}

pub(crate) fn set_owner(file: &File, (user, group): (u32, u32)) -> io::Result<()> {
    if owner(&file.metadata()?) != (user, group) {
        rustix::fs::fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)))?;
    }
    Ok(())
}

/// Only root gives a file away. Anyone else's keeps the group that its folder gave it.
pub(crate) fn set_rights(file: &File, mode: u32, (user, group): (u32, u32)) -> io::Result<()> {
    if is_root() {
        rustix::fs::fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group)))?;
    }
    file.set_permissions(Permissions::from_mode(mode))
}

/// Does nothing unless this process is root's, since only root can give an entry away.
#[expect(
    clippy::disallowed_methods,
    reason = "`name` is one entry of an open folder, and is not followed"
)]
pub(super) fn set_link_owner(folder: &Dir, name: &OsStr, (user, group): (u32, u32)) -> io::Result<()> {
    if is_root() {
        rustix::fs::chownat(
            folder,
            name,
            Some(Uid::from_raw(user)),
            Some(Gid::from_raw(group)),
            AtFlags::SYMLINK_NOFOLLOW,
        )?;
    }
    Ok(())
}

#[expect(
    clippy::disallowed_methods,
    reason = "`name` is one entry of an open folder, and is not followed"
)]
pub(crate) fn copy_link_attributes(from: &Metadata, folder: &Dir, name: &OsStr) -> io::Result<()> {
    set_link_owner(folder, name, owner(from))?;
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

/// Gives `to` the extended attributes, ACL and mode of `from`. A file loses set-id bits and
/// capabilities, as it does when an ordinary user writes to it.
pub(crate) fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    const ACLS: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];
    let source = from.try_clone()?.into_std();
    let target = to.try_clone()?.into_std();
    let names: Vec<_> = match source.list_xattr() {
        Err(error) if is_unsupported(&error) => Vec::new(),
        listed => listed?.filter(|name| name != "security.capability").collect(),
    };
    for acl in ACLS {
        // An ACL inherited from the folder would let in people whom the original kept out.
        if target.get_xattr(acl).is_ok_and(|inherited| inherited.is_some()) {
            target.remove_xattr(acl)?;
        }
    }
    for name in names {
        let Some(value) = source.get_xattr(&name)? else {
            continue;
        };
        match target.set_xattr(&name, &value) {
            // Some disks hold no attributes. If an ACL were lost, the mode alone would let more people in.
            Err(error) if is_unsupported(&error) && !ACLS.iter().any(|acl| name == *acl) => {}
            // Security labels, and the marks that macOS keeps of a file's origin, are the system's to assign.
            Err(_)
                if ["security.", "com.apple."]
                    .iter()
                    .any(|own| name.as_encoded_bytes().starts_with(own.as_bytes())) => {}
            set => set?,
        }
    }
    let metadata = from.metadata()?;
    let kept = if metadata.is_dir() { 0o7777 } else { 0o1777 };
    to.set_permissions(Permissions::from_mode(metadata.mode() & kept))
}

/// The ACLs and the user's own extended attributes, sorted. The overlay's own are left out.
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
