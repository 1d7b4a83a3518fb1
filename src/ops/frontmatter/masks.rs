//! Keeps YAML from reading the brackets of a secret's mask as a list.

use serde_json::Value;

use super::value::{Fields, Frontmatter};
use crate::secrets::mask_shaped;

/// Noncharacters, which Unicode sets aside for a program's own use.
const STAND_INS: [&str; 2] = ["\u{fdd0}", "\u{fdd1}"];

/// Runs `parse` on `block` such that each mask is plain text wherever it stands.
pub(super) fn as_text(block: &str, parse: impl FnOnce(&str) -> Frontmatter) -> Frontmatter {
    let masks = mask_shaped(block);
    if masks.is_empty() {
        return parse(block);
    }
    let [open, close] = STAND_INS;
    let mut text = String::with_capacity(block.len());
    let mut copied = 0;
    for mask in masks {
        text.extend([
            &block[copied..mask.start],
            open,
            &block[mask.start + 1..mask.end - 1],
            close,
        ]);
        copied = mask.end;
    }
    text.push_str(&block[copied..]);
    Ok(parse(&text)?.map(fields_with_brackets))
}

fn fields_with_brackets(fields: Fields) -> Fields {
    let restore = |(name, value): (String, Value)| (with_brackets(&name), value_with_brackets(value));
    fields.into_iter().map(restore).collect()
}

fn value_with_brackets(value: Value) -> Value {
    match value {
        Value::String(text) => with_brackets(&text).into(),
        Value::Array(items) => items.into_iter().map(value_with_brackets).collect(),
        Value::Object(fields) => fields_with_brackets(fields).into(),
        other => other,
    }
}

fn with_brackets(text: &str) -> String {
    let [open, close] = STAND_INS;
    text.replace(open, "[").replace(close, "]")
}
