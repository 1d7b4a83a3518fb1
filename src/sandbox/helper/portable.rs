//! The helper off Linux, where `off` is the only tier and a process group is all that holds a command.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use super::error::{Context, SetupError, SetupResult};
use super::launch::{STOP_GRACE, command_for, explain_failed_start};
use crate::sandbox::channel::Channel;
use crate::sandbox::plan::{Confinement, Exit, Order, Report};

pub(super) fn run(order: Order, _: Vec<OwnedFd>, gateway: &Channel) -> SetupResult<Option<Report>> {
    if !matches!(order, Order::Build { plan, .. } if plan.confinement == Confinement::Off) {
        return Err(SetupError(crate::sandbox::errors::ONLY_LINUX.into()));
    }
    gateway.send(&Report::Done, &[]).context("answer the gateway")?;
    let Ok((Order::Start(launch), _)) = gateway.receive() else {
        return Ok(None);
    };
    let tick = Some(Duration::from_millis(5));
    gateway.0.set_read_timeout(tick).context("watch the gateway")?;
    let exited = |code| Report::Exited(Exit { code, killed: 0 });
    let mut child = match command_for(&launch).and_then(|mut command| command.process_group(0).spawn()) {
        Ok(child) => child,
        Err(error) => return Ok(Some(exited(explain_failed_start(&launch, &error)))),
    };
    let group = Pid::from_child(&child);
    let mut stopped = None::<Instant>;
    let status = loop {
        let status = child.try_wait().context("watch the command")?;
        if status.is_some() && !(launch.waits_for_all && rustix::process::test_kill_process_group(group).is_ok()) {
            break status;
        }
        match gateway.receive() {
            Ok((Order::Stop, _)) => {
                let _ = rustix::process::kill_process_group(group, Signal::TERM);
                stopped.get_or_insert_with(Instant::now);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            _ => break None,
        }
        if stopped.is_some_and(|stopped| stopped.elapsed() > STOP_GRACE) {
            let _ = rustix::process::kill_process_group(group, Signal::KILL);
        }
    };
    let _ = rustix::process::kill_process_group(group, Signal::KILL);
    Ok(status
        .and_then(|status| status.code().or(status.signal().map(|signal| -signal)))
        .map(exited))
}
