//! Counts what is in the undo store, ranks it, and evicts from the bottom: caches first, then what agents made, and
//! what they found last.

use std::collections::{HashMap, HashSet};
use std::io;

use jiff::Timestamp;

use super::caches::{Cache, TAG};
use super::store::{Store, file_name, unless_evicted};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::commit::{EntryChange, Form, Noted, Version};

const DISK_BLOCK: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Cache,
    Made,
    /// A note that says nothing of a found file. It goes after the files, since it tells who made what.
    Note,
    Found,
}

/// A file that a commit is about to displace.
pub(super) struct Newcomer {
    pub change: usize,
    pub bytes: u64,
    /// It is on another disk, or has another name.
    pub needs_copy: bool,
    pub is_unreadable: bool,
}

pub(super) fn on_disk(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(DISK_BLOCK).unwrap_or(bytes)
}

pub(super) fn total<'a>(newcomers: impl IntoIterator<Item = &'a Newcomer>) -> u64 {
    newcomers
        .into_iter()
        .fold(0, |sum, newcomer| sum.saturating_add(newcomer.bytes))
}

/// A file's identity, size and time.
type Fingerprint = ((u64, u64), u64, (i64, i64));

fn fingerprint(file: &Version) -> Fingerprint {
    (file.identity, file.size, file.attributes.modified)
}

/// All that is in the store, and what its notes tell of the files in the roots.
#[derive(Default)]
pub(super) struct Census {
    /// Oldest first.
    entries: Vec<Stored>,
    made: HashSet<Fingerprint>,
    /// Tags that an agent put in a folder that was there.
    planted_tags: HashSet<(u64, u64)>,
    /// Files that an agent moved from a place that is no cache.
    moved: HashSet<(u64, u64)>,
}

struct Stored {
    name: String,
    is_note: bool,
    bytes: u64,
    worth: Worth,
}

