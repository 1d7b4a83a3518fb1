//! The helper: this program, run again with one thread and none of the gateway's memory. It builds
//! the confinement, starts the command in it, and sees to it that no process outlives the command.
//!
//! The plan comes on its stdin. Its stdout and stderr are the command's.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod family;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) use family::landlock_version;

use super::plan::{HELPER_ARGUMENT, Plan};

/// From this version on, Landlock keeps signals and abstract sockets within a sandbox.
pub(super) const SCOPED_LANDLOCK: i32 = 6;

static IS_FSGATE: AtomicBool = AtomicBool::new(false);

/// The program to run as the helper. One that only links the library needs `fsgate` on its `PATH`.
pub(super) fn program() -> PathBuf {
    let on_path = || {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join("fsgate").with_extension(std::env::consts::EXE_EXTENSION))
            .find(|file| file.is_file())
    };
    // This name keeps working after an upgrade has replaced the file.
    let own = || {
        if cfg!(target_os = "linux") {
            Some("/proc/self/exe".into())
        } else {
            std::env::current_exe().ok()
        }
    };
    if IS_FSGATE.load(Relaxed) { own() } else { on_path() }.unwrap_or("fsgate".into())
}

/// Does the helper's work and exits, if that is why this process was started.
pub(crate) fn run_if_helper() {
    IS_FSGATE.store(true, Relaxed);
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == HELPER_ARGUMENT)
    {
        std::process::exit(family::work());
    }
}

/// Says what a shell would, and returns the code that it would exit with.
fn explain_failed_start(plan: &Plan, error: &io::Error) -> i32 {
    let (code, problem) = if error.kind() == io::ErrorKind::NotFound {
        (127, "command not found".into())
    } else {
        (126, error.to_string())
    };
    let _ = writeln!(
        io::stderr(),
        "{}: {problem}",
        plan.words.first().map_or("", String::as_str)
    );
    code
}
