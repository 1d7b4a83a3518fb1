//! Holds a call's arguments to its tool's schema, and words each problem so that a model can mend it.

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::{Map, Value};

use crate::base::failure::{Code, Outcome};

const MAX_PROBLEMS: usize = 8;
/// How alike two names must be, from 0 to 1, for one to be suggested for the other.
const MIN_LIKENESS: f64 = 0.8;
const MIN_LIKENESS_OF_REQUIRED: f64 = 0.6;

type Schema = Map<String, Value>;

/// `value` with two habits of clients undone: `null` for an argument that is left out, and a boolean or number that is
/// sent as a string. `None` if it has neither.
pub(super) fn as_meant(value: &Value, schema: &Schema) -> Option<Value> {
    match value {
        Value::String(text) if !allows(schema, "string") && text.trim() == text => {
            let spelt = match text.as_str() {
                "true" | "false" => Value::Bool(text == "true"),
                _ => Value::Number(text.parse().ok()?),
            };
            let is_wanted = allows(schema, if spelt.is_boolean() { "boolean" } else { "number" })
                || allows(schema, "integer") && (spelt.is_i64() || spelt.is_u64());
            is_wanted.then_some(spelt)
        }
        Value::Array(items) => {
            let schema = schema.get("items")?.as_object()?;
            items.iter().find_map(|item| as_meant(item, schema))?;
            let meant = |item| as_meant(item, schema).unwrap_or_else(|| item.clone());
            Some(items.iter().map(meant).collect())
        }
        Value::Object(fields) => {
            let mut meant = None;
            for (name, value) in fields {
                let Some(own) = property(schema, name) else { continue };
                if value.is_null() && !allows(own, "null") && !is_required(schema, name) {
                    meant.get_or_insert_with(|| fields.clone()).shift_remove(name);
                } else if let Some(value) = as_meant(value, own) {
                    meant.get_or_insert_with(|| fields.clone()).insert(name.clone(), value);
                }
            }
            meant.map(Value::Object)
        }
        _ => None,
    }
}

fn allows(schema: &Schema, kind: &str) -> bool {
    match (schema.get("type"), schema.get("anyOf")) {
        (Some(Value::Array(kinds)), _) => kinds.iter().any(|allowed| allowed == kind),
        (Some(allowed), _) => allowed == kind,
        (None, Some(Value::Array(choices))) => choices.iter().filter_map(Value::as_object).any(|one| allows(one, kind)),
        (None, _) => true,
    }
}

fn property<'a>(schema: &'a Schema, name: &str) -> Option<&'a Schema> {
    schema.get("properties")?.get(name)?.as_object()
}

fn is_required(schema: &Schema, name: &str) -> bool {
    let required = schema.get("required").and_then(Value::as_array);
    required.is_some_and(|names| names.iter().any(|required| required == name))
}

/// `validator` is `schema`, compiled.
pub(super) fn validate(arguments: &Value, schema: &Schema, validator: &Validator) -> Outcome<()> {
    if validator.is_valid(arguments) {
        return Ok(());
    }
    let problems = validator.iter_errors(arguments).take(MAX_PROBLEMS);
    let problems = Vec::from_iter(problems.map(|error| explain(&error, schema)));
    Err(Code::Validation.because("invalid_arguments", problems.join(" ")))
}

fn explain(error: &ValidationError, root: &Schema) -> String {
    let pointer = error.instance_path().to_string();
    let path = pointer.trim_start_matches('/');
    let schema = pointer.split('/').skip(1).fold(root, |schema, step| {
        let items = || schema.get("items")?.as_object();
        property(schema, step).or_else(items).unwrap_or(schema)
    });
    let inside = if path.is_empty() { "" } else { "/" };
    match error.kind() {
        ValidationErrorKind::Required { property: name } => {
            let name = name.as_str().unwrap_or_default();
            let kind = property(schema, name).and_then(|own| own.get("type")?.as_str());
            format!(
                "Argument '{path}{inside}{name}' ({}) is required.",
                kind.unwrap_or("value")
            )
        }
        ValidationErrorKind::AdditionalProperties { unexpected } => {
            let properties = schema.get("properties").and_then(Value::as_object);
            let known = Vec::from_iter(properties.into_iter().flat_map(Map::keys).map(String::as_str));
            let unused = Vec::from_iter(
                known
                    .iter()
                    .copied()
                    .filter(|name| error.instance().get(name).is_none()),
            );
            let quote = |name: &String| {
                let name = format!("{name:.64}");
                let hint = near_miss(&name, &unused, schema).map(|meant| format!(" (did you mean '{meant}'?)"));
                format!("'{path}{inside}{name}'{}", hint.unwrap_or_default())
            };
            let unknown = Vec::from_iter(unexpected.iter().take(MAX_PROBLEMS).map(quote)).join(", ");
            let taker = if path.is_empty() { "this tool" } else { "it" };
            let known = if known.is_empty() {
                "none".into()
            } else {
                known.join(", ")
            };
            format!("Unknown argument {unknown}; {taker} takes {known}.")
        }
        _ => format!("Argument '{path}': {}.", error.masked_with("the value")),
    }
}

/// The one of the `unused` arguments that the caller most likely meant by `name`.
fn near_miss<'a>(name: &str, unused: &[&'a str], schema: &Schema) -> Option<&'a str> {
    let folded = |name: &str| name.to_lowercase().replace(['_', '-'], "");
    let name = folded(name);
    let likeness = |known: &'a str| {
        let other = folded(known);
        let is_part = name.len() > 2 && (other.contains(&name) || name.contains(&other) && other.len() > 2);
        let likeness = strsim::jaro_winkler(&name, &other).max(if is_part { MIN_LIKENESS } else { 0.0 });
        let least = if is_required(schema, known) {
            MIN_LIKENESS_OF_REQUIRED
        } else {
            MIN_LIKENESS
        };
        (likeness >= least).then_some((known, likeness))
    };
    let nearest = unused
        .iter()
        .copied()
        .filter_map(likeness)
        .max_by(|a, b| a.1.total_cmp(&b.1));
    nearest.map(|(known, _)| known)
}
