//! Compares a command's upper layer with the real tree, hands each difference to the plan, and tells
//! `conflicts` of those at paths that others changed meanwhile. It changes nothing in a root.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::appends::{NamedFiles, unchanged_prefix};
use super::conflicts::{Conflicts, Seen};
use super::layers::{EndedView, Layer};
use super::listing::{Listing, Visibility};
use super::plan::{ChangePlan, IncomingEntry, Planner, Step};
use super::upper::{OriginalMetadata, Pair, UpperEntry};
use crate::authz::{Checks, is_staging};
use crate::base::failure::{At, Outcome, if_it_opens};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::commit::{EntryChange, Operation, Version};
use crate::workspace::git::refusal;
use crate::workspace::handle::{EntryHandle, Folder, identity, kind_of};
use crate::workspace::{Access, Attributes, git_index};

pub(super) struct UpperDiff<'a> {
    access: &'a Access<'a>,
    planner: Planner<'a>,
    originals: &'a OriginalMetadata,
    named: &'a NamedFiles,
    /// The closed files that the command was shown.
    used: &'a [PathBuf],
    /// What stays, even if the command removed it.
    kept: &'a BTreeSet<PathBuf>,
    conflicts: Conflicts<'a>,
}

impl<'a> UpperDiff<'a> {
    pub(super) fn new(
        access: &'a Access<'a>,
        checks: &'a Checks<'a>,
        view: &'a EndedView,
        used: &'a [PathBuf],
        kept: &'a BTreeSet<PathBuf>,
    ) -> Self {
        Self {
            access,
            planner: Planner {
                access,
                checks,
                started: view.started,
                uppers: Vec::new(),
                plan: ChangePlan::default(),
            },
            originals: &view.originals,
            named: &view.named,
            used,
            kept,
            conflicts: Conflicts::new(access, view),
        }
    }

    pub(super) fn add(&mut self, layer: &Layer, upper: &Folder) -> io::Result<()> {
        let upper_metadata = self
            .originals
            .make_readable(&upper.dir, ".".as_ref(), upper.dir.dir_metadata()?)?;
        let real = self.access.opener().folder(&layer.path)?;
        self.planner.uppers.push(upper.clone());
        self.merge(upper, &upper_metadata, &real, Some(&layer.listing), false)
    }

    pub(super) fn finish(self) -> Outcome<ChangePlan> {
        self.conflicts.require_none().map(|()| self.planner.plan)
    }

    /// A folder that stays. `listed` is how the command saw it, if it did. If `replaced`, the command
    /// removed it and made it anew, so that whatever `upper` lacks has gone.
    fn merge(
        &mut self,
        upper: &Folder,
        upper_metadata: &Metadata,
        real: &Folder,
        listed: Option<&Listing>,
        replaced: bool,
    ) -> io::Result<()> {
        let current = real.dir.dir_metadata()?;
        if listed.is_some_and(|listed| listed.identity != identity(&current)) {
            self.conflicts.add(&real.path)?;
        }
        let mut names = self.names(upper)?;
        if replaced {
            names.extend(self.removed_names(real, listed)?);
            names.sort_unstable();
            names.dedup();
        }
        let mut has_own_steps = false;
        for name in names {
            has_own_steps |= self.compare(&upper.entry_handle(&name), &real.entry_handle(&name), listed, replaced)?;
        }
        self.planner.touch(
            &real.path,
            listed,
            &current,
            Attributes::of(upper_metadata),
            has_own_steps,
        )
    }

