//! Copies entries from a command's upper layer to their staging names.
//!
//! It copies rather than moves, so that nothing that the command touched ends up in a root. The
//! bytes have to be read for their digest anyway.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use cap_fs_ext::MetadataExt;
use cap_std::fs::{File, Metadata};

use super::git_stat::note_staged;
use super::plan::{IncomingEntry, Step};
use crate::base::digest::{Hashing, copy_stream, sha256_of};
use crate::base::failure::{At, Outcome};
use crate::platform;
use crate::workspace::Attributes;
use crate::workspace::commit::{Operation, Staging};
use crate::workspace::handle::{EntryHandle, Folder, identity};
use crate::workspace::opener::Opener;

pub(super) struct Copier<'s, 'a> {
    staging: &'s mut Staging<'a>,
    upper: Opener,
    /// For each file with several names, where its first copy is staged, and its digest.
    linked: HashMap<(u64, u64), (PathBuf, String)>,
    /// For each change that receives a moved file, the change that it comes from.
    origins: HashMap<usize, usize>,
}

impl<'s, 'a> Copier<'s, 'a> {
    pub(super) fn new(staging: &'s mut Staging<'a>, uppers: Vec<Folder>) -> Self {
        Self {
            origins: staging
                .changes
                .iter()
                .enumerate()
                .filter_map(|(from, change)| Some((change.moved_to?, from)))
                .collect(),
            staging,
            upper: Opener::new(uppers),
            linked: HashMap::new(),
        }
    }

    pub(super) fn copy_all(&mut self, steps: &[Step]) -> Outcome<()> {
        for (number, step) in steps.iter().enumerate() {
            if let Operation::Append(_) = step.operation {
                self.copy_appended(number, step).at(step.path.display())?;
                continue;
            }
            for entry in &step.incoming {
                self.copy(number, entry).at(entry.path.display())?;
            }
            // Last and deepest first, as a folder's mode may forbid writing to it and filling it changes its time.
            for folder in step.incoming.iter().rev().filter(|entry| entry.metadata.is_dir()) {
                self.finish_folder(number, folder).at(folder.path.display())?;
            }
        }
        Ok(())
    }

    fn copy_appended(&mut self, number: usize, step: &Step) -> io::Result<()> {
        let mut source = self.upper.entry_handle(&step.path)?.open_file()?.0;
        let control = self.staging.access.control;
        source.seek(SeekFrom::Start(step.unchanged_bytes))?;
        self.staging
            .write_appended(number, |out| copy_stream(control.reader(source), out).map(drop))
    }

    fn copy(&mut self, step: usize, entry: &IncomingEntry) -> io::Result<()> {
        self.staging.access.control.step()?;
        let from = self.upper.entry_handle(&entry.path)?;
        let to = self.staging.entry_handle(step, &entry.path)?;
        if entry.metadata.is_dir() {
            return platform::create_private_folder(&to.folder.dir, &to.name);
        }
        if entry.metadata.is_symlink() {
            platform::copy_link(&from.folder.dir, &from.name, &to.folder.dir, &to.name)?;
            platform::copy_link_attributes(&entry.metadata, &to.folder.dir, &to.name)?;
            return self.staging.built(entry.change, &to, None);
        }
        let digest = self.copy_file(entry, &from, &to)?;
        self.staging.built(entry.change, &to, Some(digest))?;
        note_staged(self.staging, entry, &from)
    }

    fn copy_file(
        &mut self,
        IncomingEntry { metadata, change, .. }: &IncomingEntry,
        from: &EntryHandle,
        to: &EntryHandle,
    ) -> io::Result<String> {
        let origin = self.origins.get(change).copied();
        if let Some((first, digest)) = self.linked.get(&identity(metadata)).filter(|_| origin.is_none()) {
            // On a disk without hard links, each name gets a copy.
            if self.staging.link(first, to)? {
                return Ok(digest.clone());
            }
        }
        let source = from.open_file()?.0;
        // A moved file is on the disk already. Compilers move their whole cache along at every build.
        let digest = if origin.map_or(Ok(false), |origin| self.staging.link_moved(origin, to))? {
            sha256_of(self.staging.access.control.reader(source))?
        } else {
            let copy = to
                .folder
                .dir
                .open_with(&to.name, platform::private_file().write(true))?;
            let digest = self.copy_contents(&source, &copy, metadata)?;
            self.finish(&source, copy, metadata).map(|()| digest)?
        };
        if metadata.nlink() > 1 {
            self.linked
                .insert(identity(metadata), (to.path.clone(), digest.clone()));
        }
        Ok(digest)
    }

    fn copy_contents(&self, source: &File, copy: &File, metadata: &Metadata) -> io::Result<String> {
        let keeps_holes = platform::is_sparse(metadata);
        let mut out = Hashing::new(Sparse {
            file: copy,
            keeps_holes,
        });
        copy_stream(
            self.staging.access.control.reader(source).take(metadata.len()),
            &mut out,
        )?;
        if keeps_holes {
            copy.set_len(metadata.len())?;
        }
        Ok(out.finish())
    }

    fn finish_folder(&mut self, step: usize, entry: &IncomingEntry) -> io::Result<()> {
        let staged = self.staging.path(step, &entry.path);
        let source = self.upper.folder(&entry.path)?;
        let copy = self.staging.opener.folder(&staged)?;
        self.finish(
            &platform::folder_as_file(&source.dir)?,
            platform::folder_as_file(&copy.dir)?,
            &entry.metadata,
        )
    }

    fn finish(&mut self, source: &File, copy: File, metadata: &Metadata) -> io::Result<()> {
        let mut attributes = Attributes::of(metadata);
        // Set-id bits are dropped from files, because such a program would run as the gateway's user for anyone.
        attributes.mode &= if metadata.is_dir() { 0o7777 } else { 0o1777 };
        platform::carry_extended_attributes(source, &copy)?;
        let copy = copy.into_std();
        copy.set_times(std::fs::FileTimes::new().set_accessed(metadata.accessed()?.into_std()))?;
        self.staging.finish(File::from_std(copy), &attributes)
    }
}

/// Leaves a hole for each block of zeros.
struct Sparse<'a> {
    file: &'a File,
    keeps_holes: bool,
}

impl Write for Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.keeps_holes && bytes.iter().all(|&byte| byte == 0) {
            return self
                .file
                .seek(SeekFrom::Current(bytes.len() as i64))
                .map(|_| bytes.len());
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
