//! Permits to read a file, and to see an entry's metadata.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::SystemTime;

use cap_fs_ext::MetadataExt;
use cap_std::fs::{File, Metadata};

use super::Access;
use super::handle::{EntryHandle, Folder, kind_of, special_file};
use super::resolve::{Located, Lookup};
use crate::authz::{Proof, WalkProof};
use crate::base::control::{CallControl, CheckedReader};
use crate::base::failure::{At, Outcome};
use crate::platform;
use crate::policy::{Action, Kind};

/// The bytes of one regular file that the agent may read.
pub(crate) struct ReadPermit<'a> {
    file: CheckedReader<'a, File>,
    pub path: PathBuf,
    pub size: u64,
    /// Bytes read from the start. `None` after a seek.
    offset: Option<u64>,
    is_at_end: bool,
}

impl<'a> ReadPermit<'a> {
    /// `handle` must be a regular file, since merely opening a device can have effects.
    pub(super) fn open(proof: &Proof, handle: EntryHandle, control: &'a CallControl) -> io::Result<Self> {
        proof.require(Action::Read, &handle.path)?;
        Ok(Self::new(handle.open_file()?, handle.path, control))
    }

    pub(super) fn open_in_walk(proof: &WalkProof, folder: &Folder, control: &'a CallControl) -> io::Result<Self> {
        let name = proof.name_in(&folder.path)?;
        Ok(Self::new(folder.open_file(name)?, folder.path_of(name), control))
    }

    fn new((file, metadata): (File, Metadata), path: PathBuf, control: &'a CallControl) -> Self {
        Self {
            file: control.reader(file),
            path,
            size: metadata.len(),
            offset: Some(0),
            is_at_end: false,
        }
    }
}

impl Read for ReadPermit<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_at_end {
            return Ok(0);
        }
        let length = self.file.read(buffer)?;
        self.offset = self.offset.map(|offset| offset + length as u64);
        // A short read that ends at the size which the file had when opened needs no second one to confirm it.
        self.is_at_end = length < buffer.len() && self.offset == Some(self.size);
        Ok(length)
    }
}

impl Seek for ReadPermit<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.offset = None;
        self.is_at_end = false;
        self.file.inner.seek(to)
    }
}

/// What `list` lets an agent know. For a link, all but `is_link` describe its target.
pub(crate) struct EntryInfo {
    pub path: PathBuf,
    pub size: u64,
    pub mode: u32,
    pub hard_links: u64,
    pub is_file: bool,
    pub is_directory: bool,
    pub is_link: bool,
    pub readable: bool,
    pub writable: bool,
    pub created: Option<SystemTime>,
    pub modified: Option<SystemTime>,
    pub accessed: Option<SystemTime>,
}

impl<'a> Access<'a> {
    pub(crate) fn read(&self, asked: &str) -> Outcome<ReadPermit<'a>> {
        let (entry, proof) = self.authorizer.authorize(|checks| {
            let entry = self.find(checks, asked, &[Kind::File])?;
            entry.check(checks, &[Action::Read], Kind::File).map(|()| entry)
        })?;
        require_regular(&entry)?;
        ReadPermit::open(&proof, entry.handle, self.control).at(asked)
    }

    pub(crate) fn exists(&self, asked: &str) -> Outcome<bool> {
        let (exists, _) = self.authorizer.authorize(|checks| {
            let entry = self.locate(checks, asked, Lookup::Read, Kind::File)?;
            if entry.found.is_none() {
                entry.check_absence(checks)?;
            }
            Ok(entry.found.is_some())
        })?;
        Ok(exists)
    }

    pub(crate) fn inspect(&self, asked: &str) -> Outcome<EntryInfo> {
        let (entry, _) = self
            .authorizer
            .authorize(|checks| self.find(checks, asked, &[Kind::File, Kind::Directory]))?;
        let metadata = entry.found.as_ref().ok_or(io::ErrorKind::NotFound.into()).at(asked)?;
        Ok(self.entry_info(&entry.handle, metadata, &entry.names, &entry.links))
    }

    pub(super) fn entry_info(
        &self,
        handle: &EntryHandle,
        metadata: &Metadata,
        names: &[PathBuf],
        links: &[PathBuf],
    ) -> EntryInfo {
        let kind = kind_of(metadata.file_type());
        let allows = |action| {
            self.authorizer.allows(&[action], names, kind) && self.authorizer.allows(&[action], links, Kind::Symlink)
        };
        let dir = &handle.folder.dir;
        let name = &handle.name;
        let (to_read, to_write) = match kind {
            Kind::Directory => (Action::List, Action::Create),
            _ => (Action::Read, Action::Write),
        };
        let time = |time: io::Result<cap_std::time::SystemTime>| time.ok().map(|time| time.into_std());
        EntryInfo {
            path: links.first().unwrap_or(&handle.path).clone(),
            size: metadata.len(),
            mode: platform::mode(metadata),
            hard_links: metadata.nlink(),
            is_file: metadata.is_file(),
            is_directory: metadata.is_dir(),
            is_link: !links.is_empty(),
            readable: allows(to_read) && platform::may_read(dir, name).is_ok(),
            writable: allows(to_write) && platform::may_write(dir, name).is_ok(),
            created: time(metadata.created()),
            modified: time(metadata.modified()),
            accessed: time(metadata.accessed()),
        }
    }
}

/// Merely opening a device can have effects, so the kind is checked before as well as after.
pub(super) fn require_regular(entry: &Located) -> Outcome<()> {
    if entry.found.as_ref().is_some_and(Metadata::is_file) {
        return Ok(());
    }
    Err(special_file()).at(entry.asked)
}
