//! The `Command` entity: the attributes of a command line that a policy can test.

use serde::{Deserialize, Serialize};

use super::Entry;

/// The attributes that are parsed from the line itself. A tool can neither set nor change them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CommandLine {
    pub(in crate::trusted) line: String,
    pub(in crate::trusted) shell: bool,
    pub(in crate::trusted) program: String,
    pub(in crate::trusted) first_arg: String,
}

/// A command line and its working folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Command {
    pub(super) root: String,
    pub(super) path: String,
    #[serde(flatten)]
    pub(super) line: CommandLine,
}

impl Command {
    pub(crate) fn new(working_folder: &Entry, line: &CommandLine) -> Self {
        Self {
            root: working_folder.root().into(),
            path: working_folder.path().into(),
            line: line.clone(),
        }
    }
}
