//! Warns of rules on `secret`, `inert`, `for_command`, `reveal` and connections that cannot have their apparent effect.

use cedar_policy::Effect;
use clap::ValueEnum;

use crate::policy::finding::Finding;
use crate::policy::parsed::ParsedRule;
use crate::policy::{Action, Connection};

pub(super) const REVEAL_GUARD: &str = "secret-values";

/// A test of something that is false for each action that the rule applies to.
pub(super) fn always_false(rule: &ParsedRule) -> Option<Finding> {
    let may_be_secret = |action: &Action| action.may_be_on_secret() && rule.covers(*action);
    let may_be_inert = |action: &Action| action.is_change() && rule.covers(*action);
    let (problem, fix) = if rule.reads("secret") && !Action::value_variants().iter().any(may_be_secret) {
        (
            "tests `resource.secret`, which is false for `create`, since the file does not exist yet",
            "test the name instead, or apply the rule to `read`, `write` or `delete`",
        )
    } else if rule.reads("inert") && !Action::value_variants().iter().any(may_be_inert) {
        (
            "tests `resource.inert`, which is true only for `create`, `write` and `delete`",
            r#"apply the rule to Action::"change""#,
        )
    } else if rule.reads("for_command") && !rule.covers(Action::Read) {
        (
            "tests `context.for_command`, which is true only for `read`",
            r#"apply the rule to Action::"read""#,
        )
    } else if rule.mentions(&Connection::ATTRIBUTES) && !rule.covers(Action::Connect) {
        (
            "tests a part of `context` that only a `connect` has",
            r#"apply the rule to Action::"connect""#,
        )
    } else {
        return None;
    };
    Some(rule.warn("always-false", problem, fix))
}

/// A `permit` that names `reveal` and does not expect an approval. It matters only while [`REVEAL_GUARD`] is on.
pub(super) fn reveal_needs_approval(rule: &ParsedRule) -> Option<Finding> {
    let names_reveal =
        rule.cedar.action_constraint() != cedar_policy::ActionConstraint::Any && rule.covers(Action::Reveal);
    (rule.cedar.effect() == Effect::Permit && names_reveal && !rule.reads("approved")).then(|| {
        rule.warn(
            "reveal-guarded",
            "permits `reveal`, but a guard still asks for approval each time",
            &format!(
                "to lift the masks, add --without-guard {REVEAL_GUARD}; otherwise add `when {{ context.approved }}`"
            ),
        )
    })
}
