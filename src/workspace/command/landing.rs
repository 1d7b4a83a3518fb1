//! Lands a command's changes: copies them to staging names, records the intent, and swaps them in.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cap_fs_ext::MetadataExt;
use cap_std::fs::{File, Metadata};

use super::Attributes;
use super::opener::Opener;
use super::survey::{Incoming, Plan, Step};
use super::swaps::{Landing, Swap};
use crate::audit::Change;
use crate::digest::{Hashing, pour, random_id};
use crate::failure::{At, Code, Outcome};
use crate::platform;
use crate::workspace::Access;
use crate::workspace::journal::{Line, Note};
use crate::workspace::reserved::STAGING_PREFIX;
use crate::workspace::spot::{Folder, Spot, identity};
use crate::workspace::tree::DigestBudget;
use crate::workspace::write::is_unchanged;

/// Up to this many entries are synced one by one. For more, one flush of the whole disk is quicker.
const FEW: usize = 8;

pub(super) fn land(access: &Access, plan: Plan, uppers: Vec<Folder>) -> Outcome<Vec<Change>> {
    let Plan { mut changes, steps, outgoing, touches } = plan;
    if changes.is_empty() {
        // Only the times of folders in which the command made a file and removed it again.
        Landing { swaps: Vec::new(), touches }.apply_touches(&mut Opener::on_roots(access), true);
        return Ok(changes);
    }
    let replaced = steps.iter().filter(|step| step.old.is_some()).map(|step| step.path.clone());
    let _watch = access.workspace.exposure.handle(replaced.collect())?;
    let id = random_id();
    let swap = |(number, step): (usize, &Step)| Swap::new(&step.path, format!("{STAGING_PREFIX}{id}-{number}"));
    let landing = Landing { swaps: steps.iter().enumerate().map(swap).collect(), touches };
    let note = access.workspace.journal.note(&access.trail.id).at("the state folder")?;
    let mut underway =
        Underway { access, note, landing, disks: uppers.iter().map(|top| top.path.clone()).collect(), landed: false };
    underway.note.add(&Line::Landing(underway.landing.clone())).at("the state folder")?;

    let (staged, digests) = std::thread::scope(|scope| {
        let digesting = scope.spawn(|| digests_before(access, &outgoing));
        (underway.stage(&steps, uppers, &mut changes), digesting.join())
    });
    staged?;
    let digests = digests.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    for ((_, change), digest) in outgoing.iter().zip(digests) {
        changes.get_mut(*change).into_iter().for_each(|change| change.before = digest.clone());
    }
    access.pace.check()?;
    access.trail.change(changes.clone(), || underway.swap_in(&steps, changes.len()))?;
    Ok(changes)
}

fn digests_before(access: &Access, files: &[(PathBuf, usize)]) -> Outcome<Vec<Option<String>>> {
    let (mut opener, mut budget) = (Opener::on_roots(access), DigestBudget::default());
    files.iter().map(|(path, _)| budget.digest(&opener.spot(path).at(path.display())?, access.pace)).collect()
}

/// A landing that is on the journal. Dropping it undoes it unless it has landed, and tidies up.
struct Underway<'a> {
    access: &'a Access<'a>,
    note: Note<'a>,
    landing: Landing,
    disks: Vec<PathBuf>,
    landed: bool,
}