    /// Returns whether the entry itself is swapped.
    fn compare(
        &mut self,
        upper: &EntryHandle,
        real: &EntryHandle,
        parent: Option<&Listing>,
        replaced: bool,
    ) -> io::Result<bool> {
        let current = real.metadata()?;
        let Seen {
            visibility,
            listed,
            is_outdated,
        } = self.conflicts.seen(real, parent, current.as_ref());
        let changed_meanwhile = is_outdated && !self.conflicts.is_only_refreshed(real)?;
        let new = match (self.originals.upper_entry(upper)?, &current) {
            // A pipe or socket that was there, and only got another mode or time.
            (UpperEntry::Special(upper_metadata), Some(current))
                if upper_metadata.file_type() == current.file_type() =>
            {
                return Ok(false);
            }
            (UpperEntry::Entry(upper_metadata), Some(current)) if upper_metadata.is_dir() && current.is_dir() => {
                if !self.access.authorizer.allows_passing(&real.path) {
                    self.planner
                        .checks
                        .change(&[Action::List], &real.path, Kind::Directory)?;
                }
                let listed = listed.filter(|listed| visibility == Some(Visibility::Folder) || listed.shows_anything());
                let upper = upper.open_folder()?.0;
                let real = self.enter(real)?;
                let replaced = listed.is_some() && (replaced || platform::is_opaque(&upper.dir)?);
                return self
                    .merge(&upper, &upper_metadata, &real, listed, replaced)
                    .map(|()| false);
            }
            (UpperEntry::Entry(upper_metadata), Some(current)) => {
                let pair = Pair {
                    upper,
                    upper_metadata: &upper_metadata,
                    real,
                    real_metadata: current,
                    is_used: self.used.contains(&real.path),
                };
                if self.is_no_change(pair, changed_meanwhile)? || self.plan_append(pair, changed_meanwhile)? {
                    return Ok(false);
                }
                Some(upper_metadata)
            }
            (UpperEntry::Entry(upper_metadata), None) => Some(upper_metadata),
            (UpperEntry::Absent, _) if self.kept.contains(&real.path) => return Ok(false),
            // Git removes a folder that it finds empty. All in it goes but what is kept.
            (UpperEntry::Absent, Some(current)) if current.is_dir() && self.holds_kept(&real.path)? => {
                let folder = self.enter(real)?;
                for name in self.removed_names(&folder, listed)? {
                    self.compare(upper, &folder.entry_handle(name), listed, true)?;
                }
                return Ok(false);
            }
            // Sockets and pipes are not committed.
            (UpperEntry::Special(_) | UpperEntry::Absent, _) => None,
        };
        // What the command never saw, it did not remove.
        if new.is_none() && (current.is_none() || visibility.is_none()) && !(replaced && current.is_some()) {
            if current.is_none() && visibility.is_some_and(|visibility| visibility != Visibility::Hidden) {
                self.conflicts.add_removed_twice(&real.path)?;
            }
            return Ok(false);
        }
        // First, so that a hidden name is denied in the same words whether or not something has it.
        if let Some(new) = &new {
            self.planner.checks.change(&[Action::List], &real.path, kind(new))?;
        }
        let mut step = Step {
            path: real.path.clone(),
            operation: Operation::between(current.as_ref(), new.as_ref()),
            unchanged_bytes: 0,
            incoming: Vec::new(),
        };
        let overwriting = new
            .as_ref()
            .filter(|new| current.as_ref().is_some_and(|old| kind(old) == kind(new)));
        let overwrites = overwriting.is_some();
        if let Some(old) = &current {
            if old.is_dir() && self.holds_kept(&real.path)? {
                let path = real.path.display();
                let message =
                    format!("A file would replace '{path}', which holds closed files. Ask the user to do this step.");
                return Err(refusal(message).into());
            }
            self.outgoing(real, old, listed, overwriting)?;
        }
        match new {
            Some(metadata) if overwrites => {
                step.incoming.push(IncomingEntry {
                    path: real.path.clone(),
                    metadata,
                    change: self.planner.plan.changes.len() - 1,
                });
            }
            Some(metadata) => self.incoming(upper, metadata, &mut step.incoming)?,
            None => {}
        }
        if changed_meanwhile {
            self.conflicts.add(&real.path)?;
        }
        self.planner.plan.steps.push(step);
        Ok(true)
    }

