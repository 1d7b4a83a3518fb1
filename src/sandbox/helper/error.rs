//! Why the helper could not build the sandbox.

use std::fmt::Display;

/// The text names the step that failed, and the fix if one is known.
pub(super) struct SetupError(pub String);

pub(super) type SetupResult<T = ()> = Result<T, SetupError>;

pub(super) trait Context<T> {
    /// Words an error as "cannot `step`".
    fn context(self, step: impl Display) -> SetupResult<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, step: impl Display) -> SetupResult<T> {
        self.map_err(|error| SetupError(format!("cannot {step}: {error}.")))
    }
}
