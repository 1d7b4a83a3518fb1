//! What commands need of files. There is no overlay here, so nothing is ever read from one or landed.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::{File, Metadata, MetadataExt};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_READONLY, FILE_ATTRIBUTE_SPARSE_FILE, FILE_WRITE_ATTRIBUTES,
};

use super::{Dir, open_for, sys};
use crate::platform::time_at;

/// In the order that they are looked for.
const PROGRAM_EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

fn needs_linux<T>() -> io::Result<T> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "only Linux can land a command's changes; use --sandbox off",
    ))
}

pub(crate) fn is_root() -> bool {
    false
}

pub(crate) fn is_program(file: &Path) -> bool {
    let is_known = |found: &OsStr| PROGRAM_EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known));
    file.extension().is_some_and(is_known) && file.is_file()
}

pub(crate) fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let extended = PROGRAM_EXTENSIONS.iter().map(|extension| format!("{name}.{extension}"));
    [name.into()]
        .into_iter()
        .chain(extended)
        .map(|name| folder.join(name))
        .find(|file| is_program(file))
}

pub(crate) fn link_to_folder(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_dir(target, link)
}

/// Windows does not number its users.
pub(crate) fn owner(_: &Metadata) -> (u32, u32) {
    (0, 0)
}

pub(crate) fn modified(metadata: &Metadata) -> (i64, i64) {
    // Windows counts tenths of a microsecond from 1601.
    let ticks = metadata.last_write_time().cast_signed();
    (ticks / 10_000_000 - 11_644_473_600, ticks % 10_000_000 * 100)
}

pub(crate) fn change_time(metadata: &Metadata) -> SystemTime {
    time_at(modified(metadata))
}

pub(crate) fn is_whiteout(_: &Metadata) -> bool {
    false
}

pub(crate) fn is_copied_up(_: File) -> bool {
    false
}

pub(crate) fn is_sparse(metadata: &Metadata) -> bool {
    metadata.file_attributes() & FILE_ATTRIBUTE_SPARSE_FILE != 0
}

/// A folder that is marked read-only cannot be removed.
pub(crate) fn open_up(folder: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<bool> {
    if !metadata.permissions().readonly() {
        return Ok(false);
    }
    sys::set_attributes(
        open_for(&folder.path_of(name)?, FILE_WRITE_ATTRIBUTES)?,
        FILE_ATTRIBUTE_NORMAL,
    )
    .map(|()| true)
}

pub(crate) fn is_opaque(_: &Dir) -> io::Result<bool> {
    needs_linux()
}

pub(crate) fn exchange(_: &Dir, _: &OsStr, _: &OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Of a mode, Windows has only the read-only mark.
pub(crate) fn set_rights(file: &File, mode: u32, _: (u32, u32)) -> io::Result<()> {
    if mode & 0o200 == 0 {
        sys::set_attributes(file, FILE_ATTRIBUTE_READONLY)
    } else {
        Ok(())
    }
}

pub(crate) fn copy_link_attributes(_: &Metadata, _: &Dir, _: &OsStr) -> io::Result<()> {
    needs_linux()
}

pub(crate) fn user_attributes(_: &File) -> io::Result<Vec<(OsString, Vec<u8>)>> {
    Ok(Vec::new())
}

pub(crate) fn set_user_attributes(_: &File, _: &[(OsString, Vec<u8>)]) -> io::Result<()> {
    Ok(())
}

pub(crate) fn carry_extended_attributes(from: &File, to: &File) -> io::Result<()> {
    super::copy_attributes(from, to)
}