impl Census {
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
        let mut census = Self::default();
        let mut files = sized(&store.files)?;
        let mut notes = Vec::new();
        for (name, bytes) in sized(&store.calls)? {
            let time = store
                .read(&name, 1)?
                .and_then(|noted| noted.header)
                .map_or(Timestamp::MIN, |header| header.time);
            notes.push((time, name, bytes));
        }
        notes.sort();
        for (_, name, bytes) in notes {
            let noted = store.read(&name, usize::MAX)?.unwrap_or_default();
            let worth = census.add_files(&noted, &mut files);
            let tags = census.planted_tags.len();
            let moves_found = noted.changes.iter().any(|change| census.moves_found_file(change));
            census.learn(&noted);
            // Without such a note, a found file could pass for a cache.
            let worth = if moves_found || census.planted_tags.len() > tags {
                Worth::Found
            } else {
                worth
            };
            census.entries.push(Stored {
                name,
                is_note: true,
                bytes,
                worth,
            });
        }
        // Their commit is under way, or a power cut took its note.
        let strays = files.into_iter().map(|(name, bytes)| Stored {
            name,
            is_note: false,
            bytes,
            worth: Worth::Found,
        });
        census.entries.extend(strays);
        Ok(census)
    }

    /// Returns the worth of the note itself.
    fn add_files(&mut self, noted: &Noted, files: &mut HashMap<String, u64>) -> Worth {
        let mut of_note = Worth::Note;
        for (header, (index, change)) in noted.header.iter().cycle().zip(noted.changes.iter().enumerate()) {
            if let Some((name, bytes)) = files.remove_entry(&file_name(header, index)) {
                let worth = self.worth(change);
                of_note = of_note.max(worth);
                self.entries.push(Stored {
                    name,
                    is_note: false,
                    bytes,
                    worth,
                });
            }
        }
        of_note
    }

    fn learn(&mut self, noted: &Noted) {
        let created = noted.changes.iter().filter(|change| change.action() == Action::Create);
        let created: HashSet<_> = created.map(|change| &*change.path).collect();
        let arrivals: HashSet<usize> = noted.changes.iter().filter_map(|change| change.moved_to).collect();
        let restores = noted.header.as_ref().is_some_and(|header| header.is_undo);
        for (index, change) in noted.changes.iter().enumerate() {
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
                self.planted_tags.insert(after.identity);
            }
            // What was restored, moved or appended to holds bytes that someone else may have made.
            if !restores && !arrivals.contains(&index) && change.appended.is_none() {
                self.made.insert(fingerprint(after));
            }
        }
    }

    fn is_cache(&self, change: &EntryChange) -> bool {
        let is_believed = |cache| !matches!(cache, Cache::Tagged(tag) if self.planted_tags.contains(&tag));
        change.cache.is_some_and(is_believed)
            && change
                .before
                .as_ref()
                .is_some_and(|file| !self.moved.contains(&file.identity))
    }

    fn worth(&self, change: &EntryChange) -> Worth {
        match &change.before {
            _ if self.is_cache(change) => Worth::Cache,
            Some(file) if self.made.contains(&fingerprint(file)) => Worth::Made,
            _ => Worth::Found,
        }
    }

    pub(super) fn moves_found_file(&self, change: &EntryChange) -> bool {
        change.moved_to.is_some() && change.kind() == Kind::File && self.worth(change) == Worth::Found
    }

    pub(super) fn worth_of(&self, changes: &[EntryChange], newcomer: &Newcomer) -> Worth {
        changes
            .get(newcomer.change)
            .map_or(Worth::Found, |change| self.worth(change))
    }

    pub(super) fn bytes(&self, counts: impl Fn(Worth) -> bool) -> u64 {
        self.entries
            .iter()
            .filter(|entry| counts(entry.worth))
            .map(|entry| entry.bytes)
            .sum()
    }

    /// Drops stored entries and `newcomers` until the rest fits in `limit`, as far as `may_lose` lets it.
    pub(super) fn evict(
        &mut self,
        store: &Store,
        newcomers: &mut Vec<(Worth, Newcomer)>,
        limit: u64,
        (may_lose, moves_found): (bool, bool),
    ) -> io::Result<()> {
        // The largest go first, so that most files stay.
        newcomers.sort_by_key(|(_, new)| std::cmp::Reverse(new.bytes));
        let mut drop_new = |worth: Worth, room: u64| {
            let mut needed = total(
                newcomers
                    .iter()
                    .filter(|(other, _)| *other >= worth)
                    .map(|(_, new)| new),
            );
            newcomers.retain(|(other, new)| {
                let goes = *other == worth && needed > room;
                needed -= if goes { new.bytes.min(needed) } else { 0 };
                !goes
            });
            needed
        };
        let room_beside = |least: Worth| limit.saturating_sub(self.bytes(|worth| worth >= least));
        let mut new_found = 0;
        if may_lose {
            // Nothing old makes way for what could never fit.
            new_found = drop_new(Worth::Found, limit);
            drop_new(Worth::Made, room_beside(Worth::Found));
        }
        let needed = drop_new(Worth::Cache, room_beside(Worth::Made));
        for worth in [Worth::Cache, Worth::Made, Worth::Note, Worth::Found] {
            let mut used = self.bytes(|_| true).saturating_add(needed);
            if used <= limit || (worth == Worth::Found && new_found == 0 && !(may_lose && moves_found)) {
                break;
            }
            // A tenth more than it must, so that the next calls need no census.
            let mut notes = Vec::new();
            let mut files = Vec::new();
            for entry in self.entries.iter_mut().filter(|entry| entry.worth == worth) {
                if used > limit - limit / 10 {
                    if entry.is_note { &mut notes } else { &mut files }.push(entry.name.clone());
                    used -= std::mem::take(&mut entry.bytes);
                }
            }
            store.remove(&notes, &files)?;
        }
        Ok(())
    }
}
