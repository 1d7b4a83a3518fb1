//! Keeps YAML from reading a secret's mask as a list, or a template's `{{date}}` as a mapping.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::value::{Fields, Frontmatter};
use crate::secrets::mask_shaped;

/// What YAML reads as structure inside plain text, and the noncharacter that stands in for it. Unicode sets those aside
/// for a program's own use.
const STAND_INS: [(char, char); 7] = [
    ('[', '\u{fdd0}'),
    (']', '\u{fdd1}'),
    ('{', '\u{fdd2}'),
    ('}', '\u{fdd3}'),
    (':', '\u{fdd4}'),
    (',', '\u{fdd5}'),
    ('#', '\u{fdd6}'),
];

/// The placeholders of Obsidian, Hugo, Liquid and Templater. A quote after the opening ends a string, as in `["{{", "}}"]`.
static PLACEHOLDER: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\{\{[^"'\n].*?\}\}|\{%[^"'\n].*?%\}|<%[^"'\n].*?%>"#).ok());

fn placeholders(block: &str) -> Vec<Range<usize>> {
    // Most notes have none, and need not wait for the regex to compile.
    if !block.contains("{{") && !block.contains('%') {
        return Vec::new();
    }
    let found = PLACEHOLDER.iter().flat_map(|placeholder| placeholder.find_iter(block));
    found.map(|found| found.range()).collect()
}

/// Runs `parse` on `block` such that each mask and placeholder is plain text wherever it stands.
pub(super) fn as_text(block: &str, parse: impl FnOnce(&str) -> Frontmatter) -> Frontmatter {
    let mut literals = [mask_shaped(block), placeholders(block)].concat();
    if literals.is_empty() {
        return parse(block);
    }
    literals.sort_by_key(|literal| literal.start);
    let hide = |c| STAND_INS.iter().find(|pair| pair.0 == c).map_or(c, |pair| pair.1);
    let mut text = String::with_capacity(block.len());
    let mut copied = 0;
    for literal in literals {
        // A mask may lie inside a placeholder.
        let start = literal.start.max(copied);
        text.push_str(&block[copied..start]);
        copied = literal.end.max(copied);
        text.extend(block[start..copied].chars().map(hide));
    }
    text.push_str(&block[copied..]);
    Ok(parse(&text)?.map(restored_fields))
}

fn restored_fields(fields: Fields) -> Fields {
    let restore = |(name, value): (String, Value)| (restored(&name), restored_value(value));
    fields.into_iter().map(restore).collect()
}

fn restored_value(value: Value) -> Value {
    match value {
        Value::String(text) => restored(&text).into(),
        Value::Array(items) => items.into_iter().map(restored_value).collect(),
        Value::Object(fields) => restored_fields(fields).into(),
        other => other,
    }
}

fn restored(text: &str) -> String {
    let show = |c| STAND_INS.iter().find(|pair| pair.1 == c).map_or(c, |pair| pair.0);
    text.chars().map(show).collect()
}
