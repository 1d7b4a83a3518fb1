//! Opens an entry again with other rights, by the path of a handle that is open already.

use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsHandle;
use std::path::Path;

use windows_sys::Win32::Storage::FileSystem::{FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT};

use super::sys;

/// Opens exactly this file or folder, with exactly these rights.
#[expect(
    clippy::disallowed_types,
    reason = "the path is an open handle's own, with plain names added"
)]
pub(super) fn open_for(path: &Path, rights: u32) -> io::Result<std::fs::File> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    std::fs::OpenOptions::new()
        .access_mode(rights)
        .custom_flags(flags)
        .open(path)
}

/// A handle has only the rights that it was opened with.
pub(super) fn reopen(handle: impl AsHandle, rights: u32) -> io::Result<std::fs::File> {
    open_for(&sys::final_path(handle)?, rights)
}
