//! The permit to run a command. The sandbox needs one to start a process for an agent.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Access;
use crate::approval::CallRequest;
use crate::authz::Proof;
use crate::base::control::CallControl;
use crate::base::failure::Outcome;
use crate::policy::{Action, CommandLine, Kind};

pub(crate) struct CommandPermit<'a> {
    pub(in crate::trusted) access: &'a Access<'a>,
    pub(in crate::trusted) line: String,
    pub(in crate::trusted) working_dir: PathBuf,
    pub(in crate::trusted) network: bool,
    /// Private, so that only this file can make a permit.
    _proof: Proof,
}

impl<'a> Access<'a> {
    /// `asked` is the working folder, as the agent wrote it.
    pub(crate) fn command(&'a self, line: &CommandLine, asked: &str, network: bool) -> Outcome<CommandPermit<'a>> {
        let (folder, proof) = self.authorizer.authorize(|checks| {
            let folder = self.find(checks, asked, &[Kind::Directory])?;
            checks.command(line, &folder.names, asked, network).map(|()| folder)
        })?;
        proof.require(Action::Execute, folder.path())?;
        if network {
            proof.require(Action::Connect, folder.path())?;
        }
        Ok(CommandPermit {
            access: self,
            line: line.line.clone(),
            working_dir: folder.path(),
            network,
            _proof: proof,
        })
    }
}

impl<'a> CommandPermit<'a> {
    pub(crate) fn working_dir(&self) -> &Path {
        &self.working_dir
    }

    pub(crate) fn control(&self) -> &'a CallControl {
        self.access.control
    }

    /// Records the command before it starts, so that it shows even if the gateway dies with
    /// it. If it can do what cannot be taken back, the record is synced.
    pub(in crate::trusted) fn record_start(&self, can_be_taken_back: bool) -> Outcome<()> {
        self.access.recorder.write_command_intent(!can_be_taken_back)
    }

    /// The last check before a command starts whose changes go straight to the roots.
    pub(in crate::trusted) fn confirm_direct_changes(&self) -> Outcome<()> {
        self.access.authorizer.confirm(&[])
    }

    pub(in crate::trusted) fn record_exit(&self, returncode: i32) {
        self.access.recorder.set_returncode(returncode);
        if let Some(request) = &self.access.authorizer.approvals.request {
            request.command_ended();
        }
    }

    /// The same for each repeat of this call, and for no other call.
    pub(in crate::trusted) fn call_key(&self) -> Option<&str> {
        self.access.authorizer.approvals.request.as_ref().map(CallRequest::key)
    }

    pub(in crate::trusted) fn has_approved_changes(&self) -> bool {
        !self.access.authorizer.approvals.approved_changes().is_empty()
    }

    /// When a person was shown the command, if it may run only with their approval.
    pub(in crate::trusted) fn approval_requested_at(&self) -> Option<SystemTime> {
        self.access.authorizer.approvals.requested_at()
    }

    pub(in crate::trusted) fn awaits_approval(&self) -> bool {
        self.access.authorizer.approvals.is_pending()
    }

    pub(crate) fn agent(&self) -> &str {
        self.access.authorizer.agent()
    }

    /// Each root as the operator spelled it, and its real path.
    pub(crate) fn roots(&self) -> impl Iterator<Item = (&'a Path, &'a Path)> + use<'a> {
        self.access
            .workspace
            .roots
            .iter()
            .map(|root| (root.given.as_path(), root.path.as_path()))
    }

    pub(crate) fn is_in_roots(&self, path: &Path) -> bool {
        self.access.workspace.roots.outermost(path).is_some()
    }

    pub(crate) fn roots_hold_gateway_files(&self) -> bool {
        self.roots()
            .any(|(_, root)| self.access.workspace.boundary.has_own_files_in(root))
    }
}
