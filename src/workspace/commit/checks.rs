//! Holds what a commit removes to what was decided: before anything is touched, and again once it has lost its name.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::plan::Plan;
use super::{Bystanders, EntryChange, Form, Version};
use crate::base::digest::sha256_of;
use crate::base::failure::{At, Failure, Outcome, if_it_opens};
use crate::workspace::Access;
use crate::workspace::handle::EntryHandle;

use crate::authz::is_staging;

/// Moving or deleting reads no bytes, and must not time out for the log's sake. So only this much is read to record
/// digests, and only what the operating system lets be read.
const MAX_DIGESTED_BYTES: u64 = 1 << 30;

/// The look at each entry that goes, moves or is appended to.
pub(super) struct Inspection(Vec<Subject>);

struct Subject {
    change: usize,
    path: PathBuf,
    version: Version,
    fate: Fate,
    is_locked: bool,
}

#[derive(PartialEq)]
enum Fate {
    Displaced,
    AppendedTo,
    /// It stays or is renamed, so whoever has it open loses nothing.
    LivesOn,
}

impl Inspection {
    pub(super) fn new(changes: &[EntryChange], plan: &Plan, locked: &[PathBuf]) -> Self {
        let swapped: HashSet<&Path> = plan.swaps.iter().map(|swap| &*swap.path).collect();
        let subject = |(index, change): (usize, &EntryChange)| {
            let (fate, version) = match &change.before {
                None => (Fate::AppendedTo, change.appended.as_ref().and(change.after.as_ref())?),
                Some(before) if change.path.ancestors().any(|top| swapped.contains(top)) => (Fate::Displaced, before),
                Some(before) => (Fate::LivesOn, before),
            };
            let path = change.path.clone();
            let is_locked = locked.contains(&change.path);
            // A root is no entry of any folder here, and a folder that stays needs no look.
            let stays = fate == Fate::LivesOn && change.after.is_some();
            (!stays).then(|| Subject {
                change: index,
                path,
                version: version.clone(),
                fate,
                is_locked,
            })
        };
        Self(changes.iter().enumerate().filter_map(subject).collect())
    }

    pub(super) fn run(&mut self, access: &Access) -> Outcome<()> {
        let mut opener = access.opener();
        let mut bystanders = Bystanders::default();
        let mut budget = MAX_DIGESTED_BYTES;
        for subject in &mut self.0 {
            access.control.check()?;
            let handle = opener.entry_handle(&subject.path);
            let inspected = handle.and_then(|handle| subject.inspect(&handle, access, &mut bystanders, &mut budget));
            inspected
                .map_err(|error| vanished(error, &subject.path))
                .at(subject.path.display())?;
        }
        access.control.check()
    }

    /// Adds the digests, link targets and attributes that were found.
    pub(super) fn fill_in(self, changes: &mut [EntryChange]) {
        for Subject { change, version, .. } in self.0.into_iter().filter(|subject| subject.fate != Fate::AppendedTo) {
            let moved_to = changes.get(change).and_then(|change| change.moved_to);
            if let Some(after) = moved_to.and_then(|index| changes.get_mut(index)?.after.as_mut()) {
                *after = Version {
                    sha256: after.sha256.take().or_else(|| version.sha256.clone()),
                    ..version.clone()
                };
            }
            changes
                .get_mut(change)
                .into_iter()
                .for_each(|change| change.before = Some(version.clone()));
        }
    }
}

impl Subject {
    fn inspect(
        &mut self,
        handle: &EntryHandle,
        access: &Access,
        bystanders: &mut Bystanders,
        budget: &mut u64,
    ) -> io::Result<()> {
        let is_file = self.version.form == Form::File;
        let file = if is_file {
            if_it_opens(handle.open_file())?.map(|(file, _)| file)
        } else {
            None
        };
        if is_file && self.fate != Fate::LivesOn {
            if let Some(file) = &file {
                bystanders.require_unlocked(file, &self.path, self.is_locked)?;
            }
            let may_append = self.fate == Fate::AppendedTo;
            bystanders.require_no_writer(file.as_ref(), self.version.identity, &self.path, may_append)?;
        }
        let now = Version::read(handle)?.ok_or(io::ErrorKind::NotFound)?;
        let is_as_decided = self.fate != Fate::Displaced || self.version.looks_like(&now);
        if !is_as_decided || (now.form, now.identity) != (self.version.form, self.version.identity) {
            return Err(Failure::conflict(self.path.display()).into());
        }
        let mut sha256 = self.version.sha256.take().filter(|_| self.version.looks_like(&now));
        if let Some(file) = file.filter(|_| sha256.is_none() && self.fate != Fate::AppendedTo && now.size <= *budget) {
            *budget -= now.size;
            sha256 = sha256_of(access.control.reader(file)).ok();
        }
        self.version = Version { sha256, ..now };
        Ok(())
    }
}

pub(super) fn vanished(error: io::Error, path: &Path) -> io::Error {
    if error.kind() == io::ErrorKind::NotFound {
        Failure::conflict(path.display()).into()
    } else {
        error
    }
}

/// What was decided to go, by path.
pub(super) struct Seen<'a> {
    versions: HashMap<&'a Path, &'a Version>,
    bystanders: Bystanders,
}

impl<'a> Seen<'a> {
    pub(super) fn new(changes: &'a [EntryChange]) -> Self {
        let versions = changes
            .iter()
            .filter_map(|change| Some((&*change.path, change.before.as_ref()?)))
            .collect();
        Self {
            versions,
            bystanders: Bystanders::default(),
        }
    }

    /// Requires that `handle`, which had the name `path`, holds nothing new, changed or open for writing.
    pub(super) fn require_as_seen(&mut self, handle: &EntryHandle, path: &Path) -> io::Result<()> {
        let conflict = || Failure::conflict(path.display());
        let seen = *self.versions.get(path).ok_or_else(conflict)?;
        if seen.form == Form::File {
            let file = if_it_opens(handle.open_file())?.map(|(file, _)| file);
            self.bystanders
                .require_no_writer(file.as_ref(), seen.identity, path, false)?;
        }
        if !handle
            .metadata()?
            .is_some_and(|now| seen.looks_like(&Version::of(&now)))
        {
            return Err(conflict().into());
        }
        if seen.form == Form::Folder {
            let (folder, _) = handle.open_folder()?;
            for (name, _) in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
                let child = path.join(&name);
                if self.versions.contains_key(&*child) {
                    self.require_as_seen(&folder.entry_handle(name), &child)?;
                } else if !is_staging(&name) {
                    // The newcomer's own name may be one that the agent is not to learn.
                    return Err(conflict().into());
                }
            }
        }
        Ok(())
    }
}
