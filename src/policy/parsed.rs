//! One rule of a policy, with its place in its source file.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use cedar_policy::{ActionConstraint, ResourceConstraint};
use cedar_policy_core::ast::ExprKind;
use serde_json::Value;

use super::finding::{Finding, line_and_column};
use super::source::span_of;
use super::{Action, Rule, Source, folding};

pub(super) struct ParsedRule {
    /// What rulings cite it by.
    pub label: Arc<Rule>,
    pub cedar: cedar_policy::Policy,
    pub source: Arc<Source>,
    /// Its bytes in the text of `source`.
    pub span: Range<usize>,
    normal_form: OnceLock<String>,
}

impl ParsedRule {
    pub(super) fn new(cedar: &cedar_policy::Policy, source: &Arc<Source>) -> Self {
        let span = span_of(cedar);
        let annotation = |key| cedar.annotation(key).filter(|text| !text.is_empty()).map(str::to_owned);
        let file_and_line = || format!("{}:{}", source.name, line_and_column(&source.text, span.start).0);
        let text = source.text.get(span.clone()).unwrap_or_default();
        Self {
            label: Arc::new(Rule {
                id: annotation("id").unwrap_or_else(file_and_line),
                reason: annotation("reason"),
            }),
            cedar: folding::with_folded_literals(cedar, text).unwrap_or_else(|| cedar.clone()),
            source: Arc::clone(source),
            span,
            normal_form: OnceLock::new(),
        }
    }

    /// The rule in Cedar's JSON form, which has no comments and no spacing.
    pub(super) fn normal_form(&self) -> &str {
        self.normal_form.get_or_init(|| match self.cedar.to_json() {
            Ok(json) => json.to_string(),
            Err(_) => self.text().into(),
        })
    }

    pub(super) fn line(&self) -> usize {
        line_and_column(&self.source.text, self.span.start).0
    }

    pub(super) fn text(&self) -> &str {
        self.source.text.get(self.span.clone()).unwrap_or_default()
    }

    /// Whether its scope lets it apply to `action`. Its conditions are not considered.
    pub(super) fn covers(&self, action: Action) -> bool {
        let covers_action = match self.cedar.action_constraint() {
            ActionConstraint::Any => true,
            ActionConstraint::Eq(named) => named.id().unescaped() == action.name(),
            ActionConstraint::In(named) => named
                .iter()
                .map(|named| named.id().unescaped())
                .any(|name| name == action.name() || Some(name) == action.group()),
        };
        let covers_resource = match self.cedar.resource_constraint() {
            ResourceConstraint::Any => true,
            ResourceConstraint::Eq(named) | ResourceConstraint::In(named) => {
                named.type_name().basename() == action.resource_type()
            }
            ResourceConstraint::Is(named) | ResourceConstraint::IsIn(named, _) => {
                named.basename() == action.resource_type()
            }
        };
        covers_action && covers_resource
    }

    /// Whether it reads an attribute of this name, of anything.
    pub(super) fn reads(&self, attribute: &str) -> bool {
        self.cedar
            .as_ref()
            .condition()
            .subexpressions()
            .any(|part| matches!(part.expr_kind(), ExprKind::GetAttr { attr, .. } if attr == attribute))
    }

    /// Whether it reads, or asks for, an attribute with one of these names.
    pub(super) fn mentions(&self, attributes: &[&str]) -> bool {
        self.cedar.as_ref().condition().subexpressions().any(|part| {
            matches!(part.expr_kind(), ExprKind::GetAttr { attr, .. } | ExprKind::HasAttr { attr, .. }
                if attributes.contains(&attr.as_str()))
        })
    }

    /// Its scope alone.
    pub(super) fn without_conditions(&self) -> Option<cedar_policy::Policy> {
        let mut json = self.cedar.to_json().ok()?;
        json.get_mut("conditions")?.as_array_mut()?.clear();
        cedar_policy::Policy::from_json(None, json).ok()
    }

    pub(super) fn is_once(&self) -> bool {
        self.cedar.annotation("once").is_some()
    }

    /// The ids of the entities of this type that it names.
    pub(super) fn entity_ids(&self, entity_type: &str) -> BTreeSet<String> {
        self.cedar
            .entity_literals()
            .iter()
            .filter(|named| named.type_name().basename() == entity_type)
            .map(|named| named.id().unescaped().into())
            .collect()
    }

    /// A warning that marks the rule's first line. `problem` continues a sentence whose subject is the rule.
    pub(super) fn warn(&self, code: &'static str, problem: &str, fix: &str) -> Finding {
        self.warn_at(self.first_line(), code, problem, fix)
    }

    pub(super) fn warn_at(&self, span: Range<usize>, code: &'static str, problem: &str, fix: &str) -> Finding {
        let message = match self.cedar.annotation("id") {
            Some(id) => format!("rule '{id}' {problem}"),
            None => format!("this rule {problem}"),
        };
        Finding::warning(code, message, fix).at(&self.source, span)
    }

    fn first_line(&self) -> Range<usize> {
        self.span.start..self.span.start + self.text().lines().next().map_or(0, str::len)
    }

    /// Searches the text for `literal`, because Cedar's JSON form has no positions. It prefers a match that follows
    /// `word` on its line, and falls back on the rule's first line.
    pub(super) fn span_of_literal(&self, literal: &str, word: &str) -> Range<usize> {
        let line_before = |at: usize| self.text().split_at(at).0.rsplit('\n').next().unwrap_or_default();
        self.text()
            .match_indices(literal)
            .map(|(at, _)| at)
            .filter(|&at| !line_before(at).trim_start().starts_with("//"))
            .min_by_key(|&at| !line_before(at).contains(word))
            .map(|at| self.span.start + at)
            .map_or_else(|| self.first_line(), |start| start..start + literal.len())
    }
}

/// A node of a rule's JSON form, and all the nodes below it, in no set order.
pub(super) fn json_nodes(top: &Value) -> impl Iterator<Item = &Value> {
    let mut pending = vec![top];
    std::iter::from_fn(move || {
        let node = pending.pop()?;
        match node {
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values()),
            _ => {}
        }
        Some(node)
    })
}
