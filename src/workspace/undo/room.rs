//! Finds room in the undo store for what a commit displaces. A file that an agent found gives way only to a change that
//! the policy allowed although it is not undoable.

use std::io;

use super::caches::Caches;
use super::census::{Census, Newcomer, Worth, on_disk, total};
use super::store::Store;
use crate::authz::Checks;
use crate::base::failure::{At, Outcome};
use crate::platform;
use crate::workspace::Access;
use crate::workspace::commit::{EntryChange, Form};

const STORE: &str = "the undo store";
/// What a change takes in its note, at most, beside its path.
const NOTE_BYTES: u64 = 900;

/// Changes of which it is decided whether they may go without being kept.
pub(crate) struct Keeping {
    pub changes: Vec<EntryChange>,
    pub may_lose: bool,
    /// `None` if undo is off.
    pub store: Option<Store>,
}

fn note_bytes(changes: &[EntryChange]) -> u64 {
    on_disk(
        changes
            .iter()
            .map(|change| NOTE_BYTES + 3 * change.path.as_os_str().len() as u64)
            .sum(),
    )
}

/// Copies may take half of what is free, so that the log and the journal keep their room.
fn can_copy<'a>(store: &Store, newcomers: impl IntoIterator<Item = &'a Newcomer>) -> io::Result<bool> {
    let copied: Vec<_> = newcomers.into_iter().filter(|newcomer| newcomer.needs_copy).collect();
    Ok(copied.is_empty()
        || (copied.iter().all(|newcomer| !newcomer.is_unreadable) && total(copied) <= store.free_bytes()? / 2))
}

impl Access<'_> {
    /// Asks the policy again, with `context.undoable` false, if the store cannot keep what `changes` destroy.
    pub(in crate::trusted) fn decide_keeping(
        &self,
        checks: &Checks,
        mut changes: Vec<EntryChange>,
    ) -> Outcome<Keeping> {
        if self.limits.undo_time.is_zero() {
            return Ok(Keeping {
                changes,
                may_lose: false,
                store: None,
            });
        }
        let mut caches = Caches::new(self);
        for change in changes
            .iter_mut()
            .filter(|change| change.before.as_ref().is_some_and(|old| old.form == Form::File))
        {
            change.cache = caches.around(&change.path).at(change.path.display())?;
        }
        let store = self.workspace.undo_store().at(STORE)?;
        let at_risk = self.at_risk(&store, &changes).at(STORE)?;
        if !at_risk.is_empty() {
            let at_risk = at_risk.iter().filter_map(|index| changes.get(*index));
            checks.irreversible(at_risk.map(|change| (change.action(), &*change.path, change.kind())))?;
        }
        Ok(Keeping {
            changes,
            may_lose: !at_risk.is_empty(),
            store: Some(store),
        })
    }

    /// The changes that destroy other bytes than caches, unless there is room for all of those.
    fn at_risk(&self, store: &Store, changes: &[EntryChange]) -> io::Result<Vec<usize>> {
        if changes
            .iter()
            .all(|change| change.destroyed().is_none() && change.moved_to.is_none())
        {
            return Ok(Vec::new());
        }
        let mut newcomers = self.newcomers(store, changes)?;
        let limit = self.limits.undo_bytes;
        let moved = changes
            .iter()
            .enumerate()
            .filter(|(_, change)| change.moved_to.is_some());
        // The note is all that can bring a moved file back.
        let usage = store.usage()?;
        let note = if moved.clone().next().is_some() {
            note_bytes(changes)
        } else {
            0
        };
        let fits_beside = |used: u64, newcomers: &[Newcomer]| {
            Ok::<_, io::Error>(
                used.saturating_add(total(newcomers)).saturating_add(note) <= limit && can_copy(store, newcomers)?,
            )
        };
        if usage.bytes.map_or(Ok(false), |used| fits_beside(used, &newcomers))? {
            return Ok(Vec::new());
        }
        let census = Census::take(store)?;
        usage.set(census.bytes(|_| true))?;
        newcomers.retain(|newcomer| census.worth_of(changes, newcomer) != Worth::Cache);
        if fits_beside(census.bytes(|worth| worth == Worth::Found), &newcomers)? {
            return Ok(Vec::new());
        }
        let moved = moved
            .filter(|(_, change)| census.moves_found_file(change))
            .map(|(index, _)| index);
        Ok(newcomers.iter().map(|newcomer| newcomer.change).chain(moved).collect())
    }

    fn newcomers(&self, store: &Store, changes: &[EntryChange]) -> io::Result<Vec<Newcomer>> {
        let device = store.device()?;
        let mut opener = self.opener();
        let mut newcomers = Vec::new();
        for (index, change) in changes.iter().enumerate() {
            let Some(file) = change.destroyed() else { continue };
            let needs_copy = file.identity.0 != device || file.hard_links > 1;
            let mut read = || {
                opener
                    .entry_handle(&change.path)
                    .and_then(|handle| platform::may_read(&handle.folder.dir, &handle.name))
            };
            let is_unreadable =
                needs_copy && read().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
            newcomers.push(Newcomer {
                change: index,
                bytes: on_disk(file.size),
                needs_copy,
                is_unreadable,
            });
        }
        Ok(newcomers)
    }

    /// Evicts what it must, and marks the changes whose files are kept.
    pub(in crate::trusted::workspace) fn make_room(
        &self,
        store: &Store,
        changes: &mut [EntryChange],
        may_lose: bool,
    ) -> Outcome<()> {
        let choose = || {
            let newcomers = self.newcomers(store, changes)?;
            let usage = store.usage()?;
            let note = note_bytes(changes);
            let hoped = usage
                .bytes
                .map(|used| used.saturating_add(total(&newcomers)).saturating_add(note));
            if let Some(used) = hoped.filter(|used| *used <= self.limits.undo_bytes)
                && can_copy(store, &newcomers)?
            {
                return usage.set(used).map(|()| newcomers);
            }
            let mut census = Census::take(store)?;
            let mut newcomers: Vec<_> = newcomers
                .into_iter()
                .map(|new| (census.worth_of(changes, &new), new))
                .collect();
            newcomers.retain(|(worth, new)| !new.is_unreadable || (*worth != Worth::Cache && !may_lose));
            for lesser in [Worth::Cache, Worth::Made, Worth::Found]
                .into_iter()
                .take(if may_lose { 3 } else { 1 })
            {
                if !can_copy(store, newcomers.iter().map(|(_, new)| new))? {
                    newcomers.retain(|(worth, new)| *worth != lesser || !new.needs_copy);
                }
            }
            let moves_found = changes.iter().any(|change| census.moves_found_file(change));
            census.evict(
                store,
                &mut newcomers,
                self.limits.undo_bytes.saturating_sub(note),
                (may_lose, moves_found),
            )?;
            let newcomers: Vec<_> = newcomers.into_iter().map(|(_, new)| new).collect();
            usage.set(
                census
                    .bytes(|_| true)
                    .saturating_add(total(&newcomers))
                    .saturating_add(note),
            )?;
            Ok::<_, io::Error>(newcomers)
        };
        for kept in choose().at(STORE)? {
            changes
                .get_mut(kept.change)
                .into_iter()
                .for_each(|change| change.is_kept = true);
        }
        Ok(())
    }
}
