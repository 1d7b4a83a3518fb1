//! The input is text, and perhaps JSON. The gateway's own writer must write it exactly as serde_json does.

use serde_json::Value;

use crate::base::json::{Length, collect, escaped_length, to_text, write_value_as_string};

/// Checks one input.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let quoted = serde_json::to_string(&text).unwrap();
    assert_eq!(to_text(&text.as_ref().into()), quoted);
    assert_eq!(escaped_length(&text) + 2, quoted.len());

    if let Ok(value) = serde_json::from_slice::<Value>(input) {
        assert_eq!(to_text(&value), value.to_string());
        assert_eq!(
            collect(0, |out| write_value_as_string(out, &value)),
            Value::from(value.to_string()).to_string()
        );
        assert_eq!(
            Length::of(&value).twice(),
            value.to_string().len() + escaped_length(&value.to_string())
        );
    }
}

#[test]
fn the_seeds_pass() {
    super::seeds("json").iter().for_each(|seed| check(seed));
}
