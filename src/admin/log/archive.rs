//! Moving the finished segments of a verified log to another folder.

use std::path::Path;

use jiff::Timestamp;

use super::folders::LogFolders;
use super::out_file::{real_path, require_outside_roots};
use super::verify::{Verification, VerifyOptions, verify};
use crate::admin::Operator;
use crate::audit::segments::total_bytes;
use crate::audit::{Archiving, Moved, OperatorAction, has_signing_key, public_key, served_roots};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

/// Moves the segments that end by `until` to the folder `to`. If the log does not verify, nothing is moved.
pub(crate) fn archive(
    gateway: &Builder,
    mut options: VerifyOptions,
    to: &Path,
    until: Timestamp,
    verify_progress: impl Fn(u64, u64),
    move_progress: impl Fn(u64, u64),
) -> Result<(Verification, Option<Moved>), Error> {
    // The segments are listed first, so that none moves that was not verified.
    let live = LogFolders::new(gateway, Vec::new())?.streams()?;
    options.archives.extend(host::is_folder(to).then(|| to.into()));
    let verified = verify(gateway, &options, verify_progress)?;
    if !verified.ok {
        return Ok((verified, None));
    }
    let operator = Operator::new(gateway)?;
    let roots = served_roots(&verified.streams);
    require_outside_roots(&operator, to, "--to", &roots)?;
    let failed = |error| {
        Error::new(format!(
            "cannot archive to {}: {error}. No record is lost; mend that and run this again.",
            to.to_string_lossy().replace('\n', "\\n")
        ))
    };
    let plan = Archiving::plan(&live, &verified.report.heads, to, until).map_err(failed)?;
    match plan.segments() {
        0 => {}
        segments if holds_trusted_key(&operator.state, &verified) => operator.record(&OperatorAction::Archive {
            to: real_path(to)?,
            segments,
            roots,
        })?,
        // Whoever keeps a copy of the log has no key, and nobody would trust a new one.
        _ => tracing::warn!(
            "the log's signing key is not in {}, so this is not on record",
            operator.state.display()
        ),
    }
    let total = total_bytes(&live);
    let moved = plan.carry_out(|done| move_progress(done, total)).map_err(failed)?;
    Ok((verified, Some(moved)))
}

fn holds_trusted_key(state: &Path, verified: &Verification) -> bool {
    has_signing_key(state) && public_key(state).is_ok_and(|key| verified.trust.keys.contains(&key))
}
