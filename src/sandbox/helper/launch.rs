//! Prepares the start of the planned program, and reports a start that failed.

use std::io::{self, Write};
use std::process::Stdio;

use crate::sandbox::plan::Plan;

/// The program with its folder and variables. Each system passes the arguments in its own way.
#[expect(
    clippy::disallowed_types,
    reason = "this is the program that the gateway allowed and planned"
)]
pub(super) fn command_without_arguments(plan: &Plan) -> io::Result<std::process::Command> {
    let mut command = std::process::Command::new(plan.program.as_deref().ok_or(io::ErrorKind::NotFound)?);
    command
        .current_dir(&*plan.working_dir)
        .envs(plan.variables.iter().cloned())
        .stdin(Stdio::null());
    Ok(command)
}

#[cfg(unix)]
#[expect(
    clippy::disallowed_types,
    reason = "this is the program that the gateway allowed and planned"
)]
pub(super) fn command_for(plan: &Plan) -> io::Result<std::process::Command> {
    use std::os::unix::process::CommandExt;

    let (name, arguments) = plan.words.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = command_without_arguments(plan)?;
    command.arg0(name).args(arguments).env("PWD", &*plan.working_dir);
    Ok(command)
}

/// Prints the message that a shell would, and returns the code that a shell would exit with.
pub(super) fn explain_failed_start(plan: &Plan, error: &io::Error) -> i32 {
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
