//! The one engine that changes the roots. A call hands it decided changes, and it stages, checks, records, applies
//! and keeps them: all of them, or none.

mod change;
mod checks;
mod in_place;
mod in_use;
mod journal;
mod journal_v1;
mod plan;
mod probe;
mod recovery;
mod renames;
mod staging;
mod swap;

use std::path::PathBuf;

pub(crate) use change::{EntryChange, Form, Version};
pub(crate) use in_place::is_appendable;
pub(crate) use in_use::{Bystanders, Writing, in_use, lock_failed};
pub(crate) use journal::{Header, Journal, Noted};
pub(crate) use plan::Touch;
pub(crate) use probe::{DiskFeatures, probe_disk};
pub(crate) use staging::Staging;

use super::Access;
use super::opener::Opener;
use super::undo::{Keeping, Store};
use crate::audit::{Change, Intent};
use crate::authz::Proof;
use crate::base::failure::{At, Failure, Outcome};
use journal::{Line, Note};

const STATE: &str = "the state folder";

/// All that one call changes.
pub(crate) struct ChangeSet<'a> {
    /// Every entry that comes, goes or is written, parents first.
    pub keeping: Keeping,
    /// The topmost of those, each of which trades places in one step.
    pub steps: Vec<Step>,
    /// Folders that stay, and get another mode or time.
    pub touches: Vec<Touch>,
    /// An entry that the call renames, by [`Staging::carry`].
    pub renamed: Option<PathBuf>,
    /// Files that the call itself holds a lock on.
    pub locked: Vec<PathBuf>,
    /// The call puts back what an earlier one changed.
    pub is_undo: bool,
    pub once_in_place: Option<&'a Amendment<'a>>,
}

/// Brings up to date what a new file says of the others' inodes, and its digest with it.
pub(crate) type Amendment<'a> = dyn Fn(&mut Opener, &mut [EntryChange]) + 'a;

pub(crate) struct Step {
    pub path: PathBuf,
    pub operation: Operation,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Create,
    Replace,
    Remove,
    /// Adds the staged bytes to the file, which is the subject of the change with this index.
    Append(usize),
    /// Writes the staged bytes over the file's own.
    Rewrite,
}

impl ChangeSet<'_> {
    pub(crate) fn new(keeping: Keeping, steps: Vec<Step>) -> Self {
        Self {
            keeping,
            steps,
            touches: Vec::new(),
            renamed: None,
            locked: Vec::new(),
            is_undo: false,
            once_in_place: None,
        }
    }
}

impl Access<'_> {
    /// `build` makes what each step puts in place, under its staging name. The paths must be claimed, and `proof` must
    /// cover every change.
    pub(in crate::trusted) fn commit<T>(
        &self,
        proof: &Proof,
        set: ChangeSet,
        build: impl FnOnce(&mut Staging) -> Outcome<T>,
    ) -> Outcome<(T, Vec<Change>)> {
        let ChangeSet {
            keeping: Keeping {
                changes,
                may_lose,
                store,
            },
            steps,
            touches,
            renamed,
            locked,
            is_undo,
            once_in_place,
        } = set;
        for change in &changes {
            proof.require(change.action(), &change.path)?;
        }
        let displaced = steps
            .iter()
            .filter(|step| matches!(step.operation, Operation::Replace | Operation::Remove));
        let _registration = self
            .workspace
            .masked_paths
            .begin_change(displaced.map(|step| step.path.clone()).chain(renamed).collect())?;
        let mut commit = Commit::begin(Staging::new(self, changes, steps, touches), store, is_undo)?;

        let built = commit.staging.build_and_check(build, &locked)?;
        self.control.check()?;

        let intent = self.recorder.intend(&commit.staging.for_the_log())?;
        if let Some(store) = &commit.store {
            self.make_room(store, &mut commit.staging.changes, may_lose)?;
        }
        commit.make_durable(&intent)?;
        self.control.check()?;
        self.recorder.confirm(&intent)?;
        self.authorizer.confirm(&commit.staging.for_the_log())?;

        commit.apply().map_err(|cause| commit.roll_back(cause))?;
        once_in_place
            .iter()
            .for_each(|amend| amend(&mut commit.staging.opener, &mut commit.staging.changes));
        let changes = commit.staging.for_the_log();
        self.recorder.committed(&changes);
        Ok((built, changes))
    }
}

