//! Builds the JSON objects that the `fs` tools return.

use serde_json::Value;

/// Unlike `json!`, this moves its values, which may be megabytes.
pub(super) fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::from_iter(fields)
}

/// The result of a tool that has nothing to report but success.
pub(super) fn empty((): ()) -> Value {
    object([])
}
