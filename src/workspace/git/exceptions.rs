//! Finds the blobs that have lain under closed paths and are open all the same: the agent can read an equal file, wrote
//! the blob itself, or has named its path in `use_files`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::PathBuf;

use super::closed::ClosedHistory;
use super::context::Context;
use super::holdings::{Suspects, Tracked};
use super::id::Id;
use super::judgement::Verdict;
use super::repository::objects_in;
use super::working_files::WorkingFiles;
use crate::base::failure::if_it_opens;

const MAX_USED_VERSIONS_BYTES: u64 = 64 << 20;

/// Reads the versions that `use_files` opens, so that their values can be masked. One that is not read stays closed.
pub(super) fn read_used_versions(
    context: &Context,
    present: &[&mut Tracked],
    suspects: &Suspects,
    history: &mut ClosedHistory,
    closed: &mut BTreeSet<Id>,
) -> io::Result<()> {
    let opened: Vec<Id> = history.guarded.difference(closed).copied().collect();
    let mut bytes_left = MAX_USED_VERSIONS_BYTES;
    let mut readers: Vec<_> = present
        .iter()
        .map(|tracked| (&tracked.repository, objects_in(&tracked.repository.folders, context)))
        .collect();
    for id in opened {
        let contents = readers
            .iter_mut()
            .map(|(repository, objects)| repository.content(context, objects, id, bytes_left));
        let Some(bytes) = contents.filter_map(Result::transpose).next().transpose()? else {
            closed.insert(id);
            continue;
        };
        bytes_left -= bytes.len() as u64;
        let place = suspects.get(&id).and_then(BTreeSet::first);
        history
            .used_versions
            .extend(place.map(|place| (place.clone(), bytes.to_vec())));
    }
    Ok(())
}

/// A path has one history in all the work trees of its repository.
pub(super) fn places_of_used(present: &mut [&mut Tracked], used: &[PathBuf]) -> HashSet<PathBuf> {
    let mut places: HashSet<PathBuf> = used.iter().cloned().collect();
    for tracked in present {
        let tops = &tracked.judge.latest().tops;
        for path in used {
            for within in tops.iter().filter_map(|top| path.strip_prefix(top).ok()) {
                places.extend(tops.iter().map(|top| top.join(within)));
            }
        }
    }
    places
}

/// Sorts the blobs that have lain under closed paths into the closed ones, and those that the agent can read anyway.
pub(super) struct Sorting<'s> {
    pub context: &'s Context<'s>,
    pub pointers: HashMap<Id, Id>,
    /// What the agent wrote itself.
    pub own: HashSet<Id>,
    pub used: &'s [PathBuf],
    pub used_places: HashSet<PathBuf>,
}

impl Sorting<'_> {
    /// Fills in what `history` guards, and returns what is closed for this call.
    pub(super) fn sort(
        &self,
        present: &mut [&mut Tracked],
        files: &mut WorkingFiles,
        suspects: &Suspects,
        history: &mut ClosedHistory,
    ) -> io::Result<BTreeSet<Id>> {
        // A pointer is open only with its large file, since anyone who can list the large files can write it.
        let content = |id: &Id| *self.pointers.get(id).unwrap_or(id);
        let mut open: HashSet<Id> = self.own.iter().map(content).collect();
        let mut other_places = HashMap::new();
        for id in suspects.keys() {
            let places = self.places_that_may_be_open(present, *id)?;
            for place in &places {
                if !open.contains(&content(id)) && files.equals_open(self.context, place, content(id))? {
                    open.insert(content(id));
                }
            }
            other_places.insert(*id, places);
        }
        let mut closed = BTreeSet::new();
        for (id, places) in suspects.iter().filter(|(id, _)| !open.contains(&content(id))) {
            history.guarded.insert(*id);
            history.places.extend(places.iter().cloned());
            history.places.extend(other_places.remove(id).into_iter().flatten());
            let is_used = places.iter().all(|place| self.used_places.contains(place));
            if !is_used && !self.equals_used(files, content(id))? {
                closed.insert(*id);
            }
        }
        Ok(closed)
    }

    /// A working file is compared with a blob only under the paths that git knows the blob by.
    fn places_that_may_be_open(&self, present: &mut [&mut Tracked], id: Id) -> io::Result<BTreeSet<PathBuf>> {
        self.context.control.check()?;
        let mut places = BTreeSet::new();
        for Tracked { repository, judge, .. } in present {
            let ledger = &repository.ledger;
            let judgement = judge.latest();
            for fact in ledger.places_of(id) {
                for top in 0..judgement.top_count(ledger, fact) {
                    if judgement.verdict(self.context, ledger, fact, top) != Verdict::Closed {
                        places.insert(judgement.place(ledger, fact, top));
                    }
                }
            }
        }
        Ok(places)
    }

    fn equals_used(&self, files: &mut WorkingFiles, content: Id) -> io::Result<bool> {
        for path in self.used {
            if let Some(handle) = if_it_opens(self.context.opener().entry_handle(path))?
                && files.equals(self.context, &handle, content)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
