//! Before a commit changes anything, checks that each entry that it removes, moves or appends to is still the one that
//! was authorized, and that no other program is using it. It also takes the digests for the audit log.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::plan::Plan;
use super::renames::missing_as_conflict;
use super::{EntryChange, Form, OtherProcesses, Version};
use crate::base::digest::sha256_of;
use crate::base::failure::{At, Failure, Outcome, if_it_opens};
use crate::workspace::handle::EntryHandle;
use crate::workspace::{Access, git_index};

/// A move or a deletion must not time out only to record digests. So one commit reads at most this much for them, and
/// skips files that the operating system does not let it read.
const MAX_DIGESTED_BYTES: u64 = 1 << 30;

pub(super) struct Precheck(Vec<Entry>);

struct Entry {
    change: usize,
    path: PathBuf,
    version: Version,
    effect: Effect,
    /// The call itself holds the lock on the file.
    is_locked: bool,
    /// If it is a git index that is renamed: the digest of what it stages.
    staged: Option<String>,
}

#[derive(PartialEq)]
enum Effect {
    Displaced,
    AppendedTo,
    /// It stays or is renamed, so a program that has it open loses nothing.
    Preserved,
}

struct Digests {
    /// The bytes that may still be read.
    budget: u64,
    /// By identity. A build gives its largest files two names.
    of_linked: HashMap<(u64, u64), String>,
}

impl Digests {
    fn of(&mut self, file: impl io::Read, version: &Version) -> Option<String> {
        if let Some(known) = self.of_linked.get(&version.identity) {
            return Some(known.clone());
        }
        self.budget = self.budget.checked_sub(version.size)?;
        let digest = sha256_of(file).ok()?;
        if version.hard_links > 1 {
            self.of_linked.insert(version.identity, digest.clone());
        }
        Some(digest)
    }
}

impl Precheck {
    pub(super) fn new(changes: &[EntryChange], plan: &Plan, locked: &[PathBuf]) -> Self {
        let swapped: HashSet<&Path> = plan.swaps.iter().map(|swap| &*swap.path).collect();
        let entry = |(index, change): (usize, &EntryChange)| {
            let (effect, version) = match &change.before {
                None => (Effect::AppendedTo, change.appended.as_ref().and(change.after.as_ref())?),
                Some(before) if change.path.ancestors().any(|top| swapped.contains(top)) => (Effect::Displaced, before),
                Some(before) => (Effect::Preserved, before),
            };
            // A folder that stays in place needs no check. It may also be a root, which has no entry handle.
            let stays = effect == Effect::Preserved && change.after.is_some();
            (!stays).then(|| Entry {
                change: index,
                path: change.path.clone(),
                version: version.clone(),
                effect,
                is_locked: locked.contains(&change.path),
                staged: None,
            })
        };
        Self(changes.iter().enumerate().filter_map(entry).collect())
    }

    pub(super) fn run(&mut self, access: &Access) -> Outcome<()> {
        let mut opener = access.opener();
        let mut others = OtherProcesses::default();
        let mut digests = Digests {
            budget: MAX_DIGESTED_BYTES,
            of_linked: HashMap::new(),
        };
        for entry in &mut self.0 {
            access.control.check()?;
            opener
                .entry_handle(&entry.path)
                .and_then(|handle| entry.check(&handle, access, &mut others, &mut digests))
                .map_err(|error| missing_as_conflict(error, &entry.path))
                .at(entry.path.display())?;
        }
        access.control.check()
    }

    /// Adds the digests, link targets and attributes that the check found. A moved file has them at both of its paths.
    pub(super) fn update_changes(self, changes: &mut [EntryChange]) {
        for Entry {
            change,
            version,
            staged,
            ..
        } in self.0.into_iter().filter(|entry| entry.effect != Effect::AppendedTo)
        {
            let moved_to = changes.get(change).and_then(|change| change.moved_to);
            if let Some(after) = moved_to.and_then(|index| changes.get_mut(index)?.after.as_mut()) {
                *after = Version {
                    sha256: after.sha256.take().or_else(|| version.sha256.clone()),
                    staged: after.staged.take().or(staged),
                    ..version.clone()
                };
            }
            if let Some(change) = changes.get_mut(change) {
                change.before = Some(version);
            }
        }
    }
}

impl Entry {
    fn check(
        &mut self,
        handle: &EntryHandle,
        access: &Access,
        others: &mut OtherProcesses,
        digests: &mut Digests,
    ) -> io::Result<()> {
        let is_file = self.version.form == Form::File;
        let file = if is_file {
            if_it_opens(handle.open_file())?.map(|(file, _)| file)
        } else {
            None
        };
        if is_file && self.effect != Effect::Preserved {
            if let Some(file) = &file {
                others.require_unlocked(file, &self.path, self.is_locked)?;
            }
            others.require_no_writer(
                file.as_ref(),
                self.version.identity,
                &self.path,
                self.effect == Effect::AppendedTo,
            )?;
        }
        let now = Version::read(handle)?.ok_or(io::ErrorKind::NotFound)?;
        let is_unchanged = self.effect != Effect::Displaced || self.version.has_same_metadata(&now);
        if !is_unchanged || (now.form, now.identity) != (self.version.form, self.version.identity) {
            return Err(Failure::conflict(self.path.display()).into());
        }
        let mut sha256 = self
            .version
            .sha256
            .take()
            .filter(|_| self.version.has_same_metadata(&now));
        if let Some(file) = file.filter(|_| sha256.is_none() && self.effect != Effect::AppendedTo) {
            sha256 = digests.of(access.control.reader(file), &now);
        }
        if self.effect == Effect::Preserved {
            self.staged = git_index::staged_digest_at(&self.path, handle)?;
        }
        self.version = Version { sha256, ..now };
        Ok(())
    }
}
