//! Replacing the key that signs the log.

use std::io;

use serde::Serialize;

use crate::admin::Operator;
use crate::audit::{KeyLock, OperatorAction};
use crate::base::failure::Error;

/// The public keys of a rotation, in hex.
#[derive(Serialize)]
pub(crate) struct RotatedKey {
    pub old_key: String,
    pub new_key: String,
}

impl Operator {
    /// Running servers notice the new key by themselves.
    pub(crate) fn rotate_key(&self) -> Result<RotatedKey, Error> {
        let failed = |error: io::Error| {
            Error::new(format!(
                "cannot rotate the signing key in {}: {error}. The log still verifies; mend that and run this again.",
                self.state.display()
            ))
        };
        self.require_signing_key()?;
        let lock = KeyLock::take(&self.state).map_err(failed)?;
        let recorder = self.recorder()?;
        let new = lock.prepare(&recorder.key).map_err(failed)?;
        let rotated = RotatedKey {
            old_key: recorder.key.public_hex(),
            new_key: new.public_hex(),
        };
        // The record comes first, so that no rotation is off the record. It does not make the new key trusted.
        let action = OperatorAction::RotateKey {
            old_key: rotated.old_key.clone(),
            new_key: rotated.new_key.clone(),
        };
        recorder.record(&action).map_err(|error| self.unwritable(&error))?;
        lock.install(&new).map_err(failed)?;
        Ok(rotated)
    }
}
