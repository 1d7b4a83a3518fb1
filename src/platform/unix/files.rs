//! Creates, opens, renames and sizes files. All but [`create_private_folders`] work on open handles.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, DirBuilder, DirBuilderExt as _, File, OpenOptions, OpenOptionsExt};
use rustix::fs::RenameFlags;
use rustix::io::Errno;

use super::attributes::set_link_owner;
use super::errors::is_missing_feature;

/// Whether a folder can be renamed while something in it is open.
pub(crate) const RENAMES_OPEN_FOLDERS: bool = true;

/// The command that messages suggest for making a folder private.
pub(crate) const MAKE_PRIVATE: &str = "chmod 700";

#[expect(clippy::disallowed_types, reason = "the operator names these folders")]
pub(crate) fn create_private_folders(path: &Path) -> io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn create_private_folder(parent: &Dir, name: &OsStr) -> io::Result<()> {
    parent.create_dir_with(name, DirBuilder::new().mode(0o700))
}

/// Options that create a new file for its owner alone.
pub(crate) fn private_file() -> OpenOptions {
    for_owner_only(OpenOptions::new().create_new(true))
}

pub(crate) fn for_owner_only(options: &OpenOptions) -> OpenOptions {
    options.clone().mode(0o600).clone()
}

/// Opens exactly this entry: never through a link, never waiting on a FIFO.
pub(crate) fn open_entry(folder: &Dir, name: &OsStr) -> io::Result<File> {
    folder.open_with(
        name,
        OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true),
    )
}

/// The inode number of an entry of `_folder`. The listing has it, so this takes no system call.
pub(crate) fn listed_inode(_folder: &Dir, entry: &cap_std::fs::DirEntry) -> io::Result<u64> {
    Ok(std::os::unix::fs::DirEntryExt::ino(entry))
}

/// A `Dir` may be a path-only descriptor, which cannot be synced, locked or given attributes.
pub(crate) fn folder_as_file(folder: &Dir) -> io::Result<File> {
    folder.open(".")
}

/// Opens the folder `name`, which may be `.`, to take locks on it.
pub(crate) fn lockable_folder(parent: &Dir, name: impl AsRef<Path>) -> io::Result<std::fs::File> {
    parent.open(name).map(File::into_std)
}

/// Sets the length of a file that is open for appending.
pub(crate) fn truncate(file: &File, length: u64) -> io::Result<()> {
    file.set_len(length)
}

#[expect(clippy::disallowed_methods, reason = "each name is one entry of an open folder")]
pub(crate) fn rename_no_clobber(from: &Dir, old: &OsStr, to: &Dir, new: &OsStr) -> io::Result<()> {
    match rustix::fs::renameat_with(from, old, to, new, RenameFlags::NOREPLACE).map_err(io::Error::from) {
        Err(error) if is_missing_feature(&error) => {}
        renamed => return renamed,
    }
    // NFS and some FUSE disks lack the flag. A link fails on a taken name just as well, and so does making an empty
    // entry for the rename to replace.
    if from.symlink_metadata(old)?.is_dir() {
        to.create_dir(new)?;
        return from.rename(old, to, new).inspect_err(|_| drop(to.remove_dir(new)));
    }
    match from.hard_link(old, to, new) {
        Ok(()) => from.remove_file(old).inspect_err(|_| drop(to.remove_file(new))),
        Err(error) if is_missing_feature(&error) || error.kind() == io::ErrorKind::PermissionDenied => {
            to.open_with(new, private_file().write(true))?;
            from.rename(old, to, new).inspect_err(|_| drop(to.remove_file(new)))
        }
        Err(error) => Err(error),
    }
}

/// Swaps two entries' names atomically.
#[expect(clippy::disallowed_methods, reason = "each name is one entry of an open folder")]
pub(crate) fn exchange(folder: &Dir, one: &OsStr, other: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(
        folder,
        one,
        folder,
        other,
        RenameFlags::EXCHANGE,
    )?)
}

/// Whether a rename in `_folder` can take the place of a file that is open.
pub(crate) fn replaces_open_files(_folder: &Dir) -> bool {
    true
}

pub(crate) fn create_link(target: &Path, owner: (u32, u32), folder: &Dir, name: &OsStr) -> io::Result<()> {
    folder.symlink_contents(target, name)?;
    set_link_owner(folder, name, owner)
}

pub(crate) fn copy_link(from: &Dir, old: &OsStr, to: &Dir, new: &OsStr) -> io::Result<()> {
    to.symlink_contents(from.read_link_contents(old)?, new)
}

/// Whether the handle is on a pseudo file system, such as procfs, rather than on stored files.
#[cfg(target_os = "linux")]
pub(crate) fn is_kernel_view(handle: impl std::os::fd::AsFd) -> io::Result<bool> {
    const KINDS: [u32; 17] = [
        0x9fa0,      // proc
        0x6265_6572, // sysfs
        0x6462_6720, // debugfs
        0x7472_6163, // tracefs
        0x7363_6673, // securityfs
        0xf97c_ff8c, // selinuxfs
        0x4341_5d53, // smackfs
        0x0027_e0eb, // cgroup
        0x6367_7270, // cgroup2
        0x6265_6570, // configfs
        0xcafe_4a11, // bpf
        0x1cd1,      // devpts
        0x6165_676c, // pstore
        0xde5e_81e4, // efivarfs
        0x4249_4e4d, // binfmt_misc
        0x6573_5543, // fusectl
        0x1980_0202, // mqueue
    ];
    Ok(KINDS.contains(&(rustix::fs::fstatfs(handle)?.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_kernel_view(_handle: impl std::os::fd::AsFd) -> io::Result<bool> {
    Ok(false)
}

/// Sets disk space aside for `file` to grow to `length`, without changing its length.
#[cfg_attr(
    not(target_os = "linux"),
    expect(unused_variables, reason = "only Linux sets space aside")
)]
pub(crate) fn reserve_space(file: &File, from: u64, length: u64) -> io::Result<()> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
    if limit.is_some_and(|limit| length > limit) {
        return Err(Errno::FBIG.into());
    }
    #[cfg(target_os = "linux")]
    match rustix::fs::fallocate(file, rustix::fs::FallocateFlags::KEEP_SIZE, from, length - from) {
        Err(Errno::OPNOTSUPP) => {}
        done => done?,
    }
    Ok(())
}

pub(crate) fn free_bytes(file: &File) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(file)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}
