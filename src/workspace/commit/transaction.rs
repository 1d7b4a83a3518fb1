//! Runs one commit from start to end, and rolls it back if a step fails.

use std::path::PathBuf;

use jiff::Timestamp;

use super::authorship::{Authorship, PendingHistories};
use super::journal::{JournalFile, Line};
use super::recheck::Expected;
use super::{EntryChange, Header, Operation, Staging, Step, Touch, cleanup};
use crate::audit::{Change, Intent};
use crate::authz::Proof;
use crate::base::any_path::AnyPath;
use crate::base::failure::{At, Failure, Outcome};
use crate::policy::Action;
use crate::workspace::opener::Opener;
use crate::workspace::undo::{Retention, Store};
use crate::workspace::{Access, git_index};

const STATE: &str = "the state folder";

/// Everything that one call changes.
pub(crate) struct ChangeSet<'a> {
    /// Every entry that is created, removed or written, parents first.
    pub retention: Retention,
    /// The topmost of those entries. Each is swapped in one step.
    pub steps: Vec<Step>,
    /// Folders that stay in place, but get another mode or time.
    pub touches: Vec<Touch>,
    /// The entry that the call renames with [`Staging::plan_rename`].
    pub renamed: Option<PathBuf>,
    /// Files that the call itself holds a lock on.
    pub locked: Vec<PathBuf>,
    pub authorship: Authorship,
    /// A command's changes were held to git's history with their contents, which a file tool's cannot be.
    pub is_from_command: bool,
    /// Runs after every step is in place.
    pub after_apply: Option<&'a Amendment<'a>>,
}

/// Updates a new file that records the inodes of the others, as git's index does, and the digest in its change.
pub(crate) type Amendment<'a> = dyn Fn(&mut Opener, &mut [EntryChange]) + 'a;

impl ChangeSet<'_> {
    pub(crate) fn new(retention: Retention, steps: Vec<Step>) -> Self {
        Self {
            retention,
            steps,
            touches: Vec::new(),
            renamed: None,
            locked: Vec::new(),
            authorship: Authorship::Own,
            is_from_command: false,
            after_apply: None,
        }
    }

    /// Holds both the changes that will be logged and the steps that will be applied to what was authorized.
    fn require_covered_by(&self, proof: &Proof) -> Outcome<()> {
        for change in &self.retention.changes {
            proof.require(change.action(), &change.path)?;
        }
        for Step { path, operation } in &self.steps {
            let require = |action| proof.require(action, path);
            match operation {
                Operation::Create => require(Action::Create)?,
                Operation::Remove => require(Action::Delete)?,
                // An entry that gives way to one of another kind is deleted and created.
                Operation::Replace => {
                    require(Action::Write).or_else(|_| require(Action::Delete).and(require(Action::Create)))?
                }
                Operation::Append(_) | Operation::Rewrite => require(Action::Write)?,
            }
        }
        for touch in self
            .touches
            .iter()
            .filter(|touch| touch.after.has_other_rights(&touch.before))
        {
            proof.require(Action::Write, &touch.path)?;
        }
        self.renamed
            .as_ref()
            .map_or(Ok(()), |source| proof.require(Action::Delete, source))
    }
}

impl Access<'_> {
    pub(in crate::trusted::workspace) fn journal_header(&self, is_undo: bool) -> Header {
        let time = Timestamp::now();
        let undo_time = self.limits.undo_time;
        Header {
            id: self.recorder.id.clone(),
            time,
            agent: self.authorizer.agent().into(),
            tool: self.recorder.tool.into(),
            roots: self.outermost_roots().map(|root| AnyPath(root.into())).collect(),
            is_undo,
            is_set_aside: false,
            expires: (!undo_time.is_zero()).then(|| time.checked_add(undo_time).unwrap_or(Timestamp::MAX)),
        }
    }

    /// `build` makes what each step puts in place, under its staging name. The paths must be claimed, and `proof` must
    /// cover every change.
    pub(in crate::trusted) fn commit<T>(
        &self,
        proof: &Proof,
        set: ChangeSet,
        build: impl FnOnce(&mut Staging) -> Outcome<T>,
    ) -> Outcome<(T, Vec<Change>)> {
        set.require_covered_by(proof)?;
        let ChangeSet {
            retention:
                Retention {
                    changes,
                    may_lose,
                    store,
                },
            steps,
            touches,
            renamed,
            locked,
            authorship,
            is_from_command,
            after_apply,
        } = set;
        let is_undo = authorship == Authorship::Restored;
        if !is_from_command && !is_undo {
            self.require_history_kept(&changes)?;
        }

        let displaced = steps
            .iter()
            .filter(|step| matches!(step.operation, Operation::Replace | Operation::Remove));
        let _registration = self
            .workspace
            .masked_paths
            .begin_change(displaced.map(|step| step.path.clone()).chain(renamed).collect())?;
        // A command that started while a repository was gone has no stand-ins for what an undo brings back.
        let restores_objects = is_undo
            && changes
                .iter()
                .any(|change| change.after.is_some() && git_index::is_object(&change.path));
        let _no_commands = (proof.carries_closed_files() || restores_objects)
            .then(|| self.keep_closed_files_unseen())
            .transpose()?;
        let mut commit = Transaction::begin(Staging::new(self, changes, steps, touches), store, is_undo)?;

        let built = commit.staging.build_and_check(build, &locked)?;
        self.control.check()?;

        let intended = commit.staging.audit_changes();
        let intent = self.recorder.write_intent(&intended)?;
        if let Some(store) = &commit.store {
            self.make_room(store, &mut commit.staging.changes, may_lose)?;
        }
        commit.make_durable(&intent)?;
        self.control.check()?;
        self.recorder.confirm(&intent)?;
        self.authorizer.confirm(&intended)?;
        self.require_still_as_judged(proof.judgements())?;
        self.require_still_inert(proof, &commit.staging)?;

        let histories = PendingHistories::begin(&commit.staging, proof, &authorship).at(STATE)?;
        let applied = commit.apply().map_err(|cause| commit.roll_back(cause));
        match (histories, &applied) {
            (Some(histories), Ok(())) => histories.finish(proof),
            (Some(histories), Err(failure)) if !failure.left_changes() => histories.abandon(),
            _ => {}
        }
        applied?;
        if let Some(amend) = after_apply {
            amend(&mut commit.staging.opener, &mut commit.staging.changes);
        }
        // An append's offset and an amended file's digest are known only at this point.
        let changes = commit.staging.audit_changes();
        self.recorder.add_changes(&changes);
        Ok((built, changes))
    }
}

