//! Deleting the old segments of a verified log.

use std::io;

use jiff::Timestamp;

use super::verify::{Verification, VerifyOptions, verify};
use crate::admin::Operator;
use crate::audit::{Pruning, signing_key};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

/// A verification, and what would be deleted. A log that does not verify has no plan.
pub(crate) struct PrunePlan {
    pub verified: Verification,
    pub pruning: Option<Pruning>,
    operator: Operator,
}

impl PrunePlan {
    /// Selects the segments that end by `until`, in the audit folder and in the archives that are named.
    /// It changes nothing.
    pub(crate) fn new(
        gateway: &Builder,
        options: &VerifyOptions,
        until: Timestamp,
        progress: impl Fn(u64, u64),
    ) -> Result<Self, Error> {
        if let Some(file) = options.archives.iter().find(|path| !host::is_folder(path)) {
            return Err(Error::new(format!(
                "--archive {} is not a folder. Name the archive itself: `prune` accounts only for what it has read.",
                file.display()
            )));
        }
        let operator = Operator::new(gateway)?;
        operator.require_signing_key()?;
        let verified = verify(gateway, options, progress)?;
        let pruning = verified.ok.then(|| select(&operator, &verified, until)).transpose()?;
        Ok(Self {
            verified,
            pruning,
            operator,
        })
    }

    pub(crate) fn carry_out(&self) -> Result<(), Error> {
        let Some(pruning) = &self.pruning else {
            return Ok(());
        };
        pruning
            .carry_out(&self.operator.recorder()?, &self.verified.folders.archives)
            .map_err(failed)
    }
}

fn select(operator: &Operator, verified: &Verification, until: Timestamp) -> Result<Pruning, Error> {
    let key = signing_key(&operator.state)?;
    if !key.public_keys().any(|own| verified.trust.keys.contains(&own)) {
        return Err(Error::new(format!(
            "the signing key in {} is not trusted for this log, so its account of a deletion would not count. \
             Name the server's --state-dir.",
            operator.state.display()
        )));
    }
    Pruning::plan(&verified.streams, &verified.report, &key, until).map_err(failed)
}

fn failed(error: io::Error) -> Error {
    Error::new(format!(
        "cannot prune the log: {error}. What is left still verifies; mend that and run this again."
    ))
}
