//! The helper: this program, run again with one thread and none of the gateway's memory. It builds
//! the confinement, starts the command in it, and sees to it that no process outlives the command.
//!
//! Its stdin is a socket to the gateway. Its stdout and stderr are the command's.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod system;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) use system::landlock_version;

use super::plan::{HELPER_ARGUMENT, Plan, Report};

/// From this version on, Landlock keeps signals and abstract sockets within a sandbox.
pub(super) const SCOPED_LANDLOCK: i32 = 6;

static IS_FSGATE: AtomicBool = AtomicBool::new(false);

/// What went wrong while building the sandbox, and the fix if one is known.
struct Problem(String);

type Step<T = ()> = Result<T, Problem>;

trait Doing<T> {
    fn doing(self, what: impl Display) -> Step<T>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing(self, what: impl Display) -> Step<T> {
        self.map_err(|error| Problem(format!("cannot {what}: {error}.")))
    }
}

/// The program to run as the helper. One that only links the library needs `fsgate` on its `PATH`.
pub(super) fn program() -> PathBuf {
    let on_path = || {
        std::env::split_paths(&std::env::var_os("PATH")?)
            .map(|folder| folder.join("fsgate"))
            .find(|file| file.is_file())
    };
    // This name keeps working after an upgrade has replaced the file.
    let own = || if cfg!(target_os = "linux") { Some("/proc/self/exe".into()) } else { std::env::current_exe().ok() };
    if IS_FSGATE.load(Relaxed) { own() } else { on_path() }.unwrap_or("fsgate".into())
}

/// Does the helper's work and exits, if that is why this process was started.
pub(crate) fn run_if_helper() {
    IS_FSGATE.store(true, Relaxed);
    if std::env::args_os().nth(1).is_none_or(|argument| argument != HELPER_ARGUMENT) {
        return;
    }
    if let Ok(control) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) {
        match serve(&control) {
            Ok(report) => report.iter().for_each(|report| send(&control, report)),
            Err(Problem(problem)) => send(&control, &Report::Unavailable(problem)),
        }
    }
    std::process::exit(0);
}

fn send(mut control: &UnixStream, report: &Report) {
    let _ = control.write_all((serde_json::to_string(report).unwrap_or_default() + "\n").as_bytes());
}

fn serve(control: &UnixStream) -> Step<Option<Report>> {
    let mut line = String::new();
    BufReader::new(control).read_line(&mut line).doing("read the plan")?;
    system::run(&serde_json::from_str(&line).doing("read the plan")?, control)
}

fn command_for(plan: &Plan) -> io::Result<Command> {
    let (program, (name, arguments)) =
        plan.program.as_ref().zip(plan.words.split_first()).ok_or(io::ErrorKind::NotFound)?;
    let mut command = Command::new(&**program);
    command.arg0(name).args(arguments).current_dir(&*plan.working_dir).stdin(Stdio::null());
    command.envs(plan.variables.iter().cloned()).env("PWD", &*plan.working_dir);
    Ok(command)
}

/// Says what a shell would, and returns the code that it would exit with.
fn explain_failed_start(plan: &Plan, error: &io::Error) -> i32 {
    let (code, problem) = if error.kind() == io::ErrorKind::NotFound {
        (127, "command not found".into())
    } else {
        (126, error.to_string())
    };
    let _ = writeln!(io::stderr(), "{}: {problem}", plan.words.first().map_or("", String::as_str));
    code
}
