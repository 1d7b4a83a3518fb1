//! The helper off Linux, where `off` is the only tier and a process group is all that holds a command.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::error::{Context, SetupError, SetupResult};
use super::launch::{command_for, explain_failed_start};
use crate::sandbox::plan::{Confinement, Plan, Report};

pub(super) fn run(plan: &Plan, mut socket: &UnixStream) -> SetupResult<Option<Report>> {
    if !matches!(plan.confinement, Confinement::Off) {
        return Err(SetupError(crate::sandbox::errors::ONLY_LINUX.into()));
    }
    socket
        .set_read_timeout(Some(Duration::from_millis(5)))
        .context("watch the gateway")?;
    let mut child = match command_for(plan).and_then(|mut command| command.process_group(0).spawn()) {
        Ok(child) => child,
        Err(error) => return Ok(Some(Report::Exited(explain_failed_start(plan, &error)))),
    };
    let status = loop {
        match child.try_wait() {
            Ok(None) if socket.read(&mut [0]).is_err() => {}
            ended => break ended.ok().flatten(),
        }
    };
    let _ = rustix::process::kill_process_group(Pid::from_child(&child), Signal::KILL);
    Ok(status
        .and_then(|status| status.code().or(status.signal().map(|signal| -signal)))
        .map(Report::Exited))
}
