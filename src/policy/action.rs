//! The actions of the Cedar schema.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Action {
    Call,
    List,
    Read,
    Create,
    Write,
    Delete,
    Execute,
    Connect,
    Reveal,
}

impl Action {
    pub(super) const COUNT: usize = Self::Reveal as usize + 1;

    /// Whether the action can destroy bytes. Only such an action is ever decided with `context.undoable` false.
    pub(crate) fn can_destroy(self) -> bool {
        matches!(self, Self::Write | Self::Delete)
    }

    /// Whether its resource can be a file that exists. Only such an action is ever decided with `resource.secret` true.
    pub(crate) fn may_be_on_secret(self) -> bool {
        self.is_on_entry() && self != Self::Create
    }

    /// Whether it is in the group `change`. Only such an action is ever decided with `resource.inert` true.
    pub(crate) fn is_change(self) -> bool {
        matches!(self, Self::Create | Self::Write | Self::Delete)
    }

    pub(crate) fn is_on_entry(self) -> bool {
        self.resource_type() == "Entry"
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Call => "call",
            Self::List => "list",
            Self::Read => "read",
            Self::Create => "create",
            Self::Write => "write",
            Self::Delete => "delete",
            Self::Execute => "execute",
            Self::Connect => "connect",
            Self::Reveal => "reveal",
        }
    }

    /// The action group of the schema that it belongs to.
    pub(super) fn group(self) -> Option<&'static str> {
        match self {
            Self::List | Self::Read => Some("observe"),
            Self::Create | Self::Write | Self::Delete => Some("change"),
            Self::Call | Self::Execute | Self::Connect | Self::Reveal => None,
        }
    }

    /// The entity type that it applies to.
    pub(super) fn resource_type(self) -> &'static str {
        match self {
            Self::Call => "Tool",
            Self::List | Self::Read | Self::Create | Self::Write | Self::Delete | Self::Reveal => "Entry",
            Self::Execute | Self::Connect => "Command",
        }
    }

    /// The other actions that must be allowed too. A command needs `list` on its working folder.
    pub(super) fn prerequisites(self) -> &'static [Self] {
        match self {
            Self::Call | Self::List => &[],
            Self::Connect => &[Self::Execute, Self::List],
            Self::Reveal => &[Self::Read, Self::List],
            Self::Read | Self::Create | Self::Write | Self::Delete | Self::Execute => &[Self::List],
        }
    }
}
