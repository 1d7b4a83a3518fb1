//! The errors of a call (`Failure`) and of start-up (`Error`). Each message names the cause and the next step.

use std::fmt::Display;
use std::io::{self, ErrorKind};

/// The coarse class of a failure. Programs branch on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    Escape,
    Validation,
    Io,
    PermissionDenied,
    PolicyDenied,
    ApprovalRequired,
    LimitExceeded,
    AuditUnavailable,
    Internal,
}

impl Code {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Escape => "WORKSPACE_ESCAPE_FORBIDDEN",
            Self::Validation => "VALIDATION_ERROR",
            Self::Io => "IO_ERROR",
            Self::PermissionDenied => "PERMISSION_DENIED",
            Self::PolicyDenied => "POLICY_DENIED",
            Self::ApprovalRequired => "APPROVAL_REQUIRED",
            Self::LimitExceeded => "LIMIT_EXCEEDED",
            Self::AuditUnavailable => "AUDIT_UNAVAILABLE",
            Self::Internal => "INTERNAL_ERROR",
        }
    }

    pub(crate) fn because(self, reason: &'static str, message: impl Into<String>) -> Failure {
        Failure {
            code: self,
            reason,
            message: message.into(),
            details: None,
            is_exhaustion: false,
            is_name_taken: false,
        }
    }
}

/// A failed call, as the agent is told of it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    pub code: Code,
    /// The exact cause, as a stable identifier.
    pub reason: &'static str,
    pub message: String,
    /// What the call had produced by then, such as a command's output.
    pub details: Option<Box<serde_json::Map<String, serde_json::Value>>>,
    /// The host ran out of descriptors or memory.
    pub is_exhaustion: bool,
    /// Nothing was changed, because someone took a name that was free when the change was decided.
    pub is_name_taken: bool,
}

pub(crate) type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub(crate) fn not_found(path: impl Display) -> Self {
        let message = format!("'{path}' was not found. List its folder to see what is there.");
        Code::Validation.because("not_found", message)
    }

    pub(crate) fn already_exists(path: impl Display, next_step: &str) -> Self {
        Code::Io.because("already_exists", format!("'{path}' already exists. {next_step}"))
    }

    pub(crate) fn conflict(path: impl Display) -> Self {
        Code::Io.because(
            "conflict",
            format!("Someone else changed '{path}' just now, and it was left alone. Try again."),
        )
    }

    /// A name that was free has been taken. The call is worth a retry, since another call may only have created a
    /// parent folder that both need.
    pub(crate) fn appeared(path: impl Display) -> Self {
        Self {
            is_name_taken: true,
            ..Self::conflict(path)
        }
    }

    /// A failed change was rolled back, except for bytes that it had appended to a file that another program writes.
    pub(crate) fn append_stays(cause: &Self, path: impl Display) -> Self {
        tracing::error!("a failed change is rolled back, but for an append. It had failed with: {cause}");
        let message = format!(
            "The change failed ({}) after it had appended to '{path}'. Those bytes stay, because another program \
             writes to that file. Look at its end before you try again.",
            cause.reason
        );
        Code::Io.because(Self::APPEND_STAYS, message)
    }

    const UNDO_FAILED: &str = "undo_failed";
    const APPEND_STAYS: &str = "append_stays";

    /// Whether part of the change may be in place after all.
    pub(crate) fn left_changes(&self) -> bool {
        [Self::UNDO_FAILED, Self::APPEND_STAYS].contains(&self.reason)
    }

    /// A failed change could not be rolled back. This replaces `cause`, whose message says that nothing has changed.
    pub(crate) fn undo_failed(cause: impl Display, error: &io::Error) -> Self {
        tracing::error!("cannot undo a change; the next start will try again: {error}. It had failed with: {cause}");
        let message = format!(
            "The change failed part of the way, and could not be undone: {error}. Some of it may be in place. \
             Change nothing more there, and ask the user to restart fsgate, which undoes the rest."
        );
        Code::Io.because(Self::UNDO_FAILED, message)
    }

    /// Gives an operating system error a code and a next step, or unwraps a `Failure` that a reader or writer returned.
    pub(crate) fn from_io(error: io::Error, path: impl Display) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(failure) => return failure,
            Err(error) => error,
        };
        let (code, reason, next_step) = match error.kind() {
            ErrorKind::NotFound => return Self::not_found(path),
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => (
                Code::PermissionDenied,
                "permission_denied",
                "The operating system refused; ask the user to check the owner and mode.",
            ),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => (
                Code::Io,
                "disk_full",
                "Nothing was changed. Free some space and try again.",
            ),
            ErrorKind::AlreadyExists => (Code::Io, "already_exists", "Choose another path."),
            ErrorKind::DirectoryNotEmpty => (Code::Io, "not_empty", "Delete what it holds first."),
            ErrorKind::CrossesDevices => (Code::Io, "other_disk", "Copy it, and then delete it."),
            ErrorKind::NotADirectory => (Code::Validation, "not_a_directory", "Check the path."),
            ErrorKind::InvalidFilename => (Code::Validation, "bad_path", "Use a shorter name."),
            _ => (Code::Io, "io_error", "Try again, and tell the user if it persists."),
        };
        Self {
            is_exhaustion: is_exhaustion(&error),
            ..code.because(reason, format!("'{path}': {error}. {next_step}"))
        }
    }
}

impl From<Failure> for io::Error {
    fn from(failure: Failure) -> Self {
        Self::other(failure)
    }
}

/// Attaches the path, as the agent wrote it, to an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: impl Display) -> Outcome<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl Display) -> Outcome<T> {
        self.map_err(|error| Failure::from_io(error, path))
    }
}

/// Whether the process or the host ran out of descriptors or memory.
#[cfg(unix)]
pub(crate) fn is_exhaustion(error: &io::Error) -> bool {
    use rustix::io::Errno;
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)
    )
}

#[cfg(windows)]
pub(crate) fn is_exhaustion(error: &io::Error) -> bool {
    use windows_sys::Win32::Foundation::{ERROR_NO_SYSTEM_RESOURCES, ERROR_TOO_MANY_OPEN_FILES};
    let code = error.raw_os_error().map(i32::cast_unsigned);
    error.kind() == ErrorKind::OutOfMemory
        || matches!(code, Some(ERROR_TOO_MANY_OPEN_FILES | ERROR_NO_SYSTEM_RESOURCES))
}

/// Turns an error into `None`, for a file that may be skipped if it cannot be opened. Running out of descriptors or
/// memory stays an error, because it says nothing about the file.
pub(crate) fn if_it_opens<T>(opened: io::Result<T>) -> io::Result<Option<T>> {
    match opened {
        Err(error) if is_exhaustion(&error) => Err(error),
        opened => Ok(opened.ok()),
    }
}

/// Like [`if_it_opens`], but a denial also becomes `None`.
pub(crate) fn ok_unless_exhausted<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(failure) if failure.is_exhaustion => Err(failure),
        outcome => Ok(outcome.ok()),
    }
}

/// Why a gateway could not start or go on. The text names the cause and the next step.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}
