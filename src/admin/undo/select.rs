//! Chooses the calls and paths that an operator's undo covers.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::admin::Operator;
use crate::admin::paths::absolute;
use crate::base::failure::Error;
use crate::base::spelling::unspell;
use crate::workspace::{KeptCall, UndoStore, trace};

impl Operator {
    /// With `agent`, a call by another agent counts as unknown.
    pub(crate) fn call_to_undo(&self, id: &str, agent: Option<&str>) -> Result<KeptCall, Error> {
        self.with_undo_store(|store| store.call(id))?
            .filter(|call| is_by(call, agent))
            .ok_or_else(|| {
                Error::new(format!(
                    "no change of call {id:?} is kept in {}. It may have changed nothing, or be past --undo-days or \
                 --undo-bytes. See `fsgate audit show --call ID`, with the server's --state-dir.",
                    self.state.display()
                ))
            })
    }

    /// Oldest first. Fails if the store has dropped a call from that period, unless `force` is set.
    pub(crate) fn calls_to_undo(
        &self,
        since: Timestamp,
        agent: Option<&str>,
        force: bool,
    ) -> Result<Vec<KeptCall>, Error> {
        if let Some(dropped) = self.with_undo_store(|store| store.sweep().and_then(|()| store.dropped_until()))?
            && since <= dropped
            && !force
        {
            return Err(Error::new(format!(
                "some calls up to {dropped} are no longer kept (--undo-days, --undo-bytes), so not all could be undone. \
                 Give a later --since, or --force for those that are kept."
            )));
        }
        let is_chosen = |call: &KeptCall| is_by(call, agent) && call.time() >= since;
        Ok(self
            .with_undo_store(UndoStore::calls)?
            .into_iter()
            .filter(is_chosen)
            .collect())
    }

    fn with_undo_store<T: Default>(&self, work: impl FnOnce(&UndoStore) -> io::Result<T>) -> Result<T, Error> {
        UndoStore::with_existing(&self.state, work).map_err(|error| {
            Error::new(format!(
                "cannot read the undo store in {}: {error}. Check --state-dir.",
                self.state.display()
            ))
        })
    }
}

fn is_by(call: &KeptCall, agent: Option<&str>) -> bool {
    agent.is_none_or(|agent| call.agent() == agent)
}

/// Makes the `given` paths absolute. A relative path starts at the current folder if it then lies in a root of the
/// calls, because that is where a shell completes it. Otherwise it starts at each root.
pub(crate) fn paths_to_undo(calls: &[KeptCall], given: &[PathBuf]) -> Vec<PathBuf> {
    let roots: BTreeSet<&Path> = calls.iter().flat_map(KeptCall::roots).collect();
    let meanings = |path: &PathBuf| {
        // It may have been copied from the log.
        let path = &*unspell(path);
        let here = with_real_parent(&absolute(path));
        if path.is_absolute() || roots.iter().any(|root| here.starts_with(root)) {
            vec![here]
        } else {
            roots.iter().map(|root| with_real_parent(&root.join(path))).collect()
        }
    };
    given.iter().flat_map(meanings).collect()
}

/// The last component is not followed: it may be a link that is itself to be restored.
fn with_real_parent(path: &Path) -> PathBuf {
    match path.parent().zip(path.file_name()) {
        Some((parent, name)) => trace(parent).0.join(name),
        None => trace(path).0,
    }
}
