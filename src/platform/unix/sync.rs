//! Makes writes durable.

use std::io;

use cap_std::fs::{Dir, File};

use super::errors::is_missing_feature;
use super::files::folder_as_file;

/// Whether [`sync_disk`] reaches every file, so that a tree's files need no sync of their own. On macOS,
/// `sync` may return before the disk has them.
pub(crate) const SYNCS_WHOLE_DISKS: bool = cfg!(target_os = "linux");

pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // On macOS std asks for F_FULLFSYNC, which only some kinds of disk have.
        Err(error) if cfg!(target_vendor = "apple") && is_missing_feature(&error) => Ok(rustix::fs::fsync(file)?),
        synced => synced,
    }
}

/// Starts writing the file to disk, so that a later sync has less to wait for.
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
