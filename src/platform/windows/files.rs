//! Creates, opens, renames and sizes files. All but [`create_private_folders`] start from open handles.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::windows::fs::FileTypeExt;
use std::os::windows::io::AsHandle;
use std::path::Path;

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{File, OpenOptions};
use windows_sys::Win32::Foundation as error;
use windows_sys::Win32::Storage::FileSystem::{FILE_GENERIC_READ, FILE_GENERIC_WRITE, FILE_WRITE_ATTRIBUTES};

use super::dir::Dir;
use super::errors::{is_one_of, unless_unsupported};
use super::reopen::{open_for, reopen};
use super::{acl, sys};

pub(crate) const RENAMES_OPEN_FOLDERS: bool = false;

pub(crate) const MAKE_PRIVATE: &str = "icacls FOLDER /inheritance:r /grant:r %USERNAME%:(OI)(CI)F";

#[expect(clippy::disallowed_methods, reason = "the operator names these folders")]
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
#[expect(clippy::disallowed_types, reason = "the path is that of a stream on an open folder")]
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

pub(crate) fn truncate(file: &File, length: u64) -> io::Result<()> {
    reopen(file, FILE_GENERIC_WRITE)?.set_len(length)
}

pub(crate) fn rename_no_clobber(from: &Dir, old: &OsStr, to: &Dir, new: &OsStr) -> io::Result<()> {
    sys::rename_no_clobber(&from.path_of(old)?, &to.path_of(new)?)
}

pub(crate) fn exchange(_: &Dir, _: &OsStr, _: &OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// NTFS can. FAT, most shares and Wine cannot.
pub(crate) fn replaces_open_files(folder: &Dir) -> bool {
    const FILE_SUPPORTS_POSIX_UNLINK_RENAME: u32 = 0x400;
    sys::volume_flags(folder).is_ok_and(|flags| flags & FILE_SUPPORTS_POSIX_UNLINK_RENAME != 0)
}

#[expect(
    clippy::disallowed_methods,
    reason = "the link goes in an open folder, and only its target's kind is read"
)]
pub(crate) fn create_link(target: &Path, _: (u32, u32), folder: &Dir, name: &OsStr) -> io::Result<()> {
    let link = folder.path_of(name)?;
    if folder.path_of(".")?.join(target).is_dir() {
        std::os::windows::fs::symlink_dir(target, link)
    } else {
        std::os::windows::fs::symlink_file(target, link)
    }
}

#[expect(clippy::disallowed_methods, reason = "both links are entries of open folders")]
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

/// Windows shows its devices only under names that the path rules refuse.
pub(crate) fn is_kernel_view(_handle: impl AsHandle) -> io::Result<bool> {
    Ok(false)
}

pub(crate) fn reserve_space(file: &File, _from: u64, length: u64) -> io::Result<()> {
    // Less than the file holds would cut it short.
    let length = length.max(file.metadata()?.len());
    unless_unsupported(sys::allocate(reopen(file, FILE_GENERIC_WRITE)?, length))
}

pub(crate) fn free_bytes(file: &File) -> io::Result<u64> {
    let path = sys::final_path(file)?;
    sys::free_bytes(if file.metadata()?.is_dir() {
        &path
    } else {
        path.parent().unwrap_or(&path)
    })
}
