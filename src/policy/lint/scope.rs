//! What a rule's scope lets it apply to.

use cedar_policy::{ActionConstraint, EntityUid, ResourceConstraint};

use crate::policy::Action;
use crate::policy::load::Written;

impl Written {
    /// Whether it could apply to `action`, whatever its conditions say.
    pub(in crate::trusted::policy) fn covers(&self, action: Action) -> bool {
        let (group, resource) = match action {
            Action::Call => ("", "Tool"),
            Action::List | Action::Read => ("observe", "Entry"),
            Action::Create | Action::Write | Action::Delete => ("change", "Entry"),
            Action::Execute | Action::Connect => ("", "Command"),
        };
        let is_action = match self.cedar.action_constraint() {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(named) => named.id().unescaped() == action.name(),
            ActionConstraint::In(named) => named
                .iter()
                .any(|named| [action.name(), group].contains(&named.id().unescaped())),
        };
        is_action
            && match self.cedar.resource_constraint() {
                ResourceConstraint::Any => true,
                ResourceConstraint::Eq(named) | ResourceConstraint::In(named) => {
                    named.type_name().basename() == resource
                }
                ResourceConstraint::Is(kind) | ResourceConstraint::IsIn(kind, _) => kind.basename() == resource,
            }
    }

    /// The ids of the entities of type `kind` that it names.
    pub(super) fn names(&self, kind: &str) -> Vec<String> {
        let is_wanted = |named: &&EntityUid| named.type_name().basename() == kind;
        self.cedar
            .entity_literals()
            .iter()
            .filter(is_wanted)
            .map(|named| named.id().unescaped().into())
            .collect()
    }
}
