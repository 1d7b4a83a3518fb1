//! Applies an operator's undo. It is committed and recorded like an agent's change, but under a policy that allows all.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use crate::admin::Operator;
use crate::audit::{CallRecorder, Log, Start, mask_key, signing_key};
use crate::authz::Authorizer;
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::failure::{Error, Outcome};
use crate::base::limits::Limits;
use crate::base::spelling::Spelled;
use crate::policy::{Policy, Source};
use crate::secrets::{Detector, Secrets};
use crate::trusted::host;
use crate::workspace::secrecy::Secrecy;
use crate::workspace::{Access, KeptCall, Restoration, Undo, Workspace};

const TOOL: &str = "fsgate undo";

/// The roots of some calls, opened for their undo.
pub(crate) struct UndoSession<'a> {
    operator: &'a Operator,
    workspace: Workspace,
    policy: Policy,
    caller: Caller,
    limits: Limits,
}

impl<'a> UndoSession<'a> {
    pub(crate) fn open(operator: &'a Operator, calls: &[KeptCall]) -> Result<Self, Error> {
        let mut roots: Vec<PathBuf> = calls.iter().flat_map(KeptCall::roots).map(Into::into).collect();
        roots.sort();
        roots.dedup();
        // A link in a root's place must not lead the undo elsewhere.
        roots.retain(|root| host::real_path(root).is_ok_and(|real| real == *root));
        if roots.is_empty() {
            let gone = calls.iter().flat_map(KeptCall::roots).next().unwrap_or(Path::new(""));
            return Err(Error::new(format!(
                "the root {} is no longer there. Make that folder again.",
                gone.display()
            )));
        }
        let mut workspace = Workspace::open(&roots, &[operator.state.clone(), operator.audit.clone()])?;
        workspace.open_journal(&operator.state)?;
        let secrets = Secrets {
            detector: Detector::default(),
            key: mask_key(&operator.state)?,
        };
        workspace.secrecy =
            Arc::new(Secrecy::new(secrets).with_state(&operator.state, workspace.roots().map(Into::into).collect()));
        let caller = Caller {
            transport: Caller::COMMAND_LINE,
            ..Caller::on_stdio(operator.name.clone(), Vec::new())
        };
        // Only a server knows the store's limit, so this evicts nothing.
        let limits = Limits {
            undo_bytes: u64::MAX,
            ..Limits::default()
        };
        let policy = Policy::compile(Source::read("builtin:allow-all".as_ref())?)?;
        Ok(Self {
            operator,
            workspace,
            policy,
            caller,
            limits,
        })
    }

    fn run<T>(&self, recorder: &CallRecorder, work: impl FnOnce(&Access) -> Outcome<T>) -> Outcome<T> {
        let authorizer = Authorizer::new(
            &self.workspace.boundary,
            &self.workspace,
            &self.policy,
            &self.caller,
            Timestamp::now(),
            recorder,
        );
        work(
            &self
                .workspace
                .access(&authorizer, &CallControl::new(Duration::MAX), &self.limits),
        )
    }

    /// What the undo would do. This changes and records nothing.
    pub(crate) fn dry_run(&self, undo: &Undo) -> Outcome<Restoration> {
        self.run(&CallRecorder::new(None, &self.caller, TOOL, json!({}), ""), |access| {
            access.preview_undo(undo)
        })
    }

    /// `shown` is the dry run that the operator confirmed. Returns the id of the undo's own call, and its outcome.
    pub(crate) fn apply(&self, undo: &Undo, shown: &Restoration) -> Result<(String, Outcome<Restoration>), Error> {
        let Operator { state, audit, .. } = self.operator;
        let policy = self.policy.digest();
        let start = Start {
            roots: self.workspace.roots().map(|root| root.spelled().into_owned()).collect(),
            policy: policy.into(),
            policy_sources: self.policy.sources().into(),
            operator: true,
            ..Start::default()
        };
        host::make_private_folder_like(audit, state).map_err(|error| self.operator.unwritable(&error))?;
        let log = Log::open(audit, signing_key(state)?, self.limits.audit_segment_bytes, &start)?;
        self.workspace.recover(&log);

        let calls: Vec<&str> = undo.calls.iter().map(KeptCall::id).collect();
        let paths: Vec<_> = undo.paths.iter().map(|path| path.spelled()).collect();
        let arguments = json!({ "call_ids": calls, "paths": paths, "force": undo.force });
        let recorder = CallRecorder::new(Some(&log), &self.caller, TOOL, arguments, policy);
        let outcome = self.run(&recorder, |access| access.undo(undo, Some(shown)));
        let outcome = recorder.finish(outcome.as_ref().err()).and(outcome);
        log.seal().map_err(|error| self.operator.unwritable(&error))?;
        Ok((recorder.id.clone(), outcome))
    }
}
