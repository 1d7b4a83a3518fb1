//! The person who runs an administrative command, and the recording of what they do.

use std::io;
use std::path::PathBuf;

use crate::audit::{OperatorAction, OperatorRecorder, signing_key};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

/// The person at the command line, with a gateway's folders.
pub(crate) struct Operator {
    pub(super) name: String,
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
            state: gateway.state_folder()?,
            audit: gateway.audit_folder()?,
        })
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
