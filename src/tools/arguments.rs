//! Typed access to arguments that have passed their schema, with its defaults filled in.

use base64::prelude::*;
use serde_json::{Map, Value};

pub(crate) struct Arguments<'a> {
    given: &'a Value,
    /// The schema's `properties`.
    declared: &'a Map<String, Value>,
}

impl<'a> Arguments<'a> {
    pub(crate) fn new(given: &'a Value, declared: &'a Map<String, Value>) -> Self {
        Self { given, declared }
    }

    fn value(&self, name: &str) -> &'a Value {
        debug_assert!(self.declared.contains_key(name), "the schema has no argument {name}");
        let default = || self.declared.get(name)?.get("default");
        self.given.get(name).or_else(default).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, name: &str) -> &'a str {
        self.optional_text(name).unwrap_or_default()
    }

    pub(super) fn optional_text(&self, name: &str) -> Option<&'a str> {
        self.value(name).as_str()
    }

    pub(super) fn items(&self, name: &str) -> &'a [Value] {
        self.value(name).as_array().map_or(&[], Vec::as_slice)
    }

    pub(super) fn optional_count(&self, name: &str) -> Option<u64> {
        self.value(name).is_number().then(|| self.count(name))
    }

    pub(super) fn texts(&self, name: &str) -> Vec<String> {
        self.items(name)
            .iter()
            .filter_map(Value::as_str)
            .map(Into::into)
            .collect()
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.value(name) == true
    }

    pub(super) fn number(&self, name: &str) -> f64 {
        self.value(name).as_f64().unwrap_or_default()
    }

    /// JSON Schema counts `3.0` and `1e30` as integers. The cast saturates.
    pub(super) fn count(&self, name: &str) -> u64 {
        let value = self.value(name);
        value
            .as_u64()
            .unwrap_or_else(|| value.as_f64().unwrap_or_default() as u64)
    }
}

/// `base64` and mail programs wrap their lines, and some encoders leave the padding off.
pub(crate) fn from_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD
        .decode(text.split_ascii_whitespace().collect::<String>().trim_end_matches('='))
        .ok()
}
