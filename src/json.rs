//! Writes JSON as serde_json does, but escapes strings by the block. A reply is mostly one long
//! string, escaped twice, and serde_json's byte loop would be most of the time of a read.

#![expect(clippy::indexing_slicing, reason = "offsets are below 64 in a window of 128, and bytes index a table of 256")]

use std::io::Write;

use serde_json::Value;

const STEP: usize = 64;

/// Each byte's escape, with its length in the last place.
static ESCAPES: [[u8; 8]; 256] = {
    let (mut table, mut byte, hex) = ([[0; 8]; 256], 0, b"0123456789abcdef");
    while byte < 256 {
        table[byte] = match byte as u8 {
            quoted @ (b'"' | b'\\') => [b'\\', quoted, 0, 0, 0, 0, 0, 2],
            8..=10 | 12 | 13 => [b'\\', b"btn fr"[byte - 8], 0, 0, 0, 0, 0, 2],
            _ => [b'\\', b'u', b'0', b'0', hex[byte >> 4], hex[byte & 15], 0, 6],
        };
        byte += 1;
    }
    table
};

pub(crate) fn to_text(value: &Value) -> String {
    let mut text = Vec::new();
    push(value, &mut text);
    String::from_utf8(text).unwrap_or_default()
}

pub(crate) fn push(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::String(text) => push_string(text, out),
        Value::Array(items) => {
            out.push(b'[');
            for (number, item) in items.iter().enumerate() {
                out.extend((number > 0).then_some(b','));
                push(item, out);
            }
            out.push(b']');
        }
        Value::Object(fields) => {
            out.push(b'{');
            for (number, (name, field)) in fields.iter().enumerate() {
                out.extend((number > 0).then_some(b','));
                push_string(name, out);
                out.push(b':');
                push(field, out);
            }
            out.push(b'}');
        }
        plain => drop(write!(out, "{plain}")),
    }
}

pub(crate) fn push_string(text: &str, out: &mut Vec<u8>) {
    out.reserve(text.len() + text.len() / 4 + 2 * STEP);
    out.push(b'"');
    push_escaped(text.as_bytes(), out);
    out.push(b'"');
}

/// `text` may be cut anywhere, as only ASCII is escaped.
pub(crate) fn push_escaped(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(window) = text.first_chunk() {
        push_step(window, STEP, out);
        text = &text[STEP..];
    }
    for rest in text.chunks(STEP) {
        let mut window = [b' '; 2 * STEP];
        window[..rest.len()].copy_from_slice(rest);
        push_step(&window, rest.len(), out);
    }
}

/// Copies of a fixed size need no call, so each copies too much and takes the excess back.
#[inline(always)]
fn push_step(window: &[u8; 2 * STEP], length: usize, out: &mut Vec<u8>) {
    let mut copy = |bytes: &[u8], wanted: usize| {
        let end = out.len() + wanted;
        out.extend_from_slice(bytes);
        out.truncate(end);
    };
    let words = window[..STEP].as_chunks::<8>().0.iter().enumerate();
    let (mut marks, mut from) = (words.fold(0, |marks, (at, word)| marks | to_escape(*word) << (8 * at)), 0);
    while marks != 0 {
        let at = marks.trailing_zeros() as usize;
        let escape = &ESCAPES[usize::from(window[at])];
        copy(&window[from..from + STEP], at - from);
        copy(escape, escape[7].into());
        (marks, from) = (marks & (marks - 1), at + 1);
    }
    copy(&window[from..from + STEP], length - from);
}

/// A bit for each of the bytes that needs escaping.
fn to_escape(bytes: [u8; 8]) -> u64 {
    let (word, each) = (u64::from_le_bytes(bytes), |byte: u8| u64::from_le_bytes([byte; 8]));
    // Without its top bit, no byte carries into the next. A sum sets that bit where the byte is plain.
    let low = word & each(0x7f);
    let differs = |byte| (low ^ each(byte)) + each(0x7f);
    let is_plain = word | (low + each(0x60)) & differs(b'"') & differs(b'\\');
    ((!is_plain & each(0x80)) >> 7).wrapping_mul(0x0102_0408_1020_4080) >> 56
}

/// The length of `text` inside a JSON string.
pub(crate) fn escaped_length(text: &str) -> usize {
    // No branch, and sums that fit a byte, so that the compiler makes vector code of it.
    let extra = |&byte: &u8| {
        let is_short = (byte.wrapping_sub(8) < 6) & (byte != 11);
        u8::from(byte < 0x20) * 5 - u8::from(is_short) * 4 + u8::from(byte == b'"') + u8::from(byte == b'\\')
    };
    let (blocks, rest) = text.as_bytes().as_chunks::<32>();
    let sum = |bytes: &[u8]| usize::from(bytes.iter().map(extra).sum::<u8>());
    text.len() + blocks.iter().map(|block| sum(block)).sum::<usize>() + sum(rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::json;

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_agrees_with_serde_json(text in "[\\x00-\\x7fé日😀]{0,200}|[\\x00-\\x07]{64}", number: f64) {
            let value = json!({ &text: [&text, number, null, true, [], {}], "b": -1 });
            prop_assert_eq!(to_text(&value), value.to_string());
            prop_assert_eq!(escaped_length(&text) + 2, json!(text).to_string().len());
        }
    }
}
