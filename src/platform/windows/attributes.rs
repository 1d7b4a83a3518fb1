//! The ACL, marks and times of an open file, or of one name in an open folder.

use std::ffi::{OsStr, OsString};
use std::io;
use std::time::SystemTime;

use cap_std::fs::{File, Metadata, MetadataExt};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ATTRIBUTE_ENCRYPTED, FILE_ATTRIBUTE_HIDDEN, FILE_ATTRIBUTE_NORMAL, FILE_ATTRIBUTE_READONLY,
    FILE_ATTRIBUTE_SPARSE_FILE, FILE_ATTRIBUTE_SYSTEM, FILE_GENERIC_READ, FILE_READ_DATA, FILE_WRITE_ATTRIBUTES,
    FILE_WRITE_DATA, WRITE_DAC,
};

use super::dir::Dir;
use super::errors::unless_unsupported;
use super::reopen::{open_for, reopen};
use super::{acl, sys};
use crate::platform::time_at;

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

pub(crate) fn is_sparse(metadata: &Metadata) -> bool {
    metadata.file_attributes() & FILE_ATTRIBUTE_SPARSE_FILE != 0
}

pub(crate) fn may_read(folder: &Dir, name: &OsStr) -> io::Result<()> {
    open_for(&folder.path_of(name)?, FILE_READ_DATA).map(drop)
}

pub(crate) fn may_write(folder: &Dir, name: &OsStr) -> io::Result<()> {
    open_for(&folder.path_of(name)?, FILE_WRITE_DATA).map(drop)
}

pub(crate) fn is_exposed(folder: &Dir, _public: &str) -> io::Result<bool> {
    acl::admits_everyone(folder)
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

/// Only a privileged process can give a file away, and it is the ACL that lets people in.
pub(crate) fn copy_owner(_from: &Metadata, _to: &File) -> io::Result<()> {
    Ok(())
}

pub(crate) fn set_owner(_: &File, _: (u32, u32)) -> io::Result<()> {
    Ok(())
}

/// Of a mode, Windows has only the read-only mark.
pub(crate) fn set_rights(file: &File, mode: u32, _: (u32, u32)) -> io::Result<()> {
    if mode & 0o200 == 0 {
        sys::set_attributes(file, FILE_ATTRIBUTE_READONLY)
    } else {
        Ok(())
    }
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

pub(crate) fn user_attributes(_: &File) -> io::Result<Vec<(OsString, Vec<u8>)>> {
    Ok(Vec::new())
}

pub(crate) fn carry_extended_attributes(from: &File, to: &File) -> io::Result<()> {
    copy_attributes(from, to)
}

pub(crate) fn set_user_attributes(_: &File, _: &[(OsString, Vec<u8>)]) -> io::Result<()> {
    Ok(())
}

pub(crate) fn bytes_on_disk(metadata: &Metadata) -> u64 {
    metadata.len()
}
