//! Finds where a rule compares an attribute with a string or a pattern.

#![expect(
    clippy::indexing_slicing,
    reason = "indexing a JSON value by name gives null, not a panic"
)]

use serde_json::Value;

use crate::policy::parsed::json_nodes;

/// Stands for a pattern's `*` in [`Comparison::text`]. No path or command line holds a NUL.
pub(super) const WILDCARD: char = '\0';

pub(super) struct Comparison {
    /// An attribute of the resource or of the context. The two have no attribute name in common.
    pub attribute: String,
    pub text: String,
    pub is_pattern: bool,
}

impl Comparison {
    /// Returns `text` as the Cedar literal that this comparison would need.
    pub(super) fn quote(&self, text: &str) -> String {
        quote(text, self.is_pattern)
    }

    pub(super) fn is_of_full_path(&self) -> bool {
        ["path", "absolute", "folded"].contains(&self.attribute.as_str())
    }
}

/// Returns `text` as a Cedar string, or as the pattern of a `like`.
pub(super) fn quote(text: &str, is_pattern: bool) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('*', if is_pattern { r"\*" } else { "*" });
    format!("\"{}\"", escaped.replace(WILDCARD, "*"))
}

/// All the comparisons in a rule, which is in Cedar's JSON form.
pub(super) fn in_rule(rule: &Value) -> Vec<Comparison> {
    let mut found = Vec::new();
    for node in json_nodes(rule) {
        found.extend(entry_literal(node));
        found.extend(like(&node["like"]["left"], &node["like"]["pattern"]));
        for operands in [&node["=="], &node["!="], &node["contains"]] {
            found.extend(equal(&operands["left"], &operands["right"]));
            found.extend(equal(&operands["right"], &operands["left"]));
        }
    }
    found
}

/// `Entry::"/a"` counts as a comparison of `absolute`, which is the id of an entry.
fn entry_literal(node: &Value) -> Option<Comparison> {
    let id = node["id"].as_str().filter(|_| node["type"] == "Entry")?;
    Some(Comparison {
        attribute: "absolute".into(),
        text: id.into(),
        is_pattern: false,
    })
}

/// The `X` of `resource.X` or `context.X`.
fn attribute(node: &Value) -> Option<String> {
    node["."]["attr"]
        .as_str()
        .filter(|_| node["."]["left"]["Var"].is_string())
        .map(Into::into)
}

fn like(subject: &Value, pattern: &Value) -> Option<Comparison> {
    let part = |part: &Value| {
        part["Literal"]
            .as_str()
            .map_or_else(|| WILDCARD.to_string(), Into::into)
    };
    Some(Comparison {
        attribute: attribute(subject)?,
        text: pattern.as_array()?.iter().map(part).collect(),
        is_pattern: true,
    })
}

/// `other` may be a string or a set of strings.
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
