//! What operators do, each act on the signed record.
//!
//! What grants access is recorded first, and not done if that fails. What withdraws access is done first, so that
//! a full disk cannot keep an agent in.

mod approvals;
mod log;
mod tokens;
mod undo;

use std::io;
use std::path::PathBuf;

pub(crate) use approvals::Answering;

use crate::audit::{OperatorAction, OperatorRecorder, signing_key};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

/// The person at the command line, with a gateway's folders.
pub(crate) struct Operator {
    name: String,
    pub state: PathBuf,
    audit: PathBuf,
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

    fn recorder(&self) -> Result<OperatorRecorder, Error> {
        let key = signing_key(&self.state)?;
        host::make_private_folder_like(&self.audit, &self.state).map_err(|error| self.unwritable(&error))?;
        Ok(OperatorRecorder {
            folder: self.audit.clone(),
            key,
            by: self.name.clone(),
        })
    }

    fn record(&self, act: &OperatorAction) -> Result<(), Error> {
        self.recorder()?.record(act).map_err(|error| self.unwritable(&error))
    }

    /// For an act that has taken hold already. `done` says which.
    fn record_afterwards(&self, act: &OperatorAction, done: &str) -> Result<(), Error> {
        self.record(act)
            .map_err(|error| Error::new(format!("{done}, but that is not on record: {error}")))
    }

    fn unwritable(&self, error: &io::Error) -> Error {
        let folder = self.audit.display();
        Error::new(format!(
            "cannot write the audit log in {folder}: {error}. Mend it or check --audit-dir."
        ))
    }
}
