//! Finds where a rule compares an attribute with a text.

#![expect(
    clippy::indexing_slicing,
    reason = "indexing a JSON value by name gives null, not a panic"
)]

use serde_json::Value;

/// Stands for a pattern's `*`. No path or command line holds it.
pub(super) const ANY: char = '\0';

pub(super) struct Comparison {
    /// Of the resource or the context, whose attributes have no name in common.
    pub attribute: String,
    pub text: String,
    pub is_pattern: bool,
}

impl Comparison {
    /// `text` as it would be written in this comparison.
    pub(super) fn quote(&self, text: &str) -> String {
        let escaped = text.replace('\\', r"\\").replace('"', "\\\"");
        let escaped = if self.is_pattern {
            escaped.replace('*', r"\*")
        } else {
            escaped
        };
        format!("\"{}\"", escaped.replace(ANY, "*"))
    }

    pub(super) fn is_of_whole_path(&self) -> bool {
        ["path", "absolute", "folded"].contains(&self.attribute.as_str())
    }
}

/// `rule` is in Cedar's JSON form.
pub(super) fn of(rule: &Value) -> Vec<Comparison> {
    let mut found = Vec::new();
    visit(rule, &mut found);
    found
}

fn visit(node: &Value, found: &mut Vec<Comparison>) {
    match node {
        Value::Array(items) => items.iter().for_each(|item| visit(item, found)),
        Value::Object(fields) => {
            if let Some(id) = node["id"].as_str().filter(|_| node["type"] == "Entry") {
                found.push(Comparison {
                    attribute: "absolute".into(),
                    text: id.into(),
                    is_pattern: false,
                });
            }
            for (operator, operands) in fields {
                let left = &operands["left"];
                let right = &operands["right"];
                match operator.as_str() {
                    "like" => found.extend(like(left, &operands["pattern"])),
                    "==" | "!=" | "contains" => found.extend(equal(left, right).chain(equal(right, left))),
                    _ => {}
                }
                visit(operands, found);
            }
        }
        _ => {}
    }
}

fn attribute(node: &Value) -> Option<String> {
    node["."]["attr"]
        .as_str()
        .filter(|_| node["."]["left"]["Var"].is_string())
        .map(Into::into)
}

fn like(subject: &Value, pattern: &Value) -> Option<Comparison> {
    let part = |part: &Value| part["Literal"].as_str().map_or_else(|| ANY.to_string(), Into::into);
    let text = pattern.as_array()?.iter().map(part).collect();
    Some(Comparison {
        attribute: attribute(subject)?,
        text,
        is_pattern: true,
    })
}

/// `other` may be a text or a set of them.
fn equal<'a>(subject: &'a Value, other: &'a Value) -> impl Iterator<Item = Comparison> + 'a {
    let literals = other["Set"]
        .as_array()
        .map_or(std::slice::from_ref(other), Vec::as_slice);
    literals.iter().filter_map(|literal| {
        Some(Comparison {
            attribute: attribute(subject)?,
            text: literal["Value"].as_str()?.into(),
            is_pattern: false,
        })
    })
}
