//! Writes JSON exactly as serde_json does, but escapes strings with vector instructions, and measures JSON without
//! writing it. A reply is mostly one long string, escaped twice, and serde_json would double the time of a large read.

mod escape;

use std::io::{self, BufWriter, Write};

use serde_json::Value;

use escape::{EscapeCounts, Escaping};

pub(crate) fn write_value(out: &mut impl Write, value: &Value) -> io::Result<()> {
    match value {
        Value::String(text) => write_string(out, text),
        Value::Array(items) => {
            out.write_all(b"[")?;
            for (number, item) in items.iter().enumerate() {
                out.write_all(separator(number))?;
                write_value(out, item)?;
            }
            out.write_all(b"]")
        }
        Value::Object(fields) => {
            out.write_all(b"{")?;
            for (number, (name, field)) in fields.iter().enumerate() {
                out.write_all(separator(number))?;
                write_string(out, name)?;
                out.write_all(b":")?;
                write_value(out, field)?;
            }
            out.write_all(b"}")
        }
        plain => write!(out, "{plain}"),
    }
}

fn separator(number: usize) -> &'static [u8] {
    if number == 0 { b"" } else { b"," }
}

pub(crate) fn write_string(out: &mut impl Write, text: &str) -> io::Result<()> {
    out.write_all(b"\"")?;
    Escaping(&mut *out).write_all(text.as_bytes())?;
    out.write_all(b"\"")
}

/// Writes a JSON string that holds the JSON of `value`.
pub(crate) fn write_value_as_string(out: &mut impl Write, value: &Value) -> io::Result<()> {
    out.write_all(b"\"")?;
    // Escaping is quick only on long pieces.
    let mut inside = BufWriter::new(Escaping(out));
    write_value(&mut inside, value)?;
    inside.into_inner()?.0.write_all(b"\"")
}

/// The JSON that `write` writes, which is expected to take about `capacity` bytes.
pub(crate) fn collect(capacity: usize, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
    let mut json = Vec::with_capacity(capacity);
    // Writing to a vector cannot fail, and JSON is UTF-8.
    let _ = write(&mut json);
    String::from_utf8(json).unwrap_or_default()
}

pub(crate) fn to_text(value: &Value) -> String {
    collect(0, |out| write_value(out, value))
}

/// Editors and PowerShell put a byte order mark before JSON, and serde_json refuses it.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// The length of `text` inside a JSON string.
pub(crate) fn escaped_length(text: &str) -> usize {
    let escapes = EscapeCounts::of(text);
    text.len() + escapes.quoted + escapes.lettered + 5 * escapes.numbered
}

/// The length of a value's JSON.
#[derive(Clone, Copy)]
pub(crate) struct Length {
    pub plain: usize,
    /// Escaped once more, as the inside of a JSON string.
    pub in_string: usize,
}

impl Length {
    pub(crate) fn of(value: &Value) -> Self {
        let brackets_and_commas = |count: usize| Self::without_escapes(1 + count.max(1));
        match value {
            Value::String(text) => Self::of_string(text),
            Value::Array(items) => items
                .iter()
                .map(Self::of)
                .fold(brackets_and_commas(items.len()), Self::plus),
            Value::Object(fields) => fields
                .iter()
                .flat_map(|(name, field)| [Self::of_string(name), Self::without_escapes(1), Self::of(field)])
                .fold(brackets_and_commas(fields.len()), Self::plus),
            plain => Self::without_escapes(plain.to_string().len()),
        }
    }

    fn of_string(text: &str) -> Self {
        let escapes = EscapeCounts::of(text);
        Self {
            plain: text.len() + 2 + escapes.quoted + escapes.lettered + 5 * escapes.numbered,
            in_string: text.len() + 4 + 3 * escapes.quoted + 2 * escapes.lettered + 6 * escapes.numbered,
        }
    }

    fn without_escapes(length: usize) -> Self {
        Self {
            plain: length,
            in_string: length,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            plain: self.plain + other.plain,
            in_string: self.in_string + other.in_string,
        }
    }

    pub(crate) fn twice(self) -> usize {
        self.plain + self.in_string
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

    fn assert_written_as_string(value: &Value) {
        let expected = json!(value.to_string()).to_string();
        assert!(collect(0, |out| write_value_as_string(out, value)) == expected);
        assert_eq!(Length::of(value).plain, value.to_string().len());
        assert_eq!(Length::of(value).in_string + 2, expected.len());
    }

    #[test]
    fn json_that_outgrows_the_buffer_is_escaped_whole() {
        assert_written_as_string(&json!({ "a": "日\"\n".repeat(20_000), "b": 1 }));
        assert_written_as_string(&json!(vec![json!({ "path": "a\\b" }); 5_000]));
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_agrees_with_serde_json(text in TEXTS, number: f64) {
            let value = json!({ &text: [&text, number, null, true, [], {}], "b": -1 });
            prop_assert_eq!(to_text(&value), value.to_string());
            prop_assert_eq!(escaped_length(&text) + 2, json!(text).to_string().len());
            assert_written_as_string(&value);
        }
    }
}
