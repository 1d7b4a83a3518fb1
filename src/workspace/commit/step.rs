//! What a commit is asked to do at one path.

use std::path::PathBuf;

/// An entry that changes in one atomic step, with everything below it.
pub(crate) struct Step {
    pub path: PathBuf,
    pub operation: Operation,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Create,
    Replace,
    Remove,
    /// Adds the staged bytes to the end of the file. The number is the index of the file's change.
    Append(usize),
    /// Writes the staged bytes over the file's own, so that it keeps its inode and its owner.
    Rewrite,
}

impl Operation {
    /// The operation that turns the entry `before` into the entry `after`.
    pub(crate) fn between<T>(before: Option<&T>, after: Option<&T>) -> Self {
        match (before, after) {
            (None, _) => Self::Create,
            (Some(_), None) => Self::Remove,
            (Some(_), Some(_)) => Self::Replace,
        }
    }
}
