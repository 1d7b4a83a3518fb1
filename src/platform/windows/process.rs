//! This process's console events and streams.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::io;
use std::os::windows::io::AsHandle;
use std::time::Duration;

use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close, ctrl_shutdown};

use super::sys::Job;

pub(crate) fn is_root() -> bool {
    false
}

pub(crate) fn stdout_as_file() -> io::Result<std::fs::File> {
    io::stdout().as_handle().try_clone_to_owned().map(Into::into)
}

/// A process may hold millions of handles as it is.
pub(crate) fn raise_descriptor_limit() {}

pub(crate) fn keep_freed_memory() {}

/// No process can turn into another here. So this one runs `command`, which ends if this one is killed.
#[expect(
    clippy::disallowed_types,
    reason = "the caller builds the command, under its own exception"
)]
pub(crate) fn exec_tied_to_parent(_parent: &OsStr, command: &mut std::process::Command) -> io::Result<Infallible> {
    let job = Job::new()?;
    job.enter()?;
    std::process::exit(command.status()?.code().unwrap_or(2))
}

pub(crate) fn limit_stalled_writes(_: &tokio::net::TcpStream, _: Duration) -> io::Result<()> {
    Ok(())
}

/// Resolves on Ctrl-C or Ctrl-Break, or when the console closes or the system shuts down.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()> + use<>> {
    let mut interrupt = ctrl_c()?;
    let mut broken = ctrl_break()?;
    let mut closed = ctrl_close()?;
    let mut shut = ctrl_shutdown()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = broken.recv() => {}
            _ = closed.recv() => {}
            _ = shut.recv() => {}
        }
    })
}

/// There is no SIGHUP. A policy is still reloaded when its file changes.
pub(crate) fn on_hangup(_: impl Fn() + Send + 'static) -> io::Result<()> {
    Ok(())
}
