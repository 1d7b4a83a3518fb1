//! The helper on Unix. Its stdin is a socket to the gateway, which carries the orders and the reports.

use std::io;
use std::os::fd::AsFd;

use super::error::{Context, SetupError, SetupResult};
#[cfg(target_os = "linux")]
use super::linux::run;
#[cfg(not(target_os = "linux"))]
use super::portable::run;
use crate::sandbox::channel::Channel;
use crate::sandbox::plan::Report;

/// Returns the code to exit with.
pub(super) fn main() -> i32 {
    if let Ok(gateway) = io::stdin()
        .as_fd()
        .try_clone_to_owned()
        .map(|stdin| Channel(stdin.into()))
        && let Some(report) = obey(&gateway).unwrap_or_else(|SetupError(problem)| Some(Report::Unavailable(problem)))
    {
        let _ = gateway.send(&report, &[]);
    }
    0
}

fn obey(gateway: &Channel) -> SetupResult<Option<Report>> {
    let (order, descriptors) = gateway.receive().context("read the plan")?;
    run(order, descriptors, gateway)
}
