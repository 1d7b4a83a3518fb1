//! Files and folders on Linux, macOS and their like.

mod layers;
mod paths;
mod process;
mod sharing;

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{
    DirBuilder, DirBuilderExt as _, File, Metadata, MetadataExt, OpenOptions, OpenOptionsExt, Permissions,
    PermissionsExt,
};
use rustix::fs::{Access, AtFlags, Gid, RenameFlags, Uid};
use rustix::io::Errno;
use xattr::FileExt;

pub(crate) use cap_std::fs::Dir;
pub(crate) use layers::*;
pub(crate) use paths::*;
pub(crate) use process::*;
pub(crate) use sharing::*;

/// Whether [`sync_disk`] reaches every file, so that a tree's files need no sync of their own. On macOS,
/// `sync` may return before the disk has them.
pub(crate) const SYNCS_WHOLE_DISKS: bool = cfg!(target_os = "linux");
/// Whether a folder can be renamed while something in it is open.
pub(crate) const RENAMES_OPEN_FOLDERS: bool = true;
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

/// Device and inode.
pub(crate) fn identity_by_path(metadata: &std::fs::Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

pub(crate) fn mode(metadata: &Metadata) -> u32 {
    metadata.mode()
}

pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // There std asks for F_FULLFSYNC, which only some kinds of disk have.
        Err(error) if cfg!(target_vendor = "apple") && is_missing_feature(&error) => Ok(rustix::fs::fsync(file)?),
        synced => synced,
    }
}

/// Has the disk begin on a file, so that its sync has less to wait for.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "this call has no safe wrapper")]
pub(crate) fn start_writing_out(file: &File) {
    // SAFETY: the descriptor is open, and the call takes no pointer. A failure shows at the sync.
    unsafe { libc::sync_file_range(std::os::fd::AsRawFd::as_raw_fd(file), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn start_writing_out(_file: &File) {}

pub(crate) fn sync_folder(folder: &Dir) -> io::Result<()> {
    sync_file(&folder_as_file(folder)?)
}

/// Flushes everything written to the disk that holds `folder`.
pub(crate) fn sync_disk(folder: &Dir) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(folder_as_file(folder)?)?;
    #[cfg(not(target_os = "linux"))]
    sync_folder(folder)?;
    Ok(())
}

/// These are two codes on macOS.
fn is_unsupported(error: &io::Error) -> bool {
    Errno::from_io_error(error).is_some_and(|code| [Errno::NOTSUP, Errno::OPNOTSUPP].contains(&code))
}

/// Whether the disk or the kernel does not know a call, or one of its flags.
pub(crate) fn is_missing_feature(error: &io::Error) -> bool {
    is_unsupported(error)
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::INVAL | Errno::NOSYS | Errno::NOTTY)
        )
}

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

pub(crate) fn create_link(target: &Path, (user, group): (u32, u32), folder: &Dir, name: &OsStr) -> io::Result<()> {
    folder.symlink_contents(target, name)?;
    if is_root() {
        let user = Uid::from_raw(user);
        let group = Gid::from_raw(group);
        rustix::fs::chownat(folder, name, Some(user), Some(group), AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(())
}

pub(crate) fn copy_link(from: &Dir, old: &OsStr, to: &Dir, new: &OsStr) -> io::Result<()> {
    to.symlink_contents(from.read_link_contents(old)?, new)
}

pub(crate) fn may_read(folder: &Dir, name: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::accessat(folder, name, Access::READ_OK, AtFlags::EACCESS)?)
}

pub(crate) fn may_write(folder: &Dir, name: &OsStr) -> io::Result<()> {
    Ok(rustix::fs::accessat(folder, name, Access::WRITE_OK, AtFlags::EACCESS)?)
}

/// Whether the handle is on a window into the kernel, such as procfs, rather than on stored files.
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

/// Whether other users can change the folder, or read anything in it but the file `public`.
pub(crate) fn is_exposed(folder: &Dir, public: &str) -> io::Result<bool> {
    let mode = folder.dir_metadata()?.mode();
    let mut files = folder.entries()?.flatten().filter(|entry| entry.file_name() != public);
    Ok(mode & 0o077 != 0
        && (mode & 0o022 != 0 || files.any(|entry| entry.metadata().is_ok_and(|file| file.mode() & 0o077 != 0))))
}

pub(crate) fn free_bytes(file: &File) -> io::Result<u64> {
    let disk = rustix::fs::fstatvfs(file)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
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
