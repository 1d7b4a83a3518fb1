//! Writes JSON as serde_json does, but quicker and in pieces. A reply is mostly one long string,
//! escaped twice, and serde_json's byte loop would be most of the time of a read.

mod escape;

use std::io::{self, Write};

use serde_json::Value;

use escape::Escapes;
pub(crate) use escape::push_escaped;

/// Long JSON leaves in pieces of about this size, so that a client can take one while the next is made.
const PIECE: usize = 64 << 10;

/// Appends to `buffer`, and offers that to `spill` to empty whenever it has grown long.
pub(crate) struct Writer<'a, F> {
    pub buffer: &'a mut Vec<u8>,
    pub spill: F,
}

impl<F: FnMut(&mut Vec<u8>) -> io::Result<()>> Writer<'_, F> {
    pub(crate) fn raw(&mut self, json: &str) {
        self.buffer.extend_from_slice(json.as_bytes());
    }

    pub(crate) fn value(&mut self, value: &Value) -> io::Result<()> {
        match value {
            Value::String(text) => return self.string(text),
            Value::Array(items) => {
                self.raw("[");
                for (number, item) in items.iter().enumerate() {
                    self.buffer.extend((number > 0).then_some(b','));
                    self.value(item)?;
                }
                self.raw("]");
            }
            Value::Object(fields) => {
                self.raw("{");
                for (number, (name, field)) in fields.iter().enumerate() {
                    self.buffer.extend((number > 0).then_some(b','));
                    self.string(name)?;
                    self.raw(":");
                    self.value(field)?;
                }
                self.raw("}");
            }
            plain => write!(self.buffer, "{plain}")?,
        }
        Ok(())
    }

    /// Writes the JSON of `value` as a string, then `between`, then `value` itself.
    pub(crate) fn twice(&mut self, value: &Value, between: &str) -> io::Result<()> {
        let mut text = Vec::with_capacity(8 << 10);
        let mut is_whole = true;
        self.raw("\"");
        let spill = |text: &mut Vec<u8>| {
            is_whole = false;
            self.escaped(text).map(|()| text.clear())
        };
        Writer {
            buffer: &mut text,
            spill,
        }
        .value(value)?;
        self.escaped(&text)?;
        self.raw("\"");
        self.raw(between);
        if is_whole {
            self.buffer.write_all(&text)
        } else {
            self.value(value)
        }
    }

    pub(crate) fn string(&mut self, text: &str) -> io::Result<()> {
        self.raw("\"");
        self.escaped(text.as_bytes()).map(|()| self.raw("\""))
    }

    fn escaped(&mut self, text: &[u8]) -> io::Result<()> {
        text.chunks(PIECE).try_for_each(|piece| {
            push_escaped(piece, self.buffer);
            if self.buffer.len() >= PIECE {
                (self.spill)(self.buffer)
            } else {
                Ok(())
            }
        })
    }
}

/// Editors and PowerShell put one before JSON, and serde_json refuses it.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

pub(crate) fn to_text(value: &Value) -> String {
    let mut text = Vec::new();
    let _ = Writer {
        buffer: &mut text,
        spill: |_: &mut _| Ok(()),
    }
    .value(value);
    String::from_utf8(text).unwrap_or_default()
}

/// The length of `text` inside a JSON string.
pub(crate) fn escaped_length(text: &str) -> usize {
    let Escapes {
        quoted,
        lettered,
        numbered,
    } = Escapes::of(text);
    text.len() + quoted + lettered + 5 * numbered
}

/// The length of the JSON of `value`, plus its length inside a JSON string.
pub(crate) fn length_twice(value: &Value) -> usize {
    let string = |text: &str| {
        let Escapes {
            quoted,
            lettered,
            numbered,
        } = Escapes::of(text);
        // Its own two quotes are escaped once.
        2 * text.len() + 6 + 4 * quoted + 3 * lettered + 11 * numbered
    };
    let brackets_and_commas = |count: usize| 2 * (1 + count.max(1));
    match value {
        Value::String(text) => string(text),
        Value::Array(items) => brackets_and_commas(items.len()) + items.iter().map(length_twice).sum::<usize>(),
        Value::Object(fields) => {
            let pairs = fields
                .iter()
                .map(|(name, field)| string(name) + 2 + length_twice(field));
            brackets_and_commas(fields.len()) + pairs.sum::<usize>()
        }
        plain => 2 * plain.to_string().len(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    /// Any text, text that needs only short escapes, and the longest spellings of either kind.
    const TEXTS: &str = r#"[\x00-\x7fé日😀]{0,600}|["\\\x08\t\n\f\r aé]{0,600}|["\n]{520}|[\x00-\x07]{520}"#;

    fn assert_written_twice(value: &Value) {
        let mut buffer = Vec::new();
        let mut sent = Vec::new();
        let spill = |buffer: &mut Vec<u8>| sent.write_all(buffer).map(|()| buffer.clear());
        Writer {
            buffer: &mut buffer,
            spill,
        }
        .twice(value, "|")
        .unwrap();
        assert!(buffer.len() < 3 * PIECE);
        let expected = format!("{}|{value}", json!(value.to_string()));
        assert!([sent, buffer].concat() == expected.as_bytes());
        assert_eq!(length_twice(value) + 3, expected.len());
    }

    #[test]
    fn long_json_leaves_in_pieces() {
        assert_written_twice(&json!({ "a": "日\"\n".repeat(PIECE), "b": 1 }));
        assert_written_twice(&json!(vec![json!({ "path": "a\\b" }); PIECE / 4]));
        (PIECE - 3..=PIECE).for_each(|length| assert_written_twice(&json!("a".repeat(length))));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_agrees_with_serde_json(text in TEXTS, number: f64) {
            let value = json!({ &text: [&text, number, null, true, [], {}], "b": -1 });
            prop_assert_eq!(to_text(&value), value.to_string());
            prop_assert_eq!(escaped_length(&text) + 2, json!(text).to_string().len());
            assert_written_twice(&value);
        }
    }
}
