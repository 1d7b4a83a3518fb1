//! The gateway's side of the helper: starts it, hands it the plan, drains the command's output, and ends the command
//! when it times out or is cancelled.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;
mod watchdog;

use super::output::Capture;
use super::plan::Report;
use crate::base::failure::Outcome;
pub(super) use system::Helper;
pub(super) use watchdog::GRACE;

pub(super) struct Ended {
    pub stdout: Capture,
    pub stderr: Capture,
    /// A failure if the gateway ended the command.
    pub report: Outcome<Report>,
}
