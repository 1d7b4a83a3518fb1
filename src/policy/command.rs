//! The `Command` entity: the attributes of a command line that a policy can test.

use serde::{Deserialize, Serialize};

use super::Entry;

/// The attributes that are parsed from the line itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CommandLine {
    pub line: String,
    pub shell: bool,
    pub program: String,
    pub first_arg: String,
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
