//! Finds room in the undo store for the files that a commit displaces. A pre-existing file is lost or evicted only for
//! a change that the policy allowed with `context.undoable` false.

use std::io;

use super::caches::Caches;
use super::inventory::{Incoming, Inventory, Priority, on_disk, total};
use super::store::Store;
use crate::authz::Checks;
use crate::base::failure::{At, Outcome};
use crate::platform;
use crate::workspace::Access;
use crate::workspace::commit::{EntryChange, Form};

const STORE: &str = "the undo store";
/// The most that one change takes in a journal file, not counting its path.
const JOURNAL_BYTES_PER_CHANGE: u64 = 900;

/// Changes for which the policy has decided whether they may destroy files that the undo store cannot keep.
pub(crate) struct Retention {
    pub changes: Vec<EntryChange>,
    /// The store cannot keep everything, and the policy allowed the changes all the same.
    pub may_lose: bool,
    /// `None` if undo is off.
    pub store: Option<Store>,
}

pub(super) fn journal_bytes(changes: &[EntryChange]) -> u64 {
    on_disk(
        changes
            .iter()
            .map(|change| JOURNAL_BYTES_PER_CHANGE + 3 * change.path.as_os_str().len() as u64)
            .sum(),
    )
}

fn size_with(used: u64, incoming: &[Incoming], journal: u64) -> u64 {
    used.saturating_add(total(incoming)).saturating_add(journal)
}

/// Copies may take half of the free disk space, so that the log and the journal keep their room.
fn can_copy<'a>(store: &Store, incoming: impl IntoIterator<Item = &'a Incoming>) -> io::Result<bool> {
    let copied: Vec<_> = incoming.into_iter().filter(|file| file.needs_copy).collect();
    Ok(
        copied.is_empty()
            || (copied.iter().all(|file| !file.is_unreadable) && total(copied) <= store.free_bytes()? / 2),
    )
}

impl Access<'_> {
    /// Asks the policy again, with `context.undoable` false, if the store cannot keep what `changes` destroy.
    pub(in crate::trusted) fn decide_retention(
        &self,
        checks: &Checks,
        mut changes: Vec<EntryChange>,
    ) -> Outcome<Retention> {
        if self.limits.undo_time.is_zero() {
            return Ok(Retention {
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
        Ok(Retention {
            changes,
            may_lose: !at_risk.is_empty(),
            store: Some(store),
        })
    }

    /// The changes that could not be undone. There are none if the store has room for everything outside caches.
    fn at_risk(&self, store: &Store, changes: &[EntryChange]) -> io::Result<Vec<usize>> {
        if changes
            .iter()
            .all(|change| change.destroyed().is_none() && change.moved_to.is_none())
        {
            return Ok(Vec::new());
        }
        let mut incoming = self.incoming(store, changes)?;
        let moved = changes
            .iter()
            .enumerate()
            .filter(|(_, change)| change.moved_to.is_some());
        let usage = store.usage()?;
        // Only its journal file can bring a moved file back, so then that must fit too.
        let journal = moved.clone().next().map_or(0, |_| journal_bytes(changes));
        if let Some(used) = usage.bytes
            && self.fits(store, used, &incoming, journal)?
        {
            return Ok(Vec::new());
        }
        let inventory = Inventory::take(store)?;
        usage.set(inventory.bytes(|_| true))?;
        incoming.retain(|file| inventory.priority_of(changes, file) != Priority::Cache);
        if self.fits(
            store,
            inventory.bytes(|priority| priority == Priority::Preexisting),
            &incoming,
            journal,
        )? {
            return Ok(Vec::new());
        }
        let moved = moved
            .filter(|(_, change)| inventory.moves_preexisting_file(change))
            .map(|(index, _)| index);
        Ok(incoming.iter().map(|file| file.change).chain(moved).collect())
    }

    fn incoming(&self, store: &Store, changes: &[EntryChange]) -> io::Result<Vec<Incoming>> {
        let device = store.device()?;
        let mut opener = self.opener();
        let mut incoming = Vec::new();
        for (index, change) in changes.iter().enumerate() {
            let Some(file) = change.destroyed() else { continue };
            let needs_copy = file.identity.0 != device || file.hard_links > 1;
            let is_unreadable = needs_copy
                && opener
                    .entry_handle(&change.path)
                    .and_then(|handle| platform::may_read(&handle.folder.dir, &handle.name))
                    .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
            incoming.push(Incoming {
                change: index,
                bytes: on_disk(file.size),
                needs_copy,
                is_unreadable,
            });
        }
        Ok(incoming)
    }

    /// Whether the store has room for `incoming` and a journal file of `journal` bytes, beside `used` bytes.
    fn fits(&self, store: &Store, used: u64, incoming: &[Incoming], journal: u64) -> io::Result<bool> {
        Ok(size_with(used, incoming, journal) <= self.limits.undo_bytes && can_copy(store, incoming)?)
    }

    /// Evicts what it must, and marks the changes whose files are kept.
    pub(in crate::trusted::workspace) fn make_room(
        &self,
        store: &Store,
        changes: &mut [EntryChange],
        may_lose: bool,
    ) -> Outcome<()> {
        for kept in self.choose_kept(store, changes, may_lose).at(STORE)? {
            if let Some(change) = changes.get_mut(kept.change) {
                change.is_kept = true;
            }
        }
        Ok(())
    }

    /// Returns the files that the store will keep, and adds their size to its usage.
    fn choose_kept(&self, store: &Store, changes: &[EntryChange], may_lose: bool) -> io::Result<Vec<Incoming>> {
        let incoming = self.incoming(store, changes)?;
        let usage = store.usage()?;
        let journal = journal_bytes(changes);
        if let Some(used) = usage.bytes
            && self.fits(store, used, &incoming, journal)?
        {
            return usage.set(size_with(used, &incoming, journal)).map(|()| incoming);
        }
        let mut inventory = Inventory::take(store)?;
        let is_expendable = |priority| may_lose || priority == Priority::Cache;
        let mut ranked: Vec<_> = incoming
            .into_iter()
            .map(|file| (inventory.priority_of(changes, &file), file))
            .filter(|(priority, file)| !(file.is_unreadable && is_expendable(*priority)))
            .collect();
        for lowest in [Priority::Cache, Priority::AgentMade, Priority::Preexisting] {
            if is_expendable(lowest) && !can_copy(store, ranked.iter().map(|(_, file)| file))? {
                ranked.retain(|(priority, file)| *priority != lowest || !file.needs_copy);
            }
        }
        let moves_preexisting = changes.iter().any(|change| inventory.moves_preexisting_file(change));
        let limit = self.limits.undo_bytes.saturating_sub(journal);
        inventory.evict(store, &mut ranked, limit, may_lose, moves_preexisting)?;
        let kept: Vec<_> = ranked.into_iter().map(|(_, file)| file).collect();
        usage
            .set(size_with(inventory.bytes(|_| true), &kept, journal))
            .map(|()| kept)
    }
}
