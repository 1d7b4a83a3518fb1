//! Sealing the streams that crashed servers left open.

use crate::admin::Operator;
use crate::audit::{DeadStream, has_signing_key};
use crate::base::failure::Error;

impl Operator {
    /// Loading a key would create one, which nobody trusts.
    pub(super) fn require_signing_key(&self) -> Result<(), Error> {
        if has_signing_key(&self.state) {
            return Ok(());
        }
        Err(Error::new(format!(
            "there is no signing key in {}. Name the server's --state-dir.",
            self.state.display()
        )))
    }

    /// The streams in `dead` that were written under one of this gateway's keys.
    pub(crate) fn own_streams<'a>(&self, dead: &'a [DeadStream]) -> Result<Vec<&'a DeadStream>, Error> {
        self.require_signing_key()?;
        let recorder = self.recorder()?;
        Ok(dead.iter().filter(|stream| recorder.can_seal(stream)).collect())
    }

    pub(crate) fn seal(&self, stream: &DeadStream) -> Result<(), Error> {
        self.recorder()?
            .seal(stream)
            .map_err(|error| Error::new(format!("cannot seal {}: {error}. Run this again.", stream.name)))
    }
}
