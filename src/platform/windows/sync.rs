//! Makes writes durable.

use std::io;

use cap_std::fs::File;
use windows_sys::Win32::Storage::FileSystem::{FILE_APPEND_DATA, FILE_WRITE_DATA};

use super::dir::Dir;
use super::errors::unless_unsupported;
use super::reopen::reopen;

/// Flushing a volume takes an administrator.
pub(crate) const SYNCS_WHOLE_DISKS: bool = false;

pub(crate) fn sync_file(file: &File) -> io::Result<()> {
    // Flushing takes write access, which the handle of a folder lacks.
    if file.metadata()?.is_dir() {
        unless_unsupported(reopen(file, FILE_APPEND_DATA)?.sync_all())
    } else {
        file.sync_all()
    }
}

pub(crate) fn start_writing_out(_: &File) {}

pub(crate) fn sync_folder(folder: &Dir) -> io::Result<()> {
    let writable = reopen(folder, FILE_WRITE_DATA).or_else(|_| reopen(folder, FILE_APPEND_DATA))?;
    unless_unsupported(writable.sync_all())
}

pub(crate) fn sync_disk(folder: &Dir) -> io::Result<()> {
    sync_folder(folder)
}
