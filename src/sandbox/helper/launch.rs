//! Prepares the start of the planned program, and reports a start that failed.

use std::io::{self, Write};
use std::process::Stdio;

use crate::sandbox::plan::Launch;

/// How long a command that is asked to stop has to end. A client kills a server on stdio 4 s after closing its input.
#[cfg(unix)]
pub(super) const STOP_GRACE: std::time::Duration = std::time::Duration::from_secs(2);

/// The program with its folder and variables. Each system passes the arguments in its own way.
#[expect(
    clippy::disallowed_types,
    reason = "this is the program that the gateway allowed and planned"
)]
pub(super) fn command_without_arguments(launch: &Launch) -> io::Result<std::process::Command> {
    let mut command = std::process::Command::new(launch.program.as_deref().ok_or(io::ErrorKind::NotFound)?);
    command
        .current_dir(&*launch.working_dir)
        .envs(launch.variables.iter().cloned())
        .stdin(Stdio::null());
    Ok(command)
}

#[cfg(unix)]
#[expect(
    clippy::disallowed_types,
    reason = "this is the program that the gateway allowed and planned"
)]
pub(super) fn command_for(launch: &Launch) -> io::Result<std::process::Command> {
    use std::os::unix::process::CommandExt;

    let (name, arguments) = launch.words.split_first().ok_or(io::ErrorKind::NotFound)?;
    let mut command = command_without_arguments(launch)?;
    command.arg0(name).args(arguments).env("PWD", &*launch.working_dir);
    Ok(command)
}

/// Prints the message that a shell would, and returns the code that a shell would exit with.
pub(super) fn explain_failed_start(launch: &Launch, error: &io::Error) -> i32 {
    let (code, problem) = if error.kind() == io::ErrorKind::NotFound {
        (127, "command not found".into())
    } else {
        (126, error.to_string())
    };
    let _ = writeln!(
        io::stderr(),
        "{}: {problem}",
        launch.words.first().map_or("", String::as_str)
    );
    code
}
