//! The helper: this program, run again with one thread and none of the gateway's memory. It builds the confinement,
//! starts the command in it, and makes sure that no process outlives the command.
//!
//! Its orders come on its stdin. Its stdout and stderr are the command's. It decides nothing, and the host's paths that
//! it opens are those in the plan, `/proc` and `/dev`.

#[cfg(unix)]
mod error;
mod launch;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(all(unix, not(target_os = "linux")))]
mod portable;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[cfg(target_os = "linux")]
pub(super) use linux::has_scoped_landlock;

use super::plan::HELPER_ARGUMENT;
use crate::trusted::host;

/// Whether this process is the `fsgate` program, and not another that links the library.
static IS_FSGATE: AtomicBool = AtomicBool::new(false);

#[cfg(not(target_os = "linux"))]
pub(super) fn has_scoped_landlock() -> bool {
    false
}

/// The program to run as the helper. One that only links the library needs `fsgate` on its `PATH`.
pub(super) fn program() -> PathBuf {
    let found = if !IS_FSGATE.load(Relaxed) {
        fsgate_on_path()
    } else if cfg!(target_os = "linux") {
        // This name keeps working after an upgrade has replaced the file.
        Some("/proc/self/exe".into())
    } else {
        std::env::current_exe().ok()
    };
    found.unwrap_or("fsgate".into())
}

fn fsgate_on_path() -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join("fsgate").with_extension(std::env::consts::EXE_EXTENSION))
        .find(|file| host::is_file(file))
}

/// Does the helper's work and exits, if that is why this process was started.
pub(crate) fn run_if_helper() {
    IS_FSGATE.store(true, Relaxed);
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == HELPER_ARGUMENT)
    {
        std::process::exit(system::main());
    }
}
