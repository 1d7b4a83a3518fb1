//! Folds the case of a rule's literals, as that of the names which they are compared with.

use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

pub(crate) use crate::base::folding::fold;

/// Folds the lower-case literals that `rule` compares with `resource.folded`, or returns `None` if that changes none.
/// A rule on "straße" would otherwise match nothing, since the name folds to "strasse".
pub(super) fn with_folded_literals(rule: &cedar_policy::Policy, source_text: &str) -> Option<cedar_policy::Policy> {
    if source_text.is_ascii() && !source_text.contains(r"\u") {
        return None;
    }
    let before = rule.to_json().ok()?;
    let mut after = before.clone();
    visit(&mut after);
    (after != before).then(|| cedar_policy::Policy::from_json(Some(rule.id().clone()), after).ok())?
}

fn visit(node: &mut Value) {
    match node {
        Value::Array(items) => items.iter_mut().for_each(visit),
        Value::Object(fields) => {
            let is_folded = |operand: &Value| operand.pointer("/./attr").is_some_and(|name| name == "folded");
            let compares_folded = fields.values().any(is_folded);
            for (name, operand) in fields {
                match operand {
                    Value::Array(pattern) if compares_folded && name == "pattern" => fold_pattern(pattern),
                    _ if compares_folded => fold_literals(operand),
                    _ => {}
                }
                visit(operand);
            }
        }
        _ => {}
    }
}

/// `operand` may be a string or a set of strings.
fn fold_literals(operand: &mut Value) {
    if let Some(Value::String(text)) = operand.get_mut("Value") {
        *text = folded_if_lower_case(text);
    } else if let Some(Value::Array(items)) = operand.get_mut("Set") {
        items.iter_mut().for_each(fold_literals);
    }
}

fn fold_pattern(pattern: &mut Vec<Value>) {
    let texts = pattern.split(|part| part == "Wildcard").map(|run| {
        run.iter()
            .filter_map(|part| part.get("Literal")?.as_str())
            .collect::<String>()
    });
    let to_literals = |text: String| {
        folded_if_lower_case(&text)
            .chars()
            .map(|c| json!({ "Literal": c }))
            .collect::<Vec<_>>()
    };
    *pattern = texts.map(to_literals).collect::<Vec<_>>().join(&json!("Wildcard"));
}

/// A literal with capitals never matches, and a lint says so. It is left alone, because folding it would make a
/// `permit` allow more than it does as written.
fn folded_if_lower_case(text: &str) -> String {
    if text.to_lowercase().nfc().eq(text.chars()) {
        fold(text)
    } else {
        text.into()
    }
}
