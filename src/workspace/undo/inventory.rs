//! Lists what the undo store holds, ranks it, and evicts from the lowest priority up.
//!
//! An agent must not be able to push a person's files out of the store with files of its own. So the journal files are
//! replayed to learn which files an agent made, moved or tagged as a cache.

use std::collections::{HashMap, HashSet};
use std::io;

use super::caches::TAG;
use super::store::{Store, file_name, unless_evicted};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::commit::{Cache, EntryChange, Form, JournalContents, Version};

const DISK_BLOCK: u64 = 4096;

/// The lowest is evicted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Cache,
    AgentMade,
    /// A journal file that concerns no pre-existing file. It outlasts its files, because it tells who made what.
    JournalFile,
    /// A file that no agent is known to have made, and a journal file that concerns one.
    Preexisting,
}

/// A file that a commit is about to displace.
pub(super) struct Incoming {
    pub change: usize,
    pub bytes: u64,
    /// It is on another disk, or has another hard link.
    pub needs_copy: bool,
    pub is_unreadable: bool,
}

pub(super) fn on_disk(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(DISK_BLOCK).unwrap_or(bytes)
}

pub(super) fn total<'a>(incoming: impl IntoIterator<Item = &'a Incoming>) -> u64 {
    incoming.into_iter().fold(0, |sum, file| sum.saturating_add(file.bytes))
}

/// A file's identity, size and time.
type Fingerprint = ((u64, u64), u64, (i64, i64));

fn fingerprint(file: &Version) -> Fingerprint {
    (file.identity, file.size, file.attributes.modified)
}

/// Everything in the store, and what its journal files tell about the files in the roots.
#[derive(Default)]
pub(super) struct Inventory {
    /// Oldest first.
    entries: Vec<StoredEntry>,
    /// Files that an agent made.
    made: HashSet<Fingerprint>,
    /// Cache tags that an agent added to an existing folder. They are not trusted.
    agent_tags: HashSet<(u64, u64)>,
    /// Files that an agent moved from outside a cache. Lying in a cache does not lower their priority.
    moved: HashSet<(u64, u64)>,
}

struct StoredEntry {
    name: String,
    is_journal_file: bool,
    bytes: u64,
    priority: Priority,
}

impl Inventory {
    pub(super) fn take(store: &Store) -> io::Result<Self> {
        store.sweep()?;
        let sized = |folder: &platform::Dir| {
            let size =
                |name: String| Ok(unless_evicted(folder.metadata(&name))?.map(|file| (name, on_disk(file.len()))));
            Store::names(folder)?
                .into_iter()
                .filter_map(|name| size(name).transpose())
                .collect::<io::Result<HashMap<_, _>>>()
        };
        let mut inventory = Self::default();
        let mut files = sized(&store.files)?;
        // Only the headers are read for sorting, so that no more than one journal file is in memory at a time.
        let mut journal_files = Vec::new();
        for (name, bytes) in sized(&store.calls)? {
            journal_files.push((store.header(&name)?.map(|header| header.time), name, bytes));
        }
        journal_files.sort();
        for (_, name, bytes) in journal_files {
            let contents = store.read(&name, usize::MAX)?;
            let priority = inventory.add_files(&contents, &mut files);
            let tags = inventory.agent_tags.len();
            let moves_preexisting = contents
                .changes
                .iter()
                .any(|change| inventory.moves_preexisting_file(change));
            inventory.learn(&contents);
            // If such a journal file were evicted, a pre-existing file could pass for part of a cache.
            let priority = if moves_preexisting || inventory.agent_tags.len() > tags {
                Priority::Preexisting
            } else {
                priority
            };
            inventory.entries.push(StoredEntry {
                name,
                is_journal_file: true,
                bytes,
                priority,
            });
        }
        // These files have no journal file: their commit is under way, or a power cut lost it.
        inventory
            .entries
            .extend(files.into_iter().map(|(name, bytes)| StoredEntry {
                name,
                is_journal_file: false,
                bytes,
                priority: Priority::Preexisting,
            }));
        Ok(inventory)
    }

    /// Moves the files of one call from `files` into the inventory. Returns the priority of its journal file.
    fn add_files(&mut self, contents: &JournalContents, files: &mut HashMap<String, u64>) -> Priority {
        let mut highest = Priority::JournalFile;
        for (header, (index, change)) in contents.header.iter().cycle().zip(contents.changes.iter().enumerate()) {
            if let Some((name, bytes)) = files.remove_entry(&file_name(header, index)) {
                let priority = if header.is_set_aside {
                    Priority::AgentMade
                } else {
                    self.priority(change)
                };
                highest = highest.max(priority);
                self.entries.push(StoredEntry {
                    name,
                    is_journal_file: false,
                    bytes,
                    priority,
                });
            }
        }
        highest
    }

