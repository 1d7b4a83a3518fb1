//! Stages the entries that an undo brings back, and verifies each file against its recorded digest.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::rewind::{Rewind, Snapshot};
use crate::base::digest::copy_stream;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::platform;
use crate::workspace::commit::{Form, Staging, Version};
use crate::workspace::handle::EntryHandle;

/// An entry that comes back, with the indexes of its change and its step.
pub(super) struct RestoredEntry {
    pub path: PathBuf,
    pub snapshot: Snapshot,
    pub change: usize,
    pub step: usize,
    /// The index of the change that removes the same file from another path.
    pub moved_from: Option<usize>,
}

/// `entries` has parents first.
pub(super) fn rebuild(staging: &mut Staging, rewind: &mut Rewind, entries: &[RestoredEntry]) -> Outcome<()> {
    let mut builder = Builder {
        rewind,
        linked: HashMap::new(),
    };
    for entry in entries {
        builder.build(staging, entry).at(entry.path.display())?;
    }
    // Folders get their attributes last, deepest first: a mode may make one read-only, and filling one sets its time.
    entries
        .iter()
        .rev()
        .filter(|entry| entry.snapshot.version.form == Form::Folder)
        .try_for_each(|folder| finish_folder(staging, folder).at(folder.path.display()))
}

struct Builder<'r, 'a> {
    rewind: &'r mut Rewind<'a>,
    /// For each file that had several hard links, where its first copy is staged.
    linked: HashMap<((u64, u64), String), PathBuf>,
}

impl Builder<'_, '_> {
    fn build(&mut self, staging: &mut Staging, entry: &RestoredEntry) -> io::Result<()> {
        staging.access.control.step()?;
        let to = staging.entry_handle(entry.step, &entry.path)?;
        let version = &entry.snapshot.version;
        if version.form == Form::Folder {
            return platform::create_private_folder(&to.folder.dir, &to.name);
        } else if let Some(target) = &version.target {
            platform::create_link(&target.0, version.attributes.owner, &to.folder.dir, &to.name)?;
        } else if !entry
            .moved_from
            .map_or(Ok(false), |from| staging.link_moved(from, &to))?
            && !self.link_to_first_copy(staging, version, &to)?
        {
            return self.copy(staging, entry, &to);
        }
        staging.built(entry.change, &to, version.sha256.clone())
    }

    /// If the file had several hard links and another of them is staged already, this links `to` to that one.
    fn link_to_first_copy(&mut self, staging: &Staging, version: &Version, to: &EntryHandle) -> io::Result<bool> {
        let Some(digest) = version.sha256.clone().filter(|_| version.hard_links > 1) else {
            return Ok(false);
        };
        let first = self
            .linked
            .entry((version.identity, digest))
            .or_insert_with(|| to.path.clone());
        Ok(*first != to.path && staging.link(first, to)?)
    }

    fn copy(&mut self, staging: &mut Staging, entry: &RestoredEntry, to: &EntryHandle) -> io::Result<()> {
        let Snapshot { version, source } = &entry.snapshot;
        let control = staging.access.control;
        let source = self.rewind.open(source)?;
        let (length, copy, digest) = Staging::write_file(to, platform::private_file(), |out| {
            source.as_ref().map_or(Ok(0), |source| {
                copy_stream(control.reader(source).take(version.size), out)
            })
        })?;
        if length != version.size || version.sha256.as_ref().is_some_and(|logged| *logged != digest) {
            return Err(damaged(&entry.path).into());
        }
        source.map_or(Ok(()), |source| platform::carry_extended_attributes(&source, &copy))?;
        let replaced = staging
            .changes
            .get(entry.change)
            .and_then(|change| change.before.as_ref());
        let can_rewrite =
            replaced.is_some_and(|old| old.hard_links == 1 && old.attributes.mode == version.attributes.mode);
        let is_foreign = platform::set_owner(&copy, version.attributes.owner).is_err() && can_rewrite;
        staging.finish(copy, &version.attributes)?;
        staging.built(entry.change, to, Some(digest))?;
        if is_foreign {
            staging.rewrite_in_place(entry.step, entry.change);
        }
        Ok(())
    }
}

fn damaged(path: &Path) -> Failure {
    let message = format!(
        "Nothing was undone: what is kept of '{}' does not have the digest that the audit log names. \
         Restore the other paths with `fsgate undo --path`.",
        path.display()
    );
    Code::Io.because("undo_damaged", message)
}

fn finish_folder(staging: &mut Staging, entry: &RestoredEntry) -> io::Result<()> {
    let staged = staging.path(entry.step, &entry.path);
    let version = &entry.snapshot.version;
    let folder = platform::folder_as_file(&staging.opener.folder(&staged)?.dir)?;
    platform::set_user_attributes(&folder, &version.extended)?;
    let _ = platform::set_owner(&folder, version.attributes.owner);
    staging.finish(folder, &version.attributes)
}
