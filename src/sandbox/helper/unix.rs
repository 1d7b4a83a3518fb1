//! The helper on Unix. Its stdin is a socket to the gateway, which carries the plan and the report.

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod system;

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

pub(crate) use system::landlock_version;

#[cfg(target_os = "linux")]
use super::SCOPED_LANDLOCK;
use super::explain_failed_start;
use crate::sandbox::plan::{Plan, Report};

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

/// Returns the code to exit with.
pub(super) fn work() -> i32 {
    if let Ok(socket) = io::stdin().as_fd().try_clone_to_owned().map(UnixStream::from) {
        match serve(&socket) {
            Ok(report) => report.iter().for_each(|report| send(&socket, report)),
            Err(Problem(problem)) => send(&socket, &Report::Unavailable(problem)),
        }
    }
    0
}

fn send(mut socket: &UnixStream, report: &Report) {
    let _ = socket.write_all((serde_json::to_string(report).unwrap_or_default() + "\n").as_bytes());
}

fn serve(socket: &UnixStream) -> Step<Option<Report>> {
    let mut line = String::new();
    BufReader::new(socket).read_line(&mut line).doing("read the plan")?;
    system::run(&serde_json::from_str(&line).doing("read the plan")?, socket)
}

fn command_for(plan: &Plan) -> io::Result<Command> {
    let (program, (name, arguments)) = plan
        .program
        .as_ref()
        .zip(plan.words.split_first())
        .ok_or(io::ErrorKind::NotFound)?;
    let mut command = Command::new(&**program);
    command
        .arg0(name)
        .args(arguments)
        .current_dir(&*plan.working_dir)
        .stdin(Stdio::null());
    command
        .envs(plan.variables.iter().cloned())
        .env("PWD", &*plan.working_dir);
    Ok(command)
}