    fn learn(&mut self, contents: &JournalContents) {
        let created: HashSet<_> = contents
            .changes
            .iter()
            .filter(|change| change.action() == Action::Create)
            .map(|change| &*change.path)
            .collect();
        let move_targets: HashSet<usize> = contents.changes.iter().filter_map(|change| change.moved_to).collect();
        let restores = contents.header.as_ref().is_some_and(|header| header.is_undo);
        for (index, change) in contents.changes.iter().enumerate() {
            if let Some(before) = change
                .before
                .as_ref()
                .filter(|_| change.moved_to.is_some() && !self.is_cache(change))
            {
                self.moved.insert(before.identity);
            }
            let Some(after) = change.after.as_ref().filter(|after| after.form == Form::File) else {
                continue;
            };
            if change.path.ends_with(TAG) && !change.path.parent().is_some_and(|folder| created.contains(folder)) {
                self.agent_tags.insert(after.identity);
            }
            // What was restored, moved or appended to holds bytes that someone else may have made.
            if !restores && !move_targets.contains(&index) && change.appended.is_none() {
                self.made.insert(fingerprint(after));
            }
        }
    }

    fn is_cache(&self, change: &EntryChange) -> bool {
        let is_trusted = |cache| !matches!(cache, Cache::Tagged(tag) if self.agent_tags.contains(&tag));
        change.cache.is_some_and(is_trusted)
            && change
                .before
                .as_ref()
                .is_some_and(|file| !self.moved.contains(&file.identity))
    }

    fn priority(&self, change: &EntryChange) -> Priority {
        match &change.before {
            _ if self.is_cache(change) => Priority::Cache,
            Some(file) if self.made.contains(&fingerprint(file)) => Priority::AgentMade,
            _ => Priority::Preexisting,
        }
    }

    pub(super) fn moves_preexisting_file(&self, change: &EntryChange) -> bool {
        change.moved_to.is_some() && change.kind() == Kind::File && self.priority(change) == Priority::Preexisting
    }

    pub(super) fn priority_of(&self, changes: &[EntryChange], file: &Incoming) -> Priority {
        changes
            .get(file.change)
            .map_or(Priority::Preexisting, |change| self.priority(change))
    }

    pub(super) fn bytes(&self, counts: impl Fn(Priority) -> bool) -> u64 {
        self.entries
            .iter()
            .filter(|entry| counts(entry.priority))
            .map(|entry| entry.bytes)
            .sum()
    }

    /// Evicts stored entries and drops `incoming` files until the rest fits in `limit`. Unless `may_lose`, only
    /// incoming files of caches are dropped, and no pre-existing file is evicted.
    pub(super) fn evict(
        &mut self,
        store: &Store,
        incoming: &mut Vec<(Priority, Incoming)>,
        limit: u64,
        may_lose: bool,
        moves_preexisting: bool,
    ) -> io::Result<()> {
        // The largest are dropped first, so that as many files as possible are kept.
        incoming.sort_by_key(|(_, new)| std::cmp::Reverse(new.bytes));
        let mut drop_incoming = |priority: Priority, room: u64| {
            let mut needed = total(
                incoming
                    .iter()
                    .filter(|(other, _)| *other >= priority)
                    .map(|(_, new)| new),
            );
            incoming.retain(|(other, new)| {
                let is_dropped = *other == priority && needed > room;
                needed -= if is_dropped { new.bytes.min(needed) } else { 0 };
                !is_dropped
            });
            needed
        };
        let room_beside = |lowest: Priority| limit.saturating_sub(self.bytes(|priority| priority >= lowest));
        let mut preexisting_bytes = 0;
        if may_lose {
            // Nothing is evicted for a file that could never fit.
            preexisting_bytes = drop_incoming(Priority::Preexisting, limit);
            drop_incoming(Priority::AgentMade, room_beside(Priority::Preexisting));
        }
        let needed = drop_incoming(Priority::Cache, room_beside(Priority::AgentMade));
        for priority in [
            Priority::Cache,
            Priority::AgentMade,
            Priority::JournalFile,
            Priority::Preexisting,
        ] {
            let mut used = self.bytes(|_| true).saturating_add(needed);
            if used <= limit
                || (priority == Priority::Preexisting && preexisting_bytes == 0 && !(may_lose && moves_preexisting))
            {
                break;
            }
            // Evict down to nine tenths of the limit, so that the next calls need no inventory.
            let mut journal_files = Vec::new();
            let mut files = Vec::new();
            for entry in self.entries.iter_mut().filter(|entry| entry.priority == priority) {
                if used > limit - limit / 10 {
                    if entry.is_journal_file {
                        &mut journal_files
                    } else {
                        &mut files
                    }
                    .push(entry.name.clone());
                    used -= std::mem::take(&mut entry.bytes);
                }
            }
            store.remove(&journal_files, &files)?;
        }
        Ok(())
    }
}