/// A commit that is on the journal. Dropping it rolls it back unless it is in place, and tidies up.
struct Commit<'a> {
    staging: Staging<'a>,
    header: Header,
    note: Note<'a>,
    store: Option<Store>,
    /// How many of the plan's moves and swaps may have happened.
    begun: usize,
    is_committed: bool,
}

impl<'a> Commit<'a> {
    fn begin(staging: Staging<'a>, store: Option<Store>, is_undo: bool) -> Outcome<Self> {
        let access = staging.access;
        let header = Header::new(staging.access, is_undo);
        let note = access.workspace.journal.note(&header.id).at(STATE)?;
        let mut commit = Self {
            staging,
            header,
            note,
            store,
            begun: 0,
            is_committed: false,
        };
        commit
            .note
            .add(&[Line::call(&commit.header), Line::plan(&commit.staging.plan)])
            .at(STATE)?;
        commit.staging.plan.unlock_folders(&mut commit.staging.opener);
        Ok(commit)
    }

    /// The log syncs the intent meanwhile.
    fn make_durable(&mut self, intent: &Intent) -> Outcome<()> {
        let Staging { plan, changes, .. } = &self.staging;
        self.note
            .add(&[
                Line::plan(plan),
                Line::changes(changes),
                Line::Intent(intent.position.clone()),
            ])
            .at(STATE)?;
        self.staging.sync_staged()?;
        // One step is atomic by itself. Between several, a power cut needs the note.
        if self.staging.plan.is_one_step() {
            Ok(())
        } else {
            self.note.sync().at(STATE)
        }
    }

    /// Deaf to cancellation.
    fn apply(&mut self) -> Outcome<()> {
        let Staging {
            plan, opener, changes, ..
        } = &mut self.staging;
        for rename in &plan.moves {
            self.begun += 1;
            rename.apply(opener).at(rename.from.display())?;
        }
        let mut seen = checks::Seen::new(changes);
        for swap in plan.swaps.iter().filter(|swap| !swap.appends()) {
            self.begun += 1;
            let applied = opener
                .entry_handle(&swap.path)
                .and_then(|target| swap.apply(&target, &mut seen));
            applied.at(swap.path.display())?;
        }
        // Last, since others may write after them at once, and then they cannot be taken back.
        for (number, swap) in plan.swaps.iter_mut().enumerate().filter(|(_, swap)| swap.appends()) {
            self.begun += 1;
            let path = swap.path.clone();
            let appended = opener
                .entry_handle(&path)
                .and_then(|target| swap.append(&target, changes));
            if let Some((change, offset)) = appended.at(path.display())? {
                // The bytes are there, so a note that cannot be written must not fail the call.
                let _ = self.note.add(&[Line::Appended {
                    swap: number,
                    change,
                    offset,
                }]);
            }
        }
        let synced = self.staging.sync_folders();
        let noted = |note: &mut Note| note.add(&[Line::Landed(true)]).at(STATE);
        if !self.staging.plan.is_one_step() {
            synced
                .and_then(|()| noted(&mut self.note))
                .and_then(|()| self.note.sync().at(STATE))?;
        } else if let Err(error) = noted(&mut self.note).and(synced) {
            tracing::error!("a change is in place, but the disk did not confirm it: {error}");
        }
        self.is_committed = true;
        Ok(())
    }

    /// Takes back the steps that `cause` cut short. Returns what to tell the agent.
    fn roll_back(&mut self, cause: Failure) -> Failure {
        // The line that says otherwise may be written, though not synced.
        let _ = self.note.add(&[Line::Landed(false)]);
        match self.staging.plan.roll_back(&mut self.staging.opener, self.begun, None) {
            Err(error) => Failure::undo_failed(cause, &error),
            Ok(appends_left) => {
                self.begun = 0;
                appends_left
                    .first()
                    .map_or(cause.clone(), |path| Failure::append_stays(&cause, path.display()))
            }
        }
    }
}

impl Drop for Commit<'_> {
    fn drop(&mut self) {
        let Staging {
            plan,
            opener,
            changes,
            unsynced,
            ..
        } = &mut self.staging;
        *unsynced = None;
        let mut finish = || {
            if !self.is_committed {
                plan.roll_back(opener, self.begun, None)?;
            }
            let outcome = self.is_committed.then_some((&self.header, &changes[..]));
            recovery::finish(
                self.store.as_ref(),
                opener,
                (plan, self.is_committed),
                outcome,
                &self.note,
            )
        };
        if let Err(error) = finish() {
            tracing::error!("cannot tidy up after a change; the next start will try again: {error}");
        }
    }
}