impl Underway<'_> {
    fn stage(&mut self, steps: &[Step], uppers: Vec<Folder>, changes: &mut [Change]) -> Outcome<()> {
        let access = self.access;
        let (upper, real, linked) = (Opener::new(uppers), Opener::on_roots(access), HashMap::new());
        let mut copier = Copier { access, upper, real, linked, syncs_each: changes.len() <= FEW };
        self.landing.unlock_folders(&mut copier.real);
        for (step, swap) in steps.iter().zip(&mut self.landing.swaps) {
            let staged_path = |entry: &Incoming| {
                swap.staged().iter().chain(entry.path.iter().skip(step.path.iter().count())).collect::<PathBuf>()
            };
            for entry in &step.incoming {
                let digest = copier.copy(entry, &staged_path(entry)).at(entry.path.display())?;
                changes.get_mut(entry.change).into_iter().for_each(|change| change.after = digest.clone());
            }
            // Last and deepest first, as a folder's mode may shut it and filling it changes its time.
            for folder in step.incoming.iter().rev().filter(|entry| entry.metadata.is_dir()) {
                copier.finish_folder(folder, &staged_path(folder)).at(folder.path.display())?;
            }
            let staged = copier.real.spot(&swap.staged()).and_then(|spot| spot.look()).at(step.path.display())?;
            swap.arm(staged.as_ref());
        }
        if !copier.syncs_each {
            self.sync_disks()?;
        }
        self.note.add(&Line::Landing(self.landing.clone())).and_then(|()| self.note.sync()).at("the state folder")
    }

    /// Deaf to cancellation.
    fn swap_in(&mut self, steps: &[Step], entries: usize) -> Outcome<()> {
        let mut opener = Opener::on_roots(self.access);
        for (step, swap) in steps.iter().zip(&self.landing.swaps) {
            let mut swap_one = || {
                let target = opener.spot(&step.path)?;
                if step.old.as_ref().map(|old| is_unchanged(&target, old)).transpose()? == Some(false) {
                    let message =
                        format!("Someone else changed '{}' just now. Run the command again.", step.path.display());
                    return Err(Code::Io.because("conflict", message).into());
                }
                swap.apply(&target, step.old.is_some())
            };
            swap_one().at(step.path.display())?;
        }
        if entries <= FEW {
            for touch in &self.landing.touches {
                opener.folder(&touch.path).and_then(|folder| folder.sync()).at(touch.path.display())?;
            }
        } else {
            self.sync_disks()?;
        }
        self.note.add(&Line::Landed(true)).and_then(|()| self.note.sync()).at("the state folder")?;
        self.landed = true;
        Ok(())
    }

    fn sync_disks(&self) -> Outcome<()> {
        let mut opener = Opener::on_roots(self.access);
        let sync = |top: &PathBuf| opener.folder(top).and_then(|top| platform::sync_disk(&top.dir)).at(top.display());
        self.disks.iter().try_for_each(sync)
    }
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        // The line that says otherwise may be written, though not synced.
        let disowned = if self.landed { Ok(()) } else { self.note.add(&Line::Landed(false)).or(Ok(())) };
        let settled =
            disowned.and_then(|()| self.landing.settle(&mut Opener::on_roots(self.access), self.landed, None));
        if let Err(error) = settled.and_then(|()| self.note.remove()) {
            tracing::error!("cannot tidy up after a command; the next start will try again: {error}");
        }
    }
}

/// Copies rather than moves: nothing that the command touched ends up in a root, and the bytes
/// have to be read for their digest anyway.
struct Copier<'a> {
    access: &'a Access<'a>,
    upper: Opener,
    real: Opener,
    /// For each file with several names, where its first copy is staged, and its digest.
    linked: HashMap<(u64, u64), (PathBuf, String)>,
    syncs_each: bool,
}

impl Copier<'_> {
    /// Returns a file's digest.
    fn copy(&mut self, entry: &Incoming, staged: &Path) -> io::Result<Option<String>> {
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
            if Opener::on_roots(self.access).spot(first).and_then(link).is_ok() {
                return Ok(Some(digest.clone()));
            }
        }
        let (source, copy) =
            (from.open_file()?.0, to.folder.dir.open_with(&to.name, platform::private_file().write(true))?);
        let digest = self.pour(&source, &copy, metadata)?;
        self.finish(&source, copy, metadata)?;
        if metadata.nlink() > 1 {
            self.linked.insert(identity(metadata), (staged.into(), digest.clone()));
        }
        Ok(Some(digest))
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

    fn finish_folder(&mut self, entry: &Incoming, staged: &Path) -> io::Result<()> {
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