/// A commit that has a journal file. Dropping it rolls it back unless it is committed, and then cleans up.
struct Transaction<'a> {
    staging: Staging<'a>,
    header: Header,
    journal: JournalFile<'a>,
    store: Option<Store>,
    /// How many of the plan's moves and swaps may have happened.
    steps_begun: usize,
    is_committed: bool,
}

impl<'a> Transaction<'a> {
    fn begin(staging: Staging<'a>, store: Option<Store>, is_undo: bool) -> Outcome<Self> {
        let access = staging.access;
        let mut commit = Self {
            header: access.journal_header(is_undo),
            journal: access.workspace.journal.create(&access.recorder.id).at(STATE)?,
            staging,
            store,
            steps_begun: 0,
            is_committed: false,
        };
        commit
            .journal
            .add(&[Line::call(&commit.header), Line::plan(&commit.staging.plan)])
            .at(STATE)?;
        commit.staging.plan.make_folders_writable(&mut commit.staging.opener);
        Ok(commit)
    }

    /// Syncs the staged entries and the journal. The audit log syncs the intent at the same time.
    fn make_durable(&mut self, intent: &Intent) -> Outcome<()> {
        let Staging { plan, changes, .. } = &self.staging;
        self.journal
            .add(&[
                Line::plan(plan),
                Line::changes(changes),
                Line::Intent(intent.position.clone()),
            ])
            .at(STATE)?;
        self.staging.sync_staged()?;
        // A single step is atomic. A power cut between several steps can be repaired only from the journal.
        if self.staging.plan.is_one_step() {
            Ok(())
        } else {
            self.journal.sync().at(STATE)
        }
    }

    /// Puts every step in place. Cancellation does not interrupt it.
    fn apply(&mut self) -> Outcome<()> {
        let Staging {
            plan, opener, changes, ..
        } = &mut self.staging;
        for rename in &plan.moves {
            self.steps_begun += 1;
            rename.apply(opener).at(rename.from.display())?;
        }
        let mut expected = Expected::new(changes);
        for swap in plan.swaps.iter().filter(|swap| !swap.appends()) {
            self.steps_begun += 1;
            opener
                .entry_handle(&swap.path)
                .and_then(|target| swap.apply(&target, &mut expected))
                .at(swap.path.display())?;
        }
        // Appends come last. Once another program has written after one, it cannot be rolled back.
        for (number, swap) in plan.swaps.iter_mut().enumerate().filter(|(_, swap)| swap.appends()) {
            self.steps_begun += 1;
            let appended = opener
                .entry_handle(&swap.path)
                .and_then(|target| swap.append(&target, changes));
            if let Some((change, offset)) = appended.at(swap.path.display())? {
                // The bytes are there, so a failure to write the journal must not fail the call.
                let _ = self.journal.add(&[Line::Appended {
                    swap: number,
                    change,
                    offset,
                }]);
            }
        }
        let synced = self.staging.sync_folders();
        if self.staging.plan.is_one_step() {
            // Recovery would find the single step done, so from here on the call must not fail.
            if let Err(error) = self.journal.add(&[Line::Committed(true)]).at(STATE).and(synced) {
                tracing::error!("a change is in place, but the disk did not confirm it: {error}");
            }
        } else {
            synced?;
            self.journal
                .add(&[Line::Committed(true)])
                .and_then(|()| self.journal.sync())
                .at(STATE)?;
        }
        self.is_committed = true;
        Ok(())
    }

    /// Rolls back the steps that began before `cause`. Returns the failure to report to the agent.
    fn roll_back(&mut self, cause: Failure) -> Failure {
        // `Committed(true)` may have been written before its sync failed. This line overrides it.
        let _ = self.journal.add(&[Line::Committed(false)]);
        match self
            .staging
            .plan
            .roll_back(&mut self.staging.opener, self.steps_begun, None)
        {
            Err(error) => Failure::undo_failed(cause, &error),
            Ok(appends_left) => {
                self.steps_begun = 0;
                appends_left
                    .first()
                    .map_or(cause.clone(), |path| Failure::append_stays(&cause, path.display()))
            }
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        let Staging {
            plan,
            opener,
            changes,
            unsynced,
            ..
        } = &mut self.staging;
        *unsynced = None;
        let cleaned = if self.is_committed {
            cleanup::after_commit(opener, plan, &self.header, changes, self.store.as_ref(), &self.journal)
        } else {
            plan.roll_back(opener, self.steps_begun, None)
                .and_then(|_| plan.clean_up(opener, false))
                .and_then(|()| self.journal.remove())
        };
        if let Err(error) = cleaned {
            tracing::error!("cannot tidy up after a change; the next start will try again: {error}");
        }
    }
}
