//! Starts the helper, drains the command's output, and ends it when its time is up.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::time::{Duration, Instant};

pub(super) use system::Helper;

use super::output::Output;
use super::plan::Report;
use crate::base::failure::{Code, Outcome};

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
/// How long the helper gets to end the command before it is killed itself.
pub(super) const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Ended {
    pub stdout: Output,
    pub stderr: Output,
    /// A failure if the gateway ended the command.
    pub report: Outcome<Report>,
}

fn require_in_time(started: Instant, timeout: Duration) -> Outcome<()> {
    if started.elapsed() > timeout {
        let message = format!(
            "The command timed out after {} s. Give it a longer 'timeout'.",
            timeout.as_secs_f64()
        );
        return Err(Code::LimitExceeded.because("timeout", message));
    }
    Ok(())
}
