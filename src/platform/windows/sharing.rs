//! What other processes do with a file: their locks, and whether they have it open for writing.

use std::fs::TryLockError;
use std::io;
use std::os::windows::fs::OpenOptionsExt;

use cap_std::fs::File;
use windows_sys::Win32::Foundation as error;
use windows_sys::Win32::Storage::FileSystem::{FILE_READ_DATA, FILE_SHARE_DELETE, FILE_SHARE_READ};

use super::errors::is_one_of;
use super::sys;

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
#[expect(
    clippy::disallowed_types,
    reason = "this opens the same file again, and reads nothing"
)]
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
