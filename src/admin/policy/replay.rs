//! Decides the logged calls again under another policy.

use crate::audit::replay::{self, Choice, Report};
use crate::audit::segments::{by_stream, total_bytes};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::policy::Policy;

/// Returns the gateway's policy, and how its verdicts differ from those in the gateway's log.
pub(crate) fn replay(
    gateway: &Builder,
    choice: &Choice,
    progress: impl Fn(u64, u64),
) -> Result<(Policy, Report), Error> {
    let policy = gateway.compile_policy()?;
    let folder = gateway.audit_folder()?;
    let unreadable = |error| {
        Error::new(format!(
            "cannot read the log in {}: {error}. Check --state-dir or --audit-dir.",
            folder.display()
        ))
    };
    let streams = by_stream(&folder).map_err(unreadable)?;
    let total = total_bytes(&streams);
    let report = replay::replay(&streams, &policy, choice, |done| progress(done, total)).map_err(unreadable)?;
    Ok((policy, report))
}
