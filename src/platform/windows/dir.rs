//! An open folder: cap-std's, but for the calls that cap-std 4 makes by path on Windows.
//!
//! It cuts `\\?\` off the folder's path, which turns a share's into the relative `UNC\server\..`,
//! and lets Windows drop a name's final dot. Here the prefix stays. The path cannot go stale:
//! Windows renames no folder while it, or anything in it, is open.
//!
//! cap-std also opens every reparse point as it lies on the disk, which for a OneDrive or deduplicated file is without
//! its contents. Here such an entry is opened through its driver.

use std::ffi::OsString;
use std::io;
use std::ops::Deref;
use std::os::windows::fs::FileTypeExt;
use std::os::windows::io::{AsHandle, BorrowedHandle};
use std::path::{Component, Path, PathBuf};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{File, FileType, Metadata, OpenOptions};
use cap_std::{AmbientAuthority, ambient_authority};

use super::reopen::through_filter;
use super::{paths, sys};

pub(crate) struct Dir(cap_std::fs::Dir);

pub(crate) struct DirEntry(std::fs::DirEntry);

impl Deref for Dir {
    type Target = cap_std::fs::Dir;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl AsHandle for Dir {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

impl Dir {
    #[expect(clippy::disallowed_methods, reason = "the caller shows its ambient authority")]
    pub(crate) fn open_ambient_dir(path: impl AsRef<Path>, authority: AmbientAuthority) -> io::Result<Self> {
        cap_std::fs::Dir::open_ambient_dir(path, authority).map(Self)
    }

    pub(crate) fn open_dir(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        self.0.open_dir(name).and_then(Self::with_contents)
    }

    pub(crate) fn open_dir_nofollow(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        self.0.open_dir_nofollow(name).and_then(Self::with_contents)
    }

    #[expect(clippy::disallowed_methods, reason = "the path is the open folder's own")]
    fn with_contents(opened: cap_std::fs::Dir) -> io::Result<Self> {
        through_filter(opened, |path| {
            cap_std::fs::Dir::open_ambient_dir(path, ambient_authority())
        })
        .map(Self)
    }

    #[expect(clippy::disallowed_methods, reason = "the path is the open file's own")]
    pub(crate) fn open_with(&self, name: impl AsRef<Path>, options: &OpenOptions) -> io::Result<File> {
        through_filter(self.0.open_with(name, options)?, |path| {
            let mut options = options.clone();
            options.create(false).create_new(false).follow(FollowSymlinks::Yes);
            File::open_ambient_with(path, &options, ambient_authority())
        })
    }

    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    /// The verbatim path of `name`, which can only lead down.
    pub(super) fn path_of(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        name.as_ref()
            .components()
            .try_fold(sys::final_path(self)?, |path, part| match part {
                Component::CurDir => Ok(path),
                Component::Normal(name) if !name.as_encoded_bytes().contains(&b':') => Ok(path.join(name)),
                _ => Err(io::ErrorKind::InvalidFilename.into()),
            })
    }

    #[expect(clippy::disallowed_methods, reason = "the path is the open folder's own")]
    pub(crate) fn entries(&self) -> io::Result<impl Iterator<Item = io::Result<DirEntry>> + use<>> {
        Ok(std::fs::read_dir(sys::final_path(self)?)?.map(|entry| entry.map(DirEntry)))
    }

    #[expect(clippy::disallowed_methods, reason = "`path_of` leads only down from an open folder")]
    pub(crate) fn create_dir(&self, name: impl AsRef<Path>) -> io::Result<()> {
        std::fs::create_dir(self.path_of(name)?)
    }

    #[expect(clippy::disallowed_methods, reason = "`path_of` leads only down from an open folder")]
    pub(crate) fn remove_dir(&self, name: impl AsRef<Path>) -> io::Result<()> {
        std::fs::remove_dir(self.path_of(name)?)
    }

    #[expect(clippy::disallowed_methods, reason = "the path is the open folder's own")]
    pub(crate) fn remove_open_dir(self) -> io::Result<()> {
        let path = sys::final_path(&self)?;
        drop(self);
        std::fs::remove_dir(path)
    }

    /// As on Unix, this also removes a link to a folder, or a junction, and not what it leads to.
    #[expect(clippy::disallowed_methods, reason = "`path_of` leads only down from an open folder")]
    pub(crate) fn remove_file(&self, name: impl AsRef<Path>) -> io::Result<()> {
        let path = self.path_of(name)?;
        if path.symlink_metadata()?.file_type().is_symlink_dir() {
            std::fs::remove_dir(path)
        } else {
            std::fs::remove_file(path)
        }
    }

    /// Replaces a file even while it is open: std falls back on a rename with POSIX semantics.
    #[expect(clippy::disallowed_methods, reason = "`path_of` leads only down from an open folder")]
    pub(crate) fn rename(&self, old: impl AsRef<Path>, to: &Self, new: impl AsRef<Path>) -> io::Result<()> {
        std::fs::rename(self.path_of(old)?, to.path_of(new)?)
    }

    #[expect(clippy::disallowed_methods, reason = "`path_of` leads only down from an open folder")]
    pub(crate) fn read_link_contents(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        std::fs::read_link(self.path_of(name)?).map(paths::plain)
    }
}

impl DirEntry {
    pub(crate) fn file_name(&self) -> OsString {
        self.0.file_name()
    }

    pub(crate) fn file_type(&self) -> io::Result<FileType> {
        Ok(self.metadata()?.file_type())
    }

    /// From the listing, so without the file's identity.
    pub(crate) fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata().map(Metadata::from_just_metadata)
    }
}

/// The index number of an entry of `folder`, which the listing lacks.
pub(crate) fn listed_inode(folder: &Dir, entry: &DirEntry) -> io::Result<u64> {
    let metadata = folder.symlink_metadata(entry.file_name())?;
    Ok(cap_fs_ext::MetadataExt::ino(&metadata))
}
