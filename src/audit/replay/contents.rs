//! Tells a replay whether a file held a secret. The record says so only if the server had to look, and for any other
//! file the answer is presumed from its name. Likewise, a change that was not judged is presumed not to be inert.
//! This module does no I/O.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use crate::audit::record::Call;
use crate::policy::{Action, Entry, Step};
use crate::secrets::guarded::has_guarded_name;

pub(super) struct Contents<'a> {
    call: &'a Call<'a>,
    /// Collected at the first question, since most calls lead to none.
    known: Option<HashMap<PathBuf, bool>>,
    /// The files for which the answer was presumed.
    pub presumed: HashSet<PathBuf>,
    /// The files whose change was presumed not to be inert.
    pub presumed_changes: HashSet<String>,
}

impl<'a> Contents<'a> {
    pub(super) fn of(call: &'a Call<'a>) -> Self {
        Self {
            call,
            known: None,
            presumed: HashSet::new(),
            presumed_changes: HashSet::new(),
        }
    }

    /// Whether the verdict of `step` depends on `resource.inert`, and the record does not have it.
    pub(super) fn presumes_not_inert(&mut self, step: &Step) -> bool {
        let is_presumed = step.ruling.by_change && step.resource.inert().is_none();
        if is_presumed {
            self.presumed_changes.insert(step.resource.to_string());
        }
        is_presumed
    }

    pub(super) fn is_secret(&mut self, file: &Entry) -> bool {
        let known = self.known.get_or_insert_with(|| known_in(self.call));
        known.get(file.location()).copied().unwrap_or_else(|| {
            self.presumed.insert(file.location().into());
            has_guarded_name(file.location())
        })
    }
}

/// A file that the call was to create did not exist, and so held no secret.
fn known_in(call: &Call) -> HashMap<PathBuf, bool> {
    let created = call
        .changes
        .iter()
        .filter(|change| change.action == Action::Create)
        .map(|change| (PathBuf::from(&change.path), false));
    let decided = call
        .decisions
        .iter()
        .filter(|decision| decision.by_content || decision.resource.is_secret() || decision.action == Action::Create)
        .filter_map(|decision| decision.resource.entry())
        .map(|entry| (entry.location().into(), entry.is_secret()));
    created.chain(decided).collect()
}
