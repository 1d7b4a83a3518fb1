//! Files and folders on Windows. `unix` says what each function is for.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "paths here are the operator's, or those of handles that are open already"
)]

mod acl;
mod dir;
mod layers;
mod paths;
mod process;
mod sys;

use std::ffi::OsStr;
use std::fs::TryLockError;
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileTypeExt, OpenOptionsExt};
use std::os::windows::io::AsHandle;
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{File, Metadata, MetadataExt, OpenOptions};
use windows_sys::Win32::Foundation as error;
use windows_sys::Win32::Storage::FileSystem::{
    FILE_APPEND_DATA, FILE_ATTRIBUTE_ENCRYPTED, FILE_ATTRIBUTE_HIDDEN, FILE_ATTRIBUTE_READONLY, FILE_ATTRIBUTE_SYSTEM,
    FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT, FILE_GENERIC_READ, FILE_GENERIC_WRITE, FILE_READ_DATA,
    FILE_SHARE_DELETE, FILE_SHARE_READ, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA, WRITE_DAC,
};

pub(crate) use dir::Dir;
pub(crate) use layers::*;
pub(crate) use paths::*;
pub(crate) use process::*;
pub(crate) use sys::Job;

/// Flushing a volume takes an administrator.
pub(crate) const SYNCS_WHOLE_DISKS: bool = false;
pub(crate) const RENAMES_OPEN_FOLDERS: bool = false;
pub(crate) const MAKE_PRIVATE: &str = "icacls FOLDER /inheritance:r /grant:r %USERNAME%:(OI)(CI)F";

/// Opens exactly this file or folder, with exactly these rights.
fn open_for(path: &Path, rights: u32) -> io::Result<std::fs::File> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    std::fs::OpenOptions::new()
        .access_mode(rights)
        .custom_flags(flags)
        .open(path)
}

/// A handle has only the rights that it was opened with.
fn reopen(handle: impl AsHandle, rights: u32) -> io::Result<std::fs::File> {
    open_for(&sys::final_path(handle)?, rights)
}

fn is_one_of(error: &io::Error, codes: &[u32]) -> bool {
    error
        .raw_os_error()
        .is_some_and(|code| codes.contains(&code.cast_unsigned()))
}

/// Some disks and shares cannot flush a folder, set space aside or keep an ACL.
fn unless_unsupported(done: io::Result<()>) -> io::Result<()> {
    let codes = [error::ERROR_INVALID_FUNCTION, error::ERROR_NOT_SUPPORTED];
    done.or_else(|error| if is_one_of(&error, &codes) { Ok(()) } else { Err(error) })
}

pub(crate) fn create_private_folders(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.is_dir()).collect();
    missing
        .into_iter()
        .rev()
        .try_for_each(|folder| match acl::create_private_folder(folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => Ok(()),
            made => made,
        })
}

pub(crate) fn create_private_folder(parent: &Dir, name: &OsStr) -> io::Result<()> {
    acl::create_private_folder(&parent.path_of(name)?)
}

/// The file inherits its folder's ACL, so it is private in a private folder.
pub(crate) fn private_file() -> OpenOptions {
    OpenOptions::new().create_new(true).clone()
}

pub(crate) fn for_owner_only(options: &OpenOptions) -> OpenOptions {
    options.clone()
}

pub(crate) fn open_entry(folder: &Dir, name: &OsStr) -> io::Result<File> {
    folder.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No))
}

pub(crate) fn folder_as_file(folder: &Dir) -> io::Result<File> {
    let to_change = reopen(folder, FILE_GENERIC_READ | FILE_WRITE_ATTRIBUTES);
    to_change
        .or_else(|_| reopen(folder, FILE_GENERIC_READ))
        .map(File::from_std)
}

/// A folder cannot be locked, so an empty stream on it stands in. Where none can be made, taking
/// the lock fails, as on a Unix disk without locks.
pub(crate) fn lockable_folder(parent: &Dir, name: impl AsRef<Path>) -> io::Result<std::fs::File> {
    let folder = parent.path_of(name)?;
    let mut stream = folder.clone().into_os_string();
    stream.push(":fsgate-lock");
    // Opening a stream of something missing would create that as a file.
    let itself = open_for(&folder, FILE_GENERIC_READ)?;
    Ok(std::fs::OpenOptions::new()
        .read(true)
        .append(true)
        .create(true)
        .open(stream)
        .unwrap_or(itself))
}

/// std's lock covers every byte, and Windows would refuse them to all other readers.
pub(crate) fn try_lock_file(file: &File) -> Result<(), TryLockError> {
    sys::try_lock_past_the_end(file).map_err(|error| match is_one_of(&error, &[error::ERROR_LOCK_VIOLATION]) {
        true => TryLockError::WouldBlock,
        false => TryLockError::Error(error),
    })
}

pub(crate) fn lock_needs_write_access(_: &io::Error) -> bool {
    false
}

pub(crate) fn try_lock_read_only(file: &File) -> Result<(), TryLockError> {
    try_lock_file(file)
}

/// An open that does not share write access fails while anyone has that.
pub(crate) fn has_writer(file: &File) -> Option<bool> {
    let mut options = std::fs::OpenOptions::new();
    options
        .access_mode(FILE_READ_DATA)
        .share_mode(FILE_SHARE_READ | FILE_SHARE_DELETE);
    match options.open(sys::final_path(file).ok()?) {
        Ok(_) => Some(false),
        Err(error) => is_one_of(&error, &[error::ERROR_SHARING_VIOLATION]).then_some(true),
    }
}

