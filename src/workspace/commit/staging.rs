//! Builds the new entries of a commit under hidden staging names, and syncs them before they get their real names.

use std::collections::HashSet;
use std::fs::FileTimes;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use cap_std::fs::{File, OpenOptions};

use super::plan::{Move, Plan};
use super::precheck::Precheck;
use super::swap::Swap;
use super::{EntryChange, Operation, Step, Touch, Version};
use crate::audit::Change;
use crate::authz::STAGING_PREFIX;
use crate::base::digest::{BLOCK, Hashing, random_id};
use crate::base::failure::{At, Outcome, if_it_opens};
use crate::platform;
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::opener::Opener;
use crate::workspace::{Access, Attributes, git_index};

/// Up to this many changes are synced one by one. For more, one flush of the whole disk is quicker.
const MAX_CHANGES_SYNCED_SINGLY: usize = 32;
/// From this many staged bytes on, a second thread flushes the disk while the rest are still being written.
const MIN_BYTES_FOR_EARLY_FLUSH: u64 = 8 << 20;

pub(crate) struct Staging<'a> {
    pub access: &'a Access<'a>,
    pub opener: Opener,
    pub changes: Vec<EntryChange>,
    pub(super) plan: Plan,
    operations: Vec<Operation>,
    new_parents: Vec<PathBuf>,
    /// The last entry that was built. Its sync is put off, so that it runs at the same time as the audit log's.
    pub(super) unsynced: Option<File>,
}

impl<'a> Staging<'a> {
    pub(super) fn new(
        access: &'a Access<'a>,
        changes: Vec<EntryChange>,
        steps: Vec<Step>,
        touches: Vec<Touch>,
    ) -> Self {
        let id = random_id();
        let swap = |(number, step): (usize, &Step)| Swap::new(&step.path, format!("{STAGING_PREFIX}{id}-{number}"));
        Self {
            access,
            opener: access.opener(),
            changes,
            plan: Plan {
                moves: Vec::new(),
                swaps: steps.iter().enumerate().map(swap).collect(),
                touches,
            },
            operations: steps.iter().map(|step| step.operation).collect(),
            new_parents: Vec::new(),
            unsynced: None,
        }
    }

    /// Where to build the entry that will be at `path`, which is at or below the path of the step with this index.
    pub(crate) fn path(&self, step: usize, path: &Path) -> PathBuf {
        self.plan
            .swaps
            .get(step)
            .map(|swap| swap.staged_path(path))
            .unwrap_or_default()
    }

    /// Where the entry that will be at `path` is until then: under a staging name, or at the path that it is moved from.
    pub(crate) fn source_of(&self, path: &Path) -> PathBuf {
        let swap = self.plan.swaps.iter().find(|swap| path.starts_with(&swap.path));
        let staged = swap.map_or_else(|| path.into(), |swap| swap.staged_path(path));
        let moved_from = |rename: &Move| {
            Some(
                rename
                    .from
                    .iter()
                    .chain(staged.strip_prefix(&rename.to).ok()?)
                    .collect(),
            )
        };
        self.plan.moves.iter().find_map(moved_from).unwrap_or(staged)
    }

    pub(crate) fn entry_handle(&mut self, step: usize, path: &Path) -> io::Result<EntryHandle> {
        self.opener.entry_handle(&self.path(step, path))
    }

    /// Builds the folders from the step's own path down to the one that holds `path`.
    pub(crate) fn make_parents(&mut self, step: usize, path: &Path) -> io::Result<EntryHandle> {
        let top = self
            .plan
            .swaps
            .get(step)
            .map(|swap| swap.path.clone())
            .unwrap_or_default();
        let parents: Vec<&Path> = path
            .ancestors()
            .skip(1)
            .take_while(|parent| parent.starts_with(&top))
            .collect();
        for parent in parents.into_iter().rev() {
            let made = self.entry_handle(step, parent)?.create_folder()?;
            self.new_parents.push(made.path);
        }
        self.entry_handle(step, path)
    }

