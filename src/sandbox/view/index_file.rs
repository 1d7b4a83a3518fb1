//! Rewrites a git index in place: in a command's upper layer, or as a part of the commit that has just created it.

use std::io::{self, Seek, Write};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{File, Metadata, OpenOptions};

use crate::workspace::handle::EntryHandle;

pub(super) struct IndexFile {
    pub file: File,
    /// From when it was opened.
    pub metadata: Metadata,
}

impl IndexFile {
    pub(super) fn open(handle: &EntryHandle) -> io::Result<Self> {
        let dir = &handle.folder.dir;
        let file = dir.open_with(
            &handle.name,
            OpenOptions::new().read(true).write(true).follow(FollowSymlinks::No),
        )?;
        Ok(Self {
            metadata: file.metadata()?,
            file,
        })
    }

    /// The file keeps its time, because git compares that with its files' times to know whose stat data it can trust.
    pub(super) fn rewrite(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(bytes)?;
        self.file.set_len(bytes.len() as u64)?;
        self.file
            .try_clone()?
            .into_std()
            .set_modified(self.metadata.modified()?.into_std())
    }
}
