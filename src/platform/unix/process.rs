//! This process's user, limits, signals and streams.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, parent_id};
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

pub(crate) fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn stdout_as_file() -> io::Result<std::fs::File> {
    io::stdout().as_fd().try_clone_to_owned().map(Into::into)
}

/// The usual 1,024 is too few for a server's connections and its calls together.
pub(crate) fn raise_descriptor_limit() {
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit
        .current
        .map(|now| now.max(limit.maximum.unwrap_or(u64::MAX).min(65_536)));
    let _ = rustix::process::setrlimit(rustix::process::Resource::Nofile, limit);
}

/// By default, glibc hands a large read's buffers back to the kernel, and the next read spends a third of its time on
/// getting their pages again.
#[cfg_attr(
    all(target_os = "linux", target_env = "gnu"),
    expect(unsafe_code, reason = "this call has no safe wrapper")
)]
pub(crate) fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the calls take only integers.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 6 << 20);
    }
}

/// Turns this process into `command`, which on Linux ends when the thread that started it does.
/// Returns only if that fails, or if the process `parent` has gone already.
#[expect(
    clippy::disallowed_types,
    reason = "the caller builds the command, under its own exception"
)]
pub(crate) fn exec_tied_to_parent(parent: &OsStr, command: &mut std::process::Command) -> io::Result<Infallible> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    Err(if *parent == *parent_id().to_string() {
        command.exec()
    } else {
        io::ErrorKind::BrokenPipe.into()
    })
}

/// Has the kernel drop a connection whose peer takes no bytes for this long. Linux only.
#[cfg_attr(
    not(target_os = "linux"),
    expect(unused_variables, reason = "only Linux has the option")
)]
pub(crate) fn limit_stalled_writes(socket: &tokio::net::TcpStream, timeout: Duration) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::net::sockopt::set_tcp_user_timeout(socket, timeout.as_millis().min(i32::MAX as u128) as u32)?;
    Ok(())
}

/// Resolves on SIGTERM or SIGINT. Listening starts at once, inside a runtime.
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()> + use<>> {
    // With a handler, a write past `ulimit -f` is an error instead of the end of the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    // Nor does a closed terminal end it with the log unsealed.
    drop(signal(SignalKind::hangup())?);
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Calls `handler` at each SIGHUP, for as long as the runtime lasts.
pub(crate) fn on_hangup(handler: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            handler();
        }
    });
    Ok(())
}
