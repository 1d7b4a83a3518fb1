//! Finds the actions that a policy denies to a caller on every resource, whatever anybody approves.
//!
//! Each rule is evaluated with only the caller, the action and the transport known. So this may miss an action that is
//! in fact always denied, but it never names one that could be allowed.

use std::collections::HashMap;

use cedar_policy::{Effect, Entity};
use cedar_policy_core::ast::{Expr, ExprKind, Literal, UnaryOp, ValueKind, Var};
use cedar_policy_core::evaluator::Evaluator;
use cedar_policy_core::extensions::Extensions;

use super::decide::{CedarResult, EVALUATION_STACK_BYTES, uid};
use super::{Action, DecisionCache, Policy};

impl Policy {
    /// Whether `action`, or one of its prerequisites, is certain to be denied to the caller of `cache`.
    pub(crate) fn rules_out(&self, cache: &DecisionCache, action: Action) -> bool {
        let is_always_denied = |&action: &Action| {
            let find_out = || {
                stacker::maybe_grow(EVALUATION_STACK_BYTES, 2 * EVALUATION_STACK_BYTES, || {
                    self.always_denies(cache, action).unwrap_or(false)
                })
            };
            let cached = cache.ruled_out.get(action as usize);
            cached.is_some_and(|cached| *cached.get_or_init(find_out))
        };
        action.prerequisites().iter().chain([&action]).any(is_always_denied)
    }

    fn always_denies(&self, cache: &DecisionCache, action: Action) -> CedarResult<bool> {
        // Only the type of this resource is ever looked at.
        let resource = Entity::with_uid(uid(action.resource_type(), "")?);
        let (request, entities) = self.request(cache, action, resource, false, &cache.context)?;
        let evaluator = Evaluator::new(request.as_ref().clone(), entities.as_ref(), Extensions::all_available());
        let conditions = |effect| {
            self.rules
                .iter()
                .filter(move |rule| rule.cedar.effect() == effect && rule.covers(action))
                .map(|rule| truth(&rule.cedar.as_ref().condition(), &evaluator))
        };
        Ok(conditions(Effect::Permit).all(|holds| holds == Some(false))
            || conditions(Effect::Forbid).any(|holds| holds == Some(true)))
    }
}

/// `None` if it may depend on what is not known. Errors can be ignored, since a rule that fails denies the request.
fn truth(condition: &Expr, evaluator: &Evaluator) -> Option<bool> {
    let of = |part: &Expr| truth(part, evaluator);
    // `decisive` is the value of one side that settles the whole.
    let join = |left: &Expr, right: &Expr, decisive: bool| match of(left) {
        Some(value) if value == decisive => Some(decisive),
        Some(_) => of(right),
        None => of(right).filter(|value| *value == decisive),
    };
    match condition.expr_kind() {
        ExprKind::And { left, right } => join(left, right, false),
        ExprKind::Or { left, right } => join(left, right, true),
        ExprKind::UnaryApp { op: UnaryOp::Not, arg } => of(arg).map(|value| !value),
        ExprKind::If {
            test_expr,
            then_expr,
            else_expr,
        } => match of(test_expr) {
            Some(true) => of(then_expr),
            Some(false) => of(else_expr),
            None => of(then_expr).filter(|value| of(else_expr) == Some(*value)),
        },
        _ if is_known(condition) => match evaluator.interpret(condition, &HashMap::new()).ok()?.value_kind() {
            ValueKind::Lit(Literal::Bool(value)) => Some(*value),
            _ => None,
        },
        _ => None,
    }
}

/// Whether its value is the same in all of a caller's requests for one action.
fn is_known(expression: &Expr) -> bool {
    match expression.expr_kind() {
        ExprKind::Lit(_) | ExprKind::Var(Var::Principal | Var::Action) => true,
        ExprKind::GetAttr { expr, attr } => {
            matches!(expr.expr_kind(), ExprKind::Var(Var::Context)) && attr == "transport"
        }
        ExprKind::Is { expr, .. } => matches!(expr.expr_kind(), ExprKind::Var(Var::Resource)) || is_known(expr),
        ExprKind::Like { expr, .. } => is_known(expr),
        ExprKind::BinaryApp { arg1, arg2, .. } => is_known(arg1) && is_known(arg2),
        ExprKind::Set(members) => members.iter().all(is_known),
        _ => false,
    }
}
