//! Copies one entry between open folders with its mode, owner and time, and follows no link.

use std::ffi::OsStr;
use std::io;

use cap_std::fs::{File, Metadata};

use crate::platform::{self, Dir};

pub(super) fn copy_entry(from: &Dir, old: &OsStr, to: &Dir, new: &OsStr) -> io::Result<()> {
    let metadata = from.symlink_metadata(old)?;
    if metadata.is_symlink() {
        platform::copy_link(from, old, to, new)?;
        return platform::copy_link_attributes(&metadata, to, new);
    }
    let source = platform::open_entry(from, old)?;
    let metadata = source.metadata()?;
    if !metadata.is_file() {
        return Err(rustix::io::Errno::XDEV.into());
    }
    let copy = to.open_with(new, platform::private_file().write(true))?;
    // On std's files, `io::copy` makes a reflink if the file system can.
    io::copy(&mut source.try_clone()?.into_std(), &mut copy.try_clone()?.into_std())?;
    copy_attributes(&source, &metadata, copy)
}

pub(super) fn copy_attributes(source: &File, metadata: &Metadata, copy: File) -> io::Result<()> {
    // An ordinary user's namespace has no other owner to give.
    let _ = platform::copy_owner(metadata, &copy);
    platform::carry_extended_attributes(source, &copy)?;
    copy.set_permissions(metadata.permissions())?;
    copy.into_std().set_modified(metadata.modified()?.into_std())
}