/// Windows enforces such locks itself.
pub(crate) fn has_range_lock(_: &File) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn files_open_for_writing() -> std::collections::HashMap<(u64, u64), bool> {
    Default::default()
}

pub(crate) fn is_missing_feature(error: &io::Error) -> bool {
    error.kind() == ErrorKind::Unsupported
}

pub(crate) fn start_writing_out(_: &File) {}

pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    // Flushing takes write access, which the handle of a folder lacks.
    if file.metadata()?.is_dir() {
        unless_unsupported(reopen(file, FILE_APPEND_DATA)?.sync_all())
    } else {
        file.sync_all()
    }
}

pub(crate) fn set_owner(_: &File, _: (u32, u32)) -> io::Result<()> {
    Ok(())
}

pub(crate) fn create_link(target: &Path, _: (u32, u32), folder: &Dir, name: &OsStr) -> io::Result<()> {
    let link = folder.path_of(name)?;
    if folder.path_of(".")?.join(target).is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    }
}

pub(crate) fn truncate(file: &File, length: u64) -> io::Result<()> {
    reopen(file, FILE_GENERIC_WRITE)?.set_len(length)
}

/// A path does not tell it. A folder that is open cannot lose its name here, either.
pub(crate) fn identity_by_path(_: &std::fs::Metadata) -> Option<(u64, u64)> {
    None
}

/// The nearest Unix mode: a kind, and whether the entry is marked read-only.
pub(crate) fn mode(metadata: &Metadata) -> u32 {
    match (metadata.is_dir(), metadata.permissions().readonly()) {
        (true, _) => 0o040_777,
        (false, true) => 0o100_444,
        (false, false) => 0o100_666,
    }
}

pub(crate) fn sync_folder(folder: &Dir) -> io::Result<()> {
    let writable = reopen(folder, FILE_WRITE_DATA).or_else(|_| reopen(folder, FILE_APPEND_DATA))?;
    unless_unsupported(writable.sync_all())
}

pub(crate) fn sync_disk(folder: &Dir) -> io::Result<()> {
    sync_folder(folder)
}

pub(crate) fn rename_no_clobber(from: &Dir, old: &OsStr, to: &Dir, new: &OsStr) -> io::Result<()> {
    sys::rename_no_clobber(&from.path_of(old)?, &to.path_of(new)?)
}

pub(crate) fn copy_link(from: &Dir, old: &OsStr, to: &Dir, new: &OsStr) -> io::Result<()> {
    let target = from.read_link_contents(old)?;
    let link = to.path_of(new)?;
    let made = if from.path_of(old)?.symlink_metadata()?.file_type().is_symlink_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    };
    made.map_err(|error| match is_one_of(&error, &[error::ERROR_PRIVILEGE_NOT_HELD]) {
        true => io::Error::other("Windows lets this user copy a link only in Developer Mode"),
        false => error,
    })
}

pub(crate) fn may_read(folder: &Dir, name: &OsStr) -> io::Result<()> {
    open_for(&folder.path_of(name)?, FILE_READ_DATA).map(drop)
}

pub(crate) fn may_write(folder: &Dir, name: &OsStr) -> io::Result<()> {
    open_for(&folder.path_of(name)?, FILE_WRITE_DATA).map(drop)
}

/// Windows shows its devices only under names that the path rules refuse.
pub(crate) fn is_kernel_view(_handle: impl AsHandle) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn reserve_space(file: &File, _from: u64, length: u64) -> io::Result<()> {
    // Less than the file holds would cut it short.
    let length = length.max(file.metadata()?.len());
    unless_unsupported(sys::allocate(reopen(file, FILE_GENERIC_WRITE)?, length))
}

pub(crate) fn is_exposed(folder: &Dir, _public: &str) -> io::Result<bool> {
    acl::admits_everyone(folder)
}

pub(crate) fn free_bytes(file: &File) -> io::Result<u64> {
    let path = sys::final_path(file)?;
    sys::free_bytes(if file.metadata()?.is_dir() {
        &path
    } else {
        path.parent().unwrap_or(&path)
    })
}

/// Only a privileged process can give a file away, and it is the ACL that lets people in.
pub(crate) fn copy_owner(_from: &Metadata, _to: &File) -> io::Result<()> {
    Ok(())
}

/// Gives `to` the ACL of `from`, and its read-only, hidden and system marks.
pub(crate) fn copy_attributes(from: &File, to: &File) -> io::Result<()> {
    let wanted = from.metadata()?.file_attributes();
    let now = to.metadata()?.file_attributes();
    if wanted & !now & FILE_ATTRIBUTE_ENCRYPTED != 0 {
        return Err(io::Error::other(
            "it is encrypted, but its new copy would not be; encrypt the whole folder",
        ));
    }
    unless_unsupported(acl::copy(from, reopen(to, FILE_GENERIC_READ | WRITE_DAC)?))?;
    match wanted & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_HIDDEN | FILE_ATTRIBUTE_SYSTEM) {
        0 => Ok(()),
        marks => sys::set_attributes(to, now | marks),
    }
}
