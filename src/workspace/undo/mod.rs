//! The way back: a store for what commits displace, and the commit that restores it.

mod caches;
mod census;
mod rebuild;
mod restore;
mod rewind;
mod room;
mod store;

use std::path::PathBuf;

use serde::Serialize;

pub(crate) use caches::{Cache, Caches};
pub(crate) use room::Keeping;
pub(crate) use store::{KeptCall, Store};

use super::Access;
use super::claims::Reach;
use crate::base::failure::{At, Code, Outcome};
use crate::policy::{Action, Kind};

/// What to undo, and how.
#[derive(Default)]
pub(crate) struct Undo<'a> {
    pub calls: &'a [KeptCall],
    /// Only what is at or below these. Empty for all.
    pub paths: &'a [PathBuf],
    /// Replace what was changed since, and pass over what cannot be restored.
    pub force: bool,
    pub with_diffs: bool,
}

/// What an undo comes to.
#[derive(Default, Serialize)]
pub(crate) struct Restoration {
    pub changes: Vec<Restored>,
    /// If there is any, nothing is changed.
    pub conflicts: Vec<Obstacle>,
    /// What is passed over.
    pub left: Vec<Obstacle>,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct Restored {
    pub action: Action,
    pub path: String,
    pub kind: Kind,
    /// It takes the place of a version that someone else made.
    pub forced: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Obstacle {
    pub path: String,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Changed,
    NotKept,
    AppendStays,
    InUse,
    InTheWay,
    HoldsOthers,
    GitObject,
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let why = match self.reason {
            Reason::Changed => "was changed since",
            Reason::NotKept => "cannot be restored: its earlier contents are not in the undo store",
            Reason::AppendStays => "keeps what was appended: the file was changed since, or is open for writing",
            Reason::InUse => "is open for writing in another program",
            Reason::InTheWay => "is in the way: something else has to have that name",
            Reason::HoldsOthers => "stays: it holds something else",
            Reason::GitObject => "stays: later commits may need this object of git's",
        };
        write!(out, "'{}' {why}", self.path)
    }
}

impl Access<'_> {
    /// Undoes one call of this agent's own.
    pub(crate) fn undo_own(&self, call_id: &str) -> Outcome<Restoration> {
        let calls = self
            .workspace
            .undo_store()
            .and_then(|store| store.call(call_id))
            .at("the undo store")?;
        let calls = Vec::from_iter(calls.filter(|call| call.agent() == self.authorizer.agent()));
        if calls.is_empty() {
            let message = format!(
                "You have no call '{call_id:.64}' that can be undone. Use the call_id from the result of a change. \
                 Changes are kept for a limited time (--undo-days), and a command's only under --sandbox overlay."
            );
            return Err(Code::Validation.because("unknown_call", message));
        }
        let restoration = self.undo(
            &Undo {
                calls: &calls,
                ..Undo::default()
            },
            None,
        )?;
        let named: Vec<String> = restoration.conflicts.iter().take(10).map(ToString::to_string).collect();
        if named.is_empty() {
            return Ok(restoration);
        }
        let message = format!(
            "Nothing was undone: {}. Undo your later calls first, or ask the user, who can review `fsgate undo {call_id} --force`.",
            named.join("; ")
        );
        Err(Code::Io.because("conflict", message))
    }

    /// What [`Self::undo`] would do now. It changes nothing.
    pub(in crate::trusted) fn foresee_undo(&self, undo: &Undo) -> Outcome<Restoration> {
        let store = self.workspace.undo_store().at("the undo store")?;
        restore::Restore::plan(self, &store, undo)?.foresee()
    }

    /// With `shown`, it does that and nothing else.
    pub(in crate::trusted) fn undo(&self, undo: &Undo, shown: Option<&Restoration>) -> Outcome<Restoration> {
        let store = self.workspace.undo_store().at("the undo store")?;
        let roots: Vec<PathBuf> = self.outermost_roots().map(Into::into).collect();
        let _claim = self.claim_paths(Reach::WholeRoots, &roots)?;
        let restore = restore::Restore::plan(self, &store, undo)?;
        if !restore.restoration.conflicts.is_empty() {
            return Ok(restore.restoration);
        }
        if shown.is_some_and(|shown| shown.changes != restore.restoration.changes) {
            return Err(Code::Io.because("conflict", "The files have changed since this was shown. Run it again."));
        }
        restore.commit()
    }
}
