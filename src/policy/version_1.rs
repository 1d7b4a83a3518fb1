//! Keeps the rules of version 1 valid, although the model has gained an action.
//!
//! A rule on every action may have ruled out those on entries and tools by name, and then read an attribute of a
//! command. `reveal` is on an entry and passes such a test, so the rule would fail validation.

use cedar_policy::{ActionConstraint, PolicySet, ValidationMode, Validator};
use serde_json::json;

use super::Action;
use super::parsed::ParsedRule;

/// The rule, made not to apply to `reveal`, if it is valid that way and was not written for that action. This allows
/// nothing more, since `reveal` only adds to `read` what `read` alone gave in version 1.
pub(super) fn without_reveal(rule: &ParsedRule, validator: &Validator) -> Option<cedar_policy::Policy> {
    let reveal = Action::Reveal.name();
    if rule.cedar.action_constraint() != ActionConstraint::Any || rule.entity_ids("Action").contains(reveal) {
        return None;
    }
    let is_reveal = json!({ "==": {
        "left": { "Var": "action" },
        "right": { "Value": { "__entity": { "type": "Action", "id": reveal } } },
    } });
    let mut json = rule.cedar.to_json().ok()?;
    let conditions = json.get_mut("conditions")?.as_array_mut()?;
    conditions.insert(0, json!({ "kind": "unless", "body": is_reveal }));
    let narrowed = cedar_policy::Policy::from_json(Some(rule.cedar.id().clone()), json).ok()?;
    let set = PolicySet::from_policies([narrowed.clone()]).ok()?;
    let is_valid = validator.validate(&set, ValidationMode::Strict).validation_passed();
    is_valid.then_some(narrowed)
}
