//! The `Command` resource: how a command line looks to a policy.

use serde::{Deserialize, Serialize};

use super::Entry;

/// What a policy learns of a command line.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CommandLine {
    pub line: String,
    pub shell: bool,
    pub program: String,
    pub first_arg: String,
}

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
