//! Opens an entry again, with other rights or through its driver, by the path of a handle that is open already.

use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsHandle;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT,
};

use super::sys;
use crate::platform::windows_reparse::is_served_by_filter;

/// Opens exactly this file or folder, with exactly these rights.
pub(super) fn open_for(path: &Path, rights: u32) -> io::Result<std::fs::File> {
    open_with_flags(path, rights, FILE_FLAG_OPEN_REPARSE_POINT)
}

#[expect(
    clippy::disallowed_types,
    reason = "the path is an open handle's own, with plain names added"
)]
fn open_with_flags(path: &Path, rights: u32, flags: u32) -> io::Result<std::fs::File> {
    std::fs::OpenOptions::new()
        .access_mode(rights)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS | flags)
        .open(path)
}

/// A handle has only the rights that it was opened with.
pub(super) fn reopen(handle: impl AsHandle, rights: u32) -> io::Result<std::fs::File> {
    let opened = open_for(&sys::final_path(handle)?, rights)?;
    through_filter(opened, |path| open_with_flags(path, rights, 0))
}

/// `opened` was opened without following reparse points. If a driver supplies its contents, this has `open_following`
/// open it again, and makes sure that this led to the same entry.
pub(super) fn through_filter<H: AsHandle>(
    opened: H,
    open_following: impl FnOnce(&Path) -> io::Result<H>,
) -> io::Result<H> {
    let before = sys::information(&opened)?;
    if !is_served_by_filter(before.dwFileAttributes, || sys::reparse_tag(&opened))? {
        return Ok(opened);
    }
    let served = open_following(&sys::final_path(&opened)?)?;
    let identity =
        |info: BY_HANDLE_FILE_INFORMATION| (info.dwVolumeSerialNumber, info.nFileIndexHigh, info.nFileIndexLow);
    if identity(sys::information(&served)?) == identity(before) {
        Ok(served)
    } else {
        Err(io::Error::other(
            "it is a reparse point that leads to another file; name that file instead",
        ))
    }
}
