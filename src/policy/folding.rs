//! One spelling for the names that some disks take to be the same.

use caseless::Caseless;
use serde_json::{Value, json};
use unicode_normalization::UnicodeNormalization;

/// Unicode's canonical case folding, in NFC.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.nfd().default_case_fold().nfc().collect()
    }
}

/// `rule`, if it compares `resource.folded` with lower-case text that folding changes, with that text folded.
/// A rule on "straße" would otherwise match nothing, since the name folds to "strasse".
pub(super) fn with_folded_texts(rule: &cedar_policy::Policy, written: &str) -> Option<cedar_policy::Policy> {
    if written.is_ascii() && !written.contains(r"\u") {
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
                    _ if compares_folded => fold_texts(operand),
                    _ => {}
                }
                visit(operand);
            }
        }
        _ => {}
    }
}

/// `operand` may be a text or a set of them.
fn fold_texts(operand: &mut Value) {
    if let Some(Value::String(text)) = operand.get_mut("Value") {
        *text = folded_if_lower_case(text);
    } else if let Some(Value::Array(items)) = operand.get_mut("Set") {
        items.iter_mut().for_each(fold_texts);
    }
}

fn fold_pattern(pattern: &mut Vec<Value>) {
    let runs = pattern.split(|part| part == "Wildcard");
    let texts = runs.map(|run| {
        run.iter()
            .filter_map(|part| part.get("Literal")?.as_str())
            .collect::<String>()
    });
    let spell = |text: String| {
        folded_if_lower_case(&text)
            .chars()
            .map(|c| json!({ "Literal": c }))
            .collect::<Vec<_>>()
    };
    *pattern = texts.map(spell).collect::<Vec<_>>().join(&json!("Wildcard"));
}

/// Capitals never match, which a lint points out. Folding them would make a dead `permit` live.
fn folded_if_lower_case(text: &str) -> String {
    if text.to_lowercase().nfc().eq(text.chars()) {
        fold(text)
    } else {
        text.into()
    }
}
