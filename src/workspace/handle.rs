//! Handles: an open folder, and one name in it. Nothing here follows a link.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

#[cfg(unix)]
use cap_fs_ext::DirExt;
use cap_fs_ext::MetadataExt;
use cap_std::fs::{File, FileType, Metadata};

use crate::base::failure::Code;
use crate::platform::{self, Dir};
use crate::policy::Kind;

const MAX_REMOVAL_DEPTH: usize = 64;

#[derive(Clone)]
pub(crate) struct Folder {
    pub dir: Arc<Dir>,
    pub path: PathBuf,
    pub device: u64,
}

/// A name in an open folder, whether or not an entry has that name.
#[derive(Clone)]
pub(crate) struct EntryHandle {
    pub folder: Folder,
    pub name: OsString,
    pub path: PathBuf,
}

/// To a policy, whatever is neither a folder nor a link is a file.
pub(crate) fn kind_of(file_type: FileType) -> Kind {
    if file_type.is_dir() {
        Kind::Directory
    } else if file_type.is_symlink() {
        Kind::Symlink
    } else {
        Kind::File
    }
}

pub(crate) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

impl Folder {
    pub(crate) fn entry_handle(&self, name: impl Into<OsString>) -> EntryHandle {
        let name = name.into();
        EntryHandle {
            folder: self.clone(),
            path: self.path_of(&name),
            name,
        }
    }

    /// The same as `join`, with one allocation in place of two.
    pub(crate) fn path_of(&self, name: &OsStr) -> PathBuf {
        let mut path = PathBuf::with_capacity(self.path.as_os_str().len() + 1 + name.len());
        path.extend([self.path.as_os_str(), name]);
        path
    }

    pub(crate) fn metadata_of(&self, name: &OsStr) -> io::Result<Option<Metadata>> {
        match self.dir.symlink_metadata(name) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            found => found.map(Some),
        }
    }

    pub(crate) fn entries(&self) -> io::Result<impl Iterator<Item = io::Result<(OsString, FileType)>> + use<>> {
        Ok(self.dir.entries()?.map(|entry| {
            let entry = entry?;
            let mut file_type = entry.file_type()?;
            // Some disks leave the type out of their listings.
            if file_type == FileType::unknown() {
                file_type = entry.metadata()?.file_type();
            }
            Ok((entry.file_name(), file_type))
        }))
    }

    /// Opens a regular file. Pipes, sockets, devices and the files of kernel file systems such as /proc are refused.
    pub(crate) fn open_file(&self, name: &OsStr) -> io::Result<(File, Metadata)> {
        let file = platform::open_entry(&self.dir, name)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || (metadata.dev() != self.device && platform::is_kernel_view(&file)?) {
            return Err(special_file());
        }
        Ok((file, metadata))
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        platform::sync_folder(&self.dir)
    }
}

impl EntryHandle {
    pub(crate) fn metadata(&self) -> io::Result<Option<Metadata>> {
        self.folder.metadata_of(&self.name)
    }

    pub(crate) fn is_folder(&self) -> io::Result<bool> {
        Ok(self.metadata()?.is_some_and(|metadata| metadata.is_dir()))
    }

    pub(crate) fn open_file(&self) -> io::Result<(File, Metadata)> {
        self.folder.open_file(&self.name)
    }

    pub(crate) fn open_folder(&self) -> io::Result<(Folder, Metadata)> {
        let dir = self.folder.dir.open_dir_nofollow(&self.name)?;
        let metadata = dir.dir_metadata()?;
        if metadata.dev() != self.folder.device && platform::is_kernel_view(&dir)? {
            return Err(special_file());
        }
        Ok((
            Folder {
                dir: Arc::new(dir),
                path: self.path.clone(),
                device: metadata.dev(),
            },
            metadata,
        ))
    }

    pub(crate) fn create_folder(&self) -> io::Result<Folder> {
        self.folder.dir.create_dir(&self.name)?;
        Ok(self.open_folder()?.0)
    }

    pub(crate) fn rename_no_clobber(&self, to: &Self) -> io::Result<()> {
        platform::rename_no_clobber(&self.folder.dir, &self.name, &to.folder.dir, &to.name)
    }

    /// Removes whatever is here, read-only folders too.
    pub(crate) fn remove_all(&self) -> io::Result<()> {
        match self.metadata()? {
            None => Ok(()),
            Some(metadata) if metadata.is_dir() => {
                let top = self.open_to_empty(&metadata)?;
                while !top.empty(&top, 0)? {}
                // Windows neither removes nor renames a folder that is open.
                drop(top);
                self.folder.dir.remove_dir(&self.name)
            }
            Some(_) => self.folder.dir.remove_file(&self.name),
        }
    }

    fn open_to_empty(&self, metadata: &Metadata) -> io::Result<Folder> {
        // This fails on another user's folder, whose mode may already let us in.
        let _ = platform::open_up(&self.folder.dir, &self.name, metadata);
        Ok(self.open_folder()?.0)
    }
}

impl Folder {
    /// A folder that lies too deep for the stack is moved up to `top` instead, for another pass.
    /// Returns whether none was.
    fn empty(&self, top: &Self, depth: usize) -> io::Result<bool> {
        let mut is_done = true;
        for (name, file_type) in self.entries()?.collect::<io::Result<Vec<_>>>()? {
            if !file_type.is_dir() {
                self.dir.remove_file(name)?;
                continue;
            }
            let handle = self.entry_handle(name);
            let folder = handle.open_to_empty(&self.dir.symlink_metadata(&handle.name)?)?;
            let emptied = (depth < MAX_REMOVAL_DEPTH)
                .then(|| folder.empty(top, depth + 1))
                .transpose()?;
            drop(folder);
            if let Some(is_empty) = emptied {
                is_done &= is_empty;
                self.dir.remove_dir(&handle.name)?;
            } else {
                is_done = false;
                handle.rename_no_clobber(&top.entry_handle(crate::base::digest::random_id()))?;
            }
        }
        Ok(is_done)
    }
}

pub(crate) fn special_file() -> io::Error {
    let message = "Only regular files are served: no pipe, socket, device or kernel file system. Choose another path.";
    Code::Validation.because("special_file", message).into()
}

/// Removes a tree of the gateway's own, whatever modes and depth a command left it with.
pub(crate) fn remove_tree(parent: &Dir, name: &OsStr) -> io::Result<()> {
    let top = Folder {
        dir: Arc::new(parent.try_clone()?),
        path: PathBuf::new(),
        device: 0,
    }
    .entry_handle(name);
    top.remove_all()
}
