//! The parts of `context` that vary between the decisions of one call.

use std::sync::Arc;

use super::{Action, Connection};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DecisionContext {
    /// False for a change that destroys bytes which the undo store cannot keep.
    pub undoable: bool,
    /// True for a `read` by a command that named the file in `use_files`.
    pub for_command: bool,
    /// For a `connect` to one host.
    pub connection: Option<Arc<Connection>>,
}

impl DecisionContext {
    pub(crate) const USUAL: Self = Self {
        undoable: true,
        for_command: false,
        connection: None,
    };

    /// What the policy is told for `action`. Each value is the usual one for the actions that it is not about.
    pub(crate) fn for_action(&self, action: Action) -> Self {
        Self {
            undoable: self.undoable || !action.can_destroy(),
            for_command: self.for_command && action == Action::Read,
            connection: self.connection.clone().filter(|_| action == Action::Connect),
        }
    }
}

/// The serde default of `undoable`, for stored decisions and requests that lack the field.
pub(crate) fn is_undoable_by_default() -> bool {
    DecisionContext::USUAL.undoable
}
