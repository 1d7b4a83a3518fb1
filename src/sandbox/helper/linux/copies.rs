//! Copies one entry between open folders with its mode, owner and time, and follows no link.

use std::ffi::OsStr;
use std::io;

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
    platform::finish_replica(&source, &metadata, copy)
}
