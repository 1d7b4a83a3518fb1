//! The actions of the Cedar schema.

use std::collections::{BTreeSet, HashSet};

use cedar_policy::{Entities, Entity, EntityId, EntityTypeName, EntityUid};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ValueEnum)]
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

    /// All actions and their groups, as Cedar's requests need them.
    pub(super) fn entities() -> Result<Entities, Box<dyn std::error::Error>> {
        let type_name: EntityTypeName = "Action".parse()?;
        let uid = |name| EntityUid::from_type_name_and_id(type_name.clone(), EntityId::new(name));
        let all = Self::value_variants().iter();
        let groups = BTreeSet::from_iter(all.clone().filter_map(|action| action.group()));
        let actions =
            all.map(|action| Entity::new_no_attrs(uid(action.name()), HashSet::from_iter(action.group().map(uid))));
        let groups = groups.into_iter().map(|group| Entity::with_uid(uid(group)));
        Ok(Entities::from_entities(actions.chain(groups), None)?)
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
