//! Leads from a call to what is known of the repositories in its roots.

use std::path::{Path, PathBuf};

use parking_lot::MutexGuard;

use super::closed::ClosedHistory;
use super::closure::Known;
use super::context::{ContentJudge, Context};
use super::survey::Survey;
use crate::base::failure::{At, Outcome};
use crate::workspace::{Access, Workspace};

impl ContentJudge for Workspace {
    fn is_secret(&self, path: &Path, bytes: &[u8]) -> bool {
        self.is_secret_content(path, bytes)
    }

    fn is_own(&self, agent: &str, path: &Path, sha256: &str) -> bool {
        self.secrecy.is_own_version(agent, path, sha256)
    }
}

impl<'a> Access<'a> {
    /// `used` are the closed files that a command may open, and with them their history.
    pub(in crate::trusted) fn closed_history(&self, survey: &Survey, used: &[PathBuf]) -> Outcome<ClosedHistory> {
        self.known_repositories()?
            .closed_history(&self.git_context(), survey, used)
    }

    /// Whether the policy of `after` closes something in history that this one does not.
    pub(in crate::trusted) fn has_history_closed_by(&self, after: &Access) -> Outcome<bool> {
        let mut known = self.known_repositories()?;
        known
            .closes_more(&self.git_context(), &after.git_context())
            .at("git's history")
    }

    pub(super) fn known_repositories(&self) -> Outcome<MutexGuard<'a, Known>> {
        self.workspace.repositories.lock(self.control)
    }

    pub(super) fn git_context(&self) -> Context<'a> {
        Context {
            roots: &self.workspace.roots,
            boundary: &self.workspace.boundary,
            state: self.workspace.state_folder().ok(),
            contents: self.workspace,
            authorizer: self.authorizer,
            control: self.control,
            limits: self.limits,
        }
    }
}
