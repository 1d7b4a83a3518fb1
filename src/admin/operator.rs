//! The person who runs an administrative command, and the recording of what they do.

use std::io;
use std::path::PathBuf;

use crate::audit::{OperatorAction, OperatorRecorder, Via, signing_key};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

/// The person at the command line or in the console, with a gateway's folders.
pub(crate) struct Operator {
    pub(super) name: String,
    pub(super) via: Via,
    /// They logged in with a token, and so may be an agent too.
    pub(super) is_approver: bool,
    pub state: PathBuf,
    pub(super) audit: PathBuf,
}

impl Operator {
    pub(crate) fn new(gateway: &Builder) -> Result<Self, Error> {
        let user = whoami::username().unwrap_or_else(|_| "an unnamed user".into());
        let name = match std::env::var("SUDO_USER") {
            Ok(caller) if !caller.is_empty() && caller != user => format!("{caller} as {user}"),
            _ => user,
        };
        Ok(Self {
            name,
            via: Via::Cli,
            is_approver: false,
            state: gateway.state_folder()?,
            audit: gateway.audit_folder()?,
        })
    }

    /// Without an `approver`, it is the user whom the console runs as.
    pub(crate) fn in_console(gateway: &Builder, approver: Option<String>) -> Result<Self, Error> {
        let user = Self::new(gateway)?;
        Ok(Self {
            is_approver: approver.is_some(),
            name: approver.unwrap_or(user.name),
            via: Via::Console,
            ..user
        })
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn recorder(&self) -> Result<OperatorRecorder, Error> {
        let key = signing_key(&self.state)?;
        host::make_private_folder_like(&self.audit, &self.state).map_err(|error| self.unwritable(&error))?;
        Ok(OperatorRecorder {
            folder: self.audit.clone(),
            key,
            by: self.name.clone(),
        })
    }

    pub(super) fn record(&self, act: &OperatorAction) -> Result<(), Error> {
        self.recorder()?.record(act).map_err(|error| self.unwritable(&error))
    }

    /// Records an act that has taken effect already. `done` names it, for the error.
    pub(super) fn record_afterwards(&self, act: &OperatorAction, done: &str) -> Result<(), Error> {
        self.record(act)
            .map_err(|error| Error::new(format!("{done}, but that is not on record: {error}")))
    }

    pub(super) fn unwritable(&self, error: &io::Error) -> Error {
        let folder = self.audit.display();
        Error::new(format!(
            "cannot write the audit log in {folder}: {error}. Mend it or check --audit-dir."
        ))
    }
}
