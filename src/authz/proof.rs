//! The value that says that a call may act.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::contents::Judgement;
use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::Action;

/// Actions that the policy allowed or a person approved, each with its subject: an entry's path, a command's working
/// folder, or a tool's name.
#[must_use]
pub(crate) struct Proof {
    /// Sorted.
    allowed: Vec<(PathBuf, Action)>,
    /// Sorted.
    judgements: Vec<Judgement>,
    inert: HashSet<(PathBuf, Action)>,
    rests_on_a_secret: bool,
    carries_closed_files: bool,
}

impl Proof {
    pub(super) fn new(
        mut allowed: Vec<(PathBuf, Action)>,
        mut judgements: Vec<Judgement>,
        inert: HashSet<(PathBuf, Action)>,
        carries_closed_files: bool,
    ) -> Self {
        allowed.sort_unstable();
        judgements.sort_unstable();
        judgements.dedup();
        Self {
            allowed,
            rests_on_a_secret: judgements.iter().any(|judgement| judgement.is_secret),
            judgements,
            inert,
            carries_closed_files,
        }
    }

    /// The looks at files that the decisions rest on. The proof holds only for files that are still judged so.
    pub(crate) fn judgements(&self) -> &[Judgement] {
        &self.judgements
    }

    /// Those of the file whose real path is `path`.
    pub(crate) fn judgements_of(&self, path: &Path) -> &[Judgement] {
        let start = self.judgements.partition_point(|judgement| judgement.path < path);
        let from_start = self.judgements.split_at(start).1;
        from_start
            .split_at(from_start.partition_point(|judgement| judgement.path == path))
            .0
    }

    /// Whether this change was decided as inert. The proof then holds only if what is committed is inert too.
    pub(crate) fn takes_as_inert(&self, action: Action, path: &Path) -> bool {
        !self.inert.is_empty() && self.inert.contains(&(path.into(), action))
    }

    /// Whether something was allowed or approved for a file that was found to be secret.
    pub(crate) fn rests_on_a_secret(&self) -> bool {
        self.rests_on_a_secret
    }

    /// Whether a closed file moves with its folder.
    pub(crate) fn carries_closed_files(&self) -> bool {
        self.carries_closed_files
    }

    /// Fails unless this very action on this very subject was authorized.
    pub(crate) fn require(&self, action: Action, subject: impl AsRef<Path>) -> Outcome<()> {
        let wanted = (subject.as_ref(), action);
        self.allowed
            .binary_search_by(|(subject, action)| (subject.as_path(), *action).cmp(&wanted))
            .map(drop)
            .map_err(|_| not_authorized())
    }
}

/// This is a bug in the gateway: it was about to do something that it had not asked the policy about.
pub(super) fn not_authorized() -> Failure {
    let message = "fsgate was about to take a step that it had not authorized, and stopped. Please report it with this \
                   call's id.";
    Code::Internal.because("not_authorized", message)
}
