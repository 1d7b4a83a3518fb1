//! The value that says that a call may act.

use std::path::{Path, PathBuf};

use crate::base::failure::{Code, Failure, Outcome};
use crate::policy::Action;

/// Actions that the policy allowed or a person approved, each with its subject: an entry's path, a command's working
/// folder, or a tool's name.
#[must_use]
pub(crate) struct Proof {
    /// Sorted.
    allowed: Vec<(PathBuf, Action)>,
}

impl Proof {
    pub(super) fn new(mut allowed: Vec<(PathBuf, Action)>) -> Self {
        allowed.sort_unstable();
        Self { allowed }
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