    /// Builds a file from the bytes that `fill` writes. Returns the result of `fill`, the file and its digest.
    pub(crate) fn write_file<T>(
        handle: &EntryHandle,
        mut options: OpenOptions,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> io::Result<(T, File, String)> {
        let file = handle
            .folder
            .dir
            .open_with(&handle.name, options.write(true).create_new(true))?;
        let mut out = BufWriter::with_capacity(BLOCK, Hashing::new(&file));
        let result = fill(&mut out)?;
        let digest = out.into_inner().map_err(io::IntoInnerError::into_error)?.finish();
        Ok((result, file, digest))
    }

    /// Stages the bytes that the append with this index adds.
    pub(crate) fn write_appended(
        &mut self,
        step: usize,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let Some((&Operation::Append(change), swap)) = self.operations.get(step).zip(self.plan.swaps.get(step)) else {
            return Err(io::Error::other("the step is no append"));
        };
        let handle = self.opener.entry_handle(&swap.staged_path(&swap.path))?;
        let ((), file, sha256) = Self::write_file(&handle, platform::private_file(), fill)?;
        if let Some(appended) = self.changes.get_mut(change).and_then(|change| change.appended.as_mut()) {
            appended.length = file.metadata()?.len();
            appended.sha256 = sha256;
        }
        // To roll back several steps after a power cut, recovery compares the file's end with these bytes.
        if self.operations.len() > 1 {
            self.sync_later(file)
        } else {
            Ok(())
        }
    }

    /// Gives a built file or folder its mode, time and, if the gateway may, owner.
    pub(crate) fn finish(&mut self, entry: File, attributes: &Attributes) -> io::Result<()> {
        platform::set_rights(&entry, attributes.mode, attributes.owner)?;
        let entry = entry.into_std();
        entry.set_times(FileTimes::new().set_modified(attributes.modified_time()))?;
        self.sync_later(File::from_std(entry))
    }

    /// Has a staged file or folder synced before the swaps. [`Self::finish`] calls it too.
    pub(crate) fn sync_later(&mut self, entry: File) -> io::Result<()> {
        if self.flushes_disks() {
            return Ok(());
        }
        platform::start_writing_out(&entry);
        self.unsynced
            .replace(entry)
            .map_or(Ok(()), |earlier| platform::sync_file(&earlier))
    }

    /// Records the staged entry at `handle` as the new version in the change with this index.
    pub(crate) fn built(&mut self, change: usize, handle: &EntryHandle, sha256: Option<String>) -> io::Result<()> {
        let version = Version::read(handle)?.ok_or(io::ErrorKind::NotFound)?;
        if let Some(change) = self.changes.get_mut(change) {
            change.after = Some(Version {
                sha256,
                staged: git_index::staged_digest_at(&change.path, handle)?,
                ..version
            });
        }
        Ok(())
    }

    /// Makes `to` a hard link to the file at `existing`. Returns false if it cannot, and the caller must then copy.
    pub(crate) fn link(&self, existing: &Path, to: &EntryHandle) -> io::Result<bool> {
        let link = |from: EntryHandle| from.folder.dir.hard_link(&from.name, &to.folder.dir, &to.name);
        Ok(if_it_opens(self.access.opener().entry_handle(existing).and_then(link))?.is_some())
    }

    /// Like [`Self::link`], for the moved file of the change with index `from`. If that fails, the change no longer
    /// counts as a move, so the undo store keeps the file.
    pub(crate) fn link_moved(&mut self, from: usize, to: &EntryHandle) -> io::Result<bool> {
        let is_linked = self
            .changes
            .get(from)
            .map_or(Ok(false), |change| self.link(&change.path, to))?;
        if !is_linked && let Some(change) = self.changes.get_mut(from) {
            change.moved_to = None;
        }
        Ok(is_linked)
    }

    /// Turns a step into a rewrite, because the gateway cannot give a new file the old one's owner. [`Self::built`]
    /// must have been called for `change`.
    pub(crate) fn rewrite_in_place(&mut self, step: usize, change: usize) {
        if let Some(EntryChange {
            before: Some(before),
            after: Some(after),
            ..
        }) = self.changes.get_mut(change)
        {
            after.attributes = before.attributes;
            after.identity = before.identity;
        }
        if let Some(operation) = self.operations.get_mut(step) {
            *operation = Operation::Rewrite;
        }
    }

    /// Plans to rename an existing entry, either to a free name or to a staging path.
    pub(crate) fn plan_rename(&mut self, from: &Path, to: &Path) {
        self.plan.moves.push(Move {
            from: from.into(),
            to: to.into(),
        });
    }

    pub(super) fn audit_changes(&self) -> Vec<Change> {
        self.changes.iter().map(EntryChange::audit_change).collect()
    }

    fn flushes_disks(&self) -> bool {
        platform::SYNCS_WHOLE_DISKS && self.changes.len() > MAX_CHANGES_SYNCED_SINGLY && !self.plan.swaps.is_empty()
    }

    /// Stages the new entries, checks the old ones, and prepares the swaps. A large commit checks on a second thread.
    pub(super) fn build_and_check<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Outcome<T>,
        locked: &[PathBuf],
    ) -> Outcome<T> {
        let access = self.access;
        let mut precheck = Precheck::new(&self.changes, &self.plan, locked);
        let bytes: u64 = self
            .changes
            .iter()
            .flat_map(|change| &change.after)
            .map(|after| after.size)
            .sum();
        let built = if self.flushes_disks() && bytes >= MIN_BYTES_FOR_EARLY_FLUSH {
            let disks = self.disks()?;
            let (building, built) = mpsc::channel::<()>();
            let precheck = &mut precheck;
            let check_and_flush = move || {
                precheck.run(access)?;
                while built.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
                    flush(&disks)?;
                }
                Ok(())
            };
            std::thread::scope(|scope| {
                let checking = scope.spawn(check_and_flush);
                let built = build(self);
                drop(building);
                checking
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                    .and(built)
            })?
        } else {
            let built = build(self)?;
            precheck.run(access).map(|()| built)?
        };
        precheck.update_changes(&mut self.changes);
        for (swap, &operation) in self.plan.swaps.iter_mut().zip(&self.operations) {
            let staged = swap.staged_path(&swap.path);
            // An entry that is to be moved to the staging name is still at its old path.
            let new = self
                .plan
                .moves
                .iter()
                .find(|rename| rename.to == staged)
                .map_or(&staged, |rename| &rename.from);
            swap.prepare(operation, new, &mut self.opener).at(swap.path.display())?;
        }
        Ok(built)
    }

    pub(super) fn sync_staged(&mut self) -> Outcome<()> {
        if self.flushes_disks() {
            return flush(&self.disks()?);
        }
        let first = self.plan.paths().next().cloned().unwrap_or_default();
        self.unsynced
            .take()
            .map_or(Ok(()), |last| platform::sync_file(&last))
            .at(first.display())?;
        self.new_parents
            .iter()
            .try_for_each(|path| self.opener.folder(path).and_then(|folder| folder.sync()))
            .at(first.display())
    }

    /// Makes the new names durable.
    pub(super) fn sync_folders(&mut self) -> Outcome<()> {
        if self.flushes_disks() {
            return flush(&self.disks()?);
        }
        let folders: HashSet<&Path> = self.plan.renamed_in().collect();
        folders.into_iter().try_for_each(|path| {
            self.opener
                .folder(path)
                .and_then(|folder| folder.sync())
                .at(path.display())
        })
    }

    /// One folder on each disk that has a step. An append renames nothing, but its staged bytes must be flushed too.
    fn disks(&mut self) -> Outcome<Vec<Folder>> {
        let mut disks: Vec<Folder> = Vec::new();
        let appended_in = self
            .plan
            .swaps
            .iter()
            .filter(|swap| swap.appends())
            .filter_map(|swap| swap.path.parent());
        for path in self.plan.renamed_in().chain(appended_in) {
            let folder = self.opener.folder(path).at(path.display())?;
            if disks.iter().all(|disk| disk.device != folder.device) {
                disks.push(folder);
            }
        }
        Ok(disks)
    }
}

fn flush(disks: &[Folder]) -> Outcome<()> {
    disks
        .iter()
        .try_for_each(|folder| platform::sync_disk(&folder.dir).at(folder.path.display()))
}
