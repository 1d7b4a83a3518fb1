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
    /// A copy to record. `mask` masks a text, and returns whether it held a secret.
    pub(crate) fn with_masks(&self, mask: impl Fn(&mut String) -> bool) -> Self {
        let mut copy = self.clone();
        mask(&mut copy.path);
        let CommandLine {
            line,
            program,
            first_arg,
            ..
        } = &mut copy.line;
        if mask(line) {
            // A word may be known as a secret only by the words around it, so it is taken from the masked line.
            for (position, word) in [program, first_arg].into_iter().enumerate() {
                if !line.contains(word.as_str()) {
                    *word = line.split_whitespace().nth(position).unwrap_or_default().into();
                }
            }
        }
        copy
    }

    /// `None` for a shell line.
    pub(crate) fn program(&self) -> Option<&str> {
        (!self.line.shell).then_some(&self.line.program)
    }

    pub(crate) fn new(working_folder: &Entry, line: &CommandLine) -> Self {
        Self {
            root: working_folder.root().into(),
            path: working_folder.path().into(),
            line: line.clone(),
        }
    }
}
