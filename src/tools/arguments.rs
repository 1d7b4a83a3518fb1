//! Turns arguments that have passed their schema into a tool's struct.
//!
//! Defaults stand only in the schema, and are filled in here. Strings are borrowed, since one may be megabytes.

use std::borrow::Cow;

use serde::de::value::MapDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::settings::Executors;

use crate::base::failure::{Code, Failure, Outcome};
use crate::workspace::Access;

/// Each argument that was given or has a default.
pub(crate) struct Arguments<'a>(Vec<(&'a str, Cow<'a, Value>)>);

/// JSON Schema counts `3.0` and `1e30` as integers, and serde does not. The casts saturate.
fn as_integer(value: &Value) -> Value {
    match value.as_f64().filter(|_| value.is_f64()) {
        Some(number @ 0.0..) => (number as u64).into(),
        Some(number) => (number as i64).into(),
        None => value.clone(),
    }
}

impl<'a> Arguments<'a> {
    /// `properties` is that part of the tool's input schema.
    pub(crate) fn new(given: &'a Value, properties: &'a Map<String, Value>) -> Self {
        let fill = |(name, schema): (&'a String, &'a Value)| {
            let value = given.get(name).or_else(|| schema.get("default"))?;
            let items = value
                .as_array()
                .filter(|_| schema.pointer("/items/type").is_some_and(|kind| kind == "integer"));
            let value = match items {
                Some(items) => Cow::Owned(items.iter().map(as_integer).collect()),
                None if schema["type"] == "integer" => Cow::Owned(as_integer(value)),
                None => Cow::Borrowed(value),
            };
            Some((name.as_str(), value))
        };
        Self(properties.iter().filter_map(fill).collect())
    }

    fn parse<T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        let fields = self.0.iter().map(|(name, value)| (*name, &**value));
        T::deserialize(MapDeserializer::new(fields))
    }

    pub(super) fn pass_to<T: Deserialize<'a>>(
        &'a self,
        tool: impl FnOnce(&Access, T, &Executors) -> Outcome<Value>,
        access: &Access,
        executors: &Executors,
    ) -> Outcome<Value> {
        // serde's own message is dropped, because it may quote a file's contents.
        tool(access, self.parse().map_err(|_| Self::broken_schema())?, executors)
    }

    /// `_tool` serves only to name the struct.
    #[cfg(test)]
    pub(super) fn round_trip<T: Deserialize<'a> + Serialize>(
        &'a self,
        _tool: impl FnOnce(&Access, T, &Executors) -> Outcome<Value>,
    ) -> Option<Value> {
        self.parse::<T>().and_then(serde_json::to_value).ok()
    }

    pub(crate) fn broken_schema() -> Failure {
        Code::Internal.because("bad_schema", "This tool's schema is broken. Please report it.")
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct NoArguments {}

#[derive(Deserialize, Serialize)]
pub(super) struct PathOnly<'a> {
    pub path: &'a str,
}

#[derive(Deserialize, Serialize)]
pub(super) struct FilePathOnly<'a> {
    pub file_path: &'a str,
}

pub(super) fn not_base64(argument: &str) -> Failure {
    let message = format!("Argument '{argument}' is not base64. Use the standard alphabet, with no data: prefix.");
    Code::Validation.because("bad_base64", message)
}
