//! The input is text, and perhaps JSON. The gateway's own writer must spell it as serde_json does.

use serde_json::Value;

use crate::json::{escaped_length, length_twice, push_escaped, to_text};

/// Checks one input.
pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let quoted = serde_json::to_string(&text).unwrap();
    assert_eq!(to_text(&text.as_ref().into()), quoted);
    assert_eq!(escaped_length(&text) + 2, quoted.len());

    let (start, end) = text.as_bytes().split_at(text.len() / 3);
    let mut pieced = b"\"".to_vec();
    push_escaped(start, &mut pieced);
    push_escaped(end, &mut pieced);
    pieced.push(b'"');
    assert_eq!(pieced, quoted.as_bytes());

    if let Ok(value) = serde_json::from_slice::<Value>(input) {
        assert_eq!(to_text(&value), value.to_string());
        assert_eq!(
            length_twice(&value),
            value.to_string().len() + escaped_length(&value.to_string())
        );
    }
}

#[test]
fn the_seeds_pass() {
    super::seeds("json").iter().for_each(|seed| check(seed));
}
