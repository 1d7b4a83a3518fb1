//! Finds the rules about commands that do not do what their authors think.

#![expect(
    clippy::indexing_slicing,
    reason = "indexing a JSON value by name gives null, not a panic"
)]

use serde_json::Value;

/// Whether a rule, in its JSON form, refuses commands for the words that they have, rather than for those they lack.
pub(super) fn bans_by_words(json: &Value) -> bool {
    let mut conditions = json["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| {
        bans(
            &condition["body"],
            (json["effect"] == "forbid") == (condition["kind"] == "when"),
        )
    })
}

/// `refuses` is whether `node` being true counts against the command.
fn bans(node: &Value, refuses: bool) -> bool {
    match node {
        Value::Array(items) => items.iter().any(|item| bans(item, refuses)),
        Value::Object(fields) => fields.iter().any(|(operator, operands)| match operator.as_str() {
            "!" | "!=" => bans(operands, !refuses),
            "." if operands["left"]["Var"] == "resource" => {
                refuses
                    && ["program", "first_arg", "line"]
                        .iter()
                        .any(|word| operands["attr"] == *word)
            }
            _ => bans(operands, refuses),
        }),
        _ => false,
    }
}
