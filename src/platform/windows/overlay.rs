//! Windows has no overlay, so no upper layer is ever read or committed here.

use std::ffi::OsStr;
use std::io;

use cap_std::fs::{File, Metadata};

use super::dir::Dir;

fn needs_linux<T>() -> io::Result<T> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "only Linux can land a command's changes; use --sandbox off",
    ))
}

pub(crate) fn is_whiteout(_: &Metadata) -> bool {
    false
}

pub(crate) fn is_opaque(_: &Dir) -> io::Result<bool> {
    needs_linux()
}

pub(crate) fn make_opaque(_: &Dir) -> io::Result<()> {
    needs_linux()
}

pub(crate) fn is_copied_up(_: File) -> bool {
    false
}

pub(crate) fn copy_link_attributes(_: &Metadata, _: &Dir, _: &OsStr) -> io::Result<()> {
    needs_linux()
}

pub(crate) fn make_transparent(_: &Dir) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn make_whiteout(_: &Dir, _: &std::ffi::OsStr) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn pin_entry(_: &Dir, _: &std::ffi::OsStr) -> io::Result<std::fs::File> {
    Err(io::ErrorKind::Unsupported.into())
}
