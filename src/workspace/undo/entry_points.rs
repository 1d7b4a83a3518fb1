//! The ways to ask for an undo: an agent's own call, or any calls that the operator chooses.

use std::path::PathBuf;

use super::restore::Restore;
use super::{KeptCall, Restoration, Undo};
use crate::base::failure::{At, Code, Outcome};
use crate::workspace::{Access, Reach};

impl Access<'_> {
    /// Undoes one call, if this agent made it.
    pub(crate) fn undo_own(&self, call_id: &str) -> Outcome<Restoration> {
        let call = self
            .workspace
            .undo_store()
            .and_then(|store| store.call(call_id))
            .at("the undo store")?;
        // Work that was set aside may be what the policy or a person refused, so only the operator can put it in place.
        let is_own = |call: &KeptCall| call.agent() == self.authorizer.agent() && !call.header.is_set_aside;
        let calls = Vec::from_iter(call.filter(is_own));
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
    pub(in crate::trusted) fn preview_undo(&self, undo: &Undo) -> Outcome<Restoration> {
        let store = self.workspace.undo_store().at("the undo store")?;
        Restore::plan(self, &store, undo)?.dry_run()
    }

    /// If `shown` is given, this fails unless the undo would make exactly those changes.
    pub(in crate::trusted) fn undo(&self, undo: &Undo, shown: Option<&Restoration>) -> Outcome<Restoration> {
        let store = self.workspace.undo_store().at("the undo store")?;
        let roots: Vec<PathBuf> = self.outermost_roots().map(Into::into).collect();
        let _claim = self.claim_paths(Reach::WholeRoots, &roots)?;
        let restore = Restore::plan(self, &store, undo)?;
        if !restore.restoration.conflicts.is_empty() {
            return Ok(restore.restoration);
        }
        if shown.is_some_and(|shown| shown.changes != restore.restoration.changes) {
            return Err(Code::Io.because("conflict", "The files have changed since this was shown. Run it again."));
        }
        restore.commit()
    }
}
