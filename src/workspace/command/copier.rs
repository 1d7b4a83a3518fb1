//! Copies entries from a command's upper layer to their staging names.
//!
//! It copies rather than moves, so that nothing that the command touched ends up in a root. The
//! bytes have to be read for their digest anyway.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cap_fs_ext::MetadataExt;
use cap_std::fs::{File, Metadata};

use super::plan::Changed;
use super::upper::is_same;
use crate::digest::{Hashing, pour, sha256_of};
use crate::failure::if_it_opens;
use crate::platform;
use crate::workspace::opener::Opener;
use crate::workspace::spot::{Folder, Spot, identity};
use crate::workspace::{Access, Attributes};

pub(super) struct Copier<'a> {
    access: &'a Access<'a>,
    upper: Opener,
    pub real: Opener,
    /// For each file with several names, where its first copy is staged, and its digest.
    linked: HashMap<(u64, u64), (PathBuf, String)>,
    /// Files that go, by size and time. A new file like one of them may be that one, moved.
    leaving: HashMap<(u64, (i64, i64)), &'a Changed>,
    syncs_each: bool,
}

impl<'a> Copier<'a> {
    pub(super) fn new(access: &'a Access<'a>, uppers: Vec<Folder>, outgoing: &'a [Changed], syncs_each: bool) -> Self {
        // Under a new name, a set-id program would be one that the command made.
        let sole =
            outgoing.iter().filter(|file| file.metadata.nlink() == 1 && Attributes::of(&file.metadata).mode < 0o2000);
        let leaving = sole.map(|file| (likeness(&file.metadata), file)).collect();
        Self {
            access,
            upper: Opener::new(uppers),
            real: Opener::on_roots(access),
            linked: HashMap::new(),
            leaving,
            syncs_each,
        }
    }

    /// Returns a file's digest.
    pub(super) fn copy(&mut self, entry: &Changed, staged: &Path) -> io::Result<Option<String>> {
        self.access.pace.step()?;
        let (from, to, metadata) = (self.upper.spot(&entry.path)?, self.real.spot(staged)?, &entry.metadata);
        if metadata.is_dir() {
            return platform::create_private_folder(&to.folder.dir, &to.name).map(|()| None);
        }
        if metadata.is_symlink() {
            platform::copy_link(&from.folder.dir, &from.name, &to.folder.dir, &to.name)?;
            return platform::copy_link_attributes(metadata, &to.folder.dir, &to.name).map(|()| None);
        }
        if let Some((first, digest)) = self.linked.get(&identity(metadata)) {
            let link = |first: Spot| first.folder.dir.hard_link(&first.name, &to.folder.dir, &to.name);
            // On a disk without hard links, each name gets a copy.
            if if_it_opens(Opener::on_roots(self.access).spot(first).and_then(link))?.is_some() {
                return Ok(Some(digest.clone()));
            }
        }
        let source = from.open_file()?.0;
        let digest = if self.link_if_moved((&from, metadata), &to)? {
            sha256_of(self.access.pace.reader(source))?
        } else {
            let copy = to.folder.dir.open_with(&to.name, platform::private_file().write(true))?;
            let digest = self.pour(&source, &copy, metadata)?;
            self.finish(&source, copy, metadata).map(|()| digest)?
        };
        if metadata.nlink() > 1 {
            self.linked.insert(identity(metadata), (staged.into(), digest.clone()));
        }
        Ok(Some(digest))
    }

    /// A moved file is on the disk already. Compilers move their whole cache along at every build.
    fn link_if_moved(&mut self, new: (&Spot, &Metadata), to: &Spot) -> io::Result<bool> {
        let Some(old) = self.leaving.remove(&likeness(new.1)) else { return Ok(false) };
        let spot = Opener::on_roots(self.access).spot(&old.path)?;
        Ok(is_same(self.access, new, (&spot, &old.metadata), false)?
            && spot.folder.dir.hard_link(&spot.name, &to.folder.dir, &to.name).is_ok())
    }

    fn pour(&self, source: &File, copy: &File, metadata: &Metadata) -> io::Result<String> {
        let keeps_holes = platform::is_sparse(metadata);
        let mut out = Hashing::new(Sparse { file: copy, keeps_holes });
        pour(self.access.pace.reader(source).take(metadata.len()), &mut out)?;
        if keeps_holes {
            copy.set_len(metadata.len())?;
        }
        Ok(out.finish())
    }

    pub(super) fn finish_folder(&mut self, entry: &Changed, staged: &Path) -> io::Result<()> {
        let (source, copy) = (self.upper.folder(&entry.path)?, self.real.folder(staged)?);
        self.finish(&platform::folder_as_file(&source.dir)?, platform::folder_as_file(&copy.dir)?, &entry.metadata)
    }

    fn finish(&self, source: &File, copy: File, left: &Metadata) -> io::Result<()> {
        let mut attributes = Attributes::of(left);
        // A program that runs as the gateway's user for whoever starts it is a way out.
        attributes.mode &= if left.is_dir() { 0o7777 } else { 0o1777 };
        platform::carry_extended_attributes(source, &copy)?;
        platform::set_rights(&copy, attributes.mode, attributes.owner)?;
        let times = std::fs::FileTimes::new()
            .set_accessed(left.accessed()?.into_std())
            .set_modified(attributes.modified_time());
        let copy = copy.into_std();
        copy.set_times(times)?;
        if self.syncs_each { copy.sync_all() } else { Ok(()) }
    }
}

fn likeness(file: &Metadata) -> (u64, (i64, i64)) {
    (file.len(), Attributes::of(file).modified)
}

/// Leaves a hole for each block of zeros.
struct Sparse<'a> {
    file: &'a File,
    keeps_holes: bool,
}

impl Write for Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.keeps_holes && bytes.iter().all(|&byte| byte == 0) {
            return self.file.seek(SeekFrom::Current(bytes.len() as i64)).map(|_| bytes.len());
        }
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