    fn holds_kept(&self, folder: &Path) -> io::Result<bool> {
        let later = self.kept.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        let mut opener = self.access.opener();
        for path in later.take_while(|path| path.starts_with(folder)) {
            let found = if_it_opens(opener.entry_handle(path).and_then(|handle| handle.metadata()))?;
            if found.flatten().is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Two commands that made the same cache file are not in conflict. Two that appended the same line are.
    fn is_no_change(&mut self, pair: Pair, changed_meanwhile: bool) -> io::Result<bool> {
        // Git sets the time of an object, or of a whole pack, whenever it would have written it again.
        if git_index::is_named_by_content(&pair.real.path) {
            return pair.is_same(self.access, true);
        }
        if changed_meanwhile && self.conflicts.is_superseded(pair)? {
            return Ok(true);
        }
        let is_written_by_both =
            changed_meanwhile && Attributes::of(pair.upper_metadata).modified_time() >= self.planner.started;
        if is_written_by_both {
            return Ok(self.conflicts.is_regenerated(&pair.real.path)? && pair.is_same(self.access, true)?);
        }
        pair.is_same(self.access, changed_meanwhile || self.is_denied_rewrite(pair.upper)?)
    }

    /// Returns whether the change is an append.
    fn plan_append(&mut self, pair: Pair, changed_meanwhile: bool) -> io::Result<bool> {
        let Some(unchanged_bytes) = unchanged_prefix(self.access, pair, changed_meanwhile.then_some(self.named))?
        else {
            return Ok(false);
        };
        let path = &pair.real.path;
        let mut change = EntryChange::append(path, pair.real_metadata);
        if let Some(after) = change.after.as_mut().filter(|_| !changed_meanwhile) {
            after.size = pair.upper_metadata.len();
            after.attributes.modified = Attributes::of(pair.upper_metadata).modified;
        }
        let change = self.planner.change(change)?;
        self.planner.plan.steps.push(Step {
            path: path.clone(),
            operation: Operation::Append(change),
            unchanged_bytes,
            incoming: vec![IncomingEntry {
                path: path.clone(),
                metadata: pair.upper_metadata.clone(),
                change,
            }],
        });
        Ok(true)
    }

    /// The names in a folder that the command removed. One that it saw there and that has gone since is a conflict.
    fn removed_names(&mut self, folder: &Folder, listed: Option<&Listing>) -> io::Result<Vec<OsString>> {
        let mut names = self.names(folder)?;
        names.retain(|name| !is_staging(name));
        let seen = listed.into_iter().flat_map(|listed| &listed.names.readable);
        for gone in seen.filter(|name| names.binary_search(name).is_err()) {
            self.conflicts.add_removed_twice(&folder.path.join(gone))?;
        }
        Ok(names)
    }

    /// Plans for an entry, and all in it, to go. `new` is the one of the same kind that takes its place.
    fn outgoing(
        &mut self,
        real: &EntryHandle,
        current: &Metadata,
        listed: Option<&Listing>,
        new: Option<&Metadata>,
    ) -> io::Result<()> {
        self.planner.change(EntryChange::new(
            &real.path,
            Some(Version::of(current)),
            new.map(Version::of),
        ))?;
        if current.is_dir() {
            let folder = self.enter(real)?;
            for name in self.removed_names(&folder, listed)? {
                let child = folder.entry_handle(&name);
                let Some(current) = child.metadata()? else { continue };
                let seen = self.conflicts.seen_in_removed(&child, listed, &current);
                self.outgoing(&child, &current, seen.listed, None)?;
                if seen.is_outdated {
                    self.conflicts.add(&child.path)?;
                }
            }
        }
        Ok(())
    }

    /// Plans for a new entry, and all in it.
    fn incoming(&mut self, upper: &EntryHandle, metadata: Metadata, list: &mut Vec<IncomingEntry>) -> io::Result<()> {
        let change = self
            .planner
            .change(EntryChange::new(&upper.path, None, Some(Version::of(&metadata))))?;
        let is_folder = metadata.is_dir();
        list.push(IncomingEntry {
            path: upper.path.clone(),
            metadata,
            change,
        });
        if is_folder {
            let (folder, _) = upper.open_folder()?;
            for child in self.names(&folder)?.into_iter().map(|name| folder.entry_handle(name)) {
                if let UpperEntry::Entry(metadata) = self.originals.upper_entry(&child)? {
                    self.incoming(&child, metadata, list)?;
                }
            }
        }
        Ok(())
    }

    /// Git writes its config anew, unchanged, when it deletes a branch. Where a write is denied,
    /// the new time alone is no reason to roll back, as it would be had the command set it.
    fn is_denied_rewrite(&self, upper: &EntryHandle) -> io::Result<bool> {
        Ok(!self
            .access
            .authorizer
            .allows(&[Action::Write], std::slice::from_ref(&upper.path), Kind::File)
            && if_it_opens(upper.open_file())?.is_some_and(|(file, _)| !platform::is_copied_up(file)))
    }

    fn enter(&self, real: &EntryHandle) -> Outcome<Folder> {
        self.access
            .enter(real, &real.path.to_string_lossy())
            .at(real.path.display())
    }

    fn names(&self, folder: &Folder) -> io::Result<Vec<OsString>> {
        self.access.control.step()?;
        let entries = folder.entries().at(folder.path.display())?;
        let mut names = entries.map(|entry| Ok(entry?.0)).collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    }
}

fn kind(metadata: &Metadata) -> Kind {
    kind_of(metadata.file_type())
}
