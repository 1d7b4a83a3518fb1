//! Finds rules that deny commands by their words. An agent evades such a denylist by rewording the command.

#![expect(
    clippy::indexing_slicing,
    reason = "indexing a JSON value by name gives null, not a panic"
)]

use serde_json::Value;

/// Whether a rule, in its JSON form, denies commands for words that they have. An allowlist denies for words they lack.
pub(super) fn is_denylist(json: &Value) -> bool {
    let mut conditions = json["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        denies_by_word(
            &condition["body"],
            (json["effect"] == "forbid") == (condition["kind"] == "when"),
        )
    })
}

/// `denies_if_true` says whether a true `node` counts towards denying the command.
fn denies_by_word(node: &Value, denies_if_true: bool) -> bool {
    match node {
        Value::Array(items) => items.iter().any(|item| denies_by_word(item, denies_if_true)),
        Value::Object(fields) => fields.iter().any(|(operator, operands)| match operator.as_str() {
            "!" | "!=" => denies_by_word(operands, !denies_if_true),
            "." if operands["left"]["Var"] == "resource" => {
                denies_if_true
                    && ["program", "first_arg", "line"]
                        .iter()
                        .any(|word| operands["attr"] == *word)
            }
            _ => denies_by_word(operands, denies_if_true),
        }),
        _ => false,
    }
}
