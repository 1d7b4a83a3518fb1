//! The helper on Windows, where `off` is the only tier and the gateway's job object holds the command.

use std::io;
use std::os::windows::process::CommandExt;
use std::process::ExitStatus;

use super::launch::{command_without_arguments, explain_failed_start};
use crate::sandbox::line::{SHELL, SHELL_FLAGS};
use crate::sandbox::plan::Launch;

/// Returns the code to exit with. Without a plan, the gateway has given up on the command.
pub(super) fn main() -> i32 {
    let Ok(launch) = serde_json::from_reader(io::stdin().lock()) else {
        return 126;
    };
    run(&launch).map_or_else(
        |error| explain_failed_start(&launch, &error),
        |status| status.code().unwrap_or(1),
    )
}

fn run(launch: &Launch) -> io::Result<ExitStatus> {
    let mut command = command_without_arguments(launch)?;
    match launch.words.as_slice() {
        [shell, flags, line] if shell == SHELL && flags == SHELL_FLAGS => {
            // cmd would run only the first line, and on a share would run in the Windows folder.
            if line.trim().contains('\n') {
                return Err(io::Error::other("it takes one line; join the commands with &&"));
            }
            if launch.working_dir.as_os_str().as_encoded_bytes().starts_with(br"\\") {
                return Err(io::Error::other(
                    "it cannot work in a folder on a share; run a program directly",
                ));
            }
            // cmd takes off the outer quotes, and has no use for the escapes of other programs.
            command.raw_arg(flags).raw_arg(format!("\"{}\"", line.trim()))
        }
        words => command.args(words.iter().skip(1)),
    };
    command.status()
}
