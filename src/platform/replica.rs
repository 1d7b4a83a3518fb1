//! Makes a copy inside a command's view pass for the entry that it stands for.

use std::io;

use cap_std::fs::{File, Metadata};

/// Gives `copy` the owner, extended attributes, mode and time of `source`, which `metadata` describes.
pub(in crate::trusted) fn finish_replica(source: &File, metadata: &Metadata, copy: File) -> io::Result<()> {
    // An ordinary user's namespace has no other owner to give.
    let _ = super::copy_owner(metadata, &copy);
    super::carry_extended_attributes(source, &copy)?;
    copy.set_permissions(metadata.permissions())?;
    copy.into_std().set_modified(metadata.modified()?.into_std())
}
