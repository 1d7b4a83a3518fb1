//! The failures that an agent gets when no sandbox can be built, or it breaks.

use crate::base::failure::{Code, Failure};

pub(super) const ONLY_LINUX: &str = "only Linux can confine a process. The operator can run the gateway on Linux, as in a \
    container or WSL 2, or choose --sandbox off, which holds a command to no rule about files.";

pub(super) fn unavailable(problem: &str) -> Failure {
    let message = format!("The command did not run, because its sandbox could not be built: {problem}");
    Code::PermissionDenied.because("sandbox_unavailable", message)
}

pub(super) fn helper_lost() -> Failure {
    Code::Io.because(
        "helper_lost",
        "The process that watched over the command was killed. Try again.",
    )
}
