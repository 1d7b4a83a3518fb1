//! The helper on Unix. Its stdin is a socket to the gateway, which carries the plan and the report.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use super::error::{Context, SetupError, SetupResult};
#[cfg(target_os = "linux")]
use super::linux::run;
#[cfg(not(target_os = "linux"))]
use super::portable::run;
use crate::sandbox::plan::Report;

/// Returns the code to exit with.
pub(super) fn main() -> i32 {
    if let Ok(mut socket) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from)
        && let Some(report) = run_plan(&socket).unwrap_or_else(|SetupError(problem)| Some(Report::Unavailable(problem)))
    {
        let _ = socket.write_all((serde_json::to_string(&report).unwrap_or_default() + "\n").as_bytes());
    }
    0
}

fn run_plan(socket: &UnixStream) -> SetupResult<Option<Report>> {
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).context("read the plan")?;
    run(&serde_json::from_str(&line).context("read the plan")?, socket)
}
