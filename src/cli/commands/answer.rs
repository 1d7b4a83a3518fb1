//! The result of a subcommand.

/// What a subcommand found: exit code 0 or 1. If it cannot find out, it returns an error, which is exit code 2.
#[derive(Clone, Copy)]
pub(crate) enum Answer {
    Yes,
    No,
}

impl From<bool> for Answer {
    fn from(is_yes: bool) -> Self {
        if is_yes { Self::Yes } else { Self::No }
    }
}
