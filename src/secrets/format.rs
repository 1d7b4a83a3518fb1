//! How a text is laid out, as far as finding secrets in it goes.

use std::path::Path;

/// Two texts with equal bytes and an equal format have the same findings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    /// A command's output, a command line, a message or recognised text. It may quote a file of any format.
    Mixed,
    Other,
}

impl Format {
    pub(crate) fn of(_path: &Path) -> Self {
        Self::Other
    }
}
