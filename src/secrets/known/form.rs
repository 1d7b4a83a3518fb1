//! The ways in which a value is written.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::secrets::detect::is_base64;

/// A shorter value counts only as a whole word, and not in base64.
const MIN_EMBEDDED_BYTES: usize = 6;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// What the usual encoders escape: those of RFC 3986, of Python's `quote`, of `encodeURIComponent` and of forms.
const URL_ESCAPES: [&AsciiSet; 4] = [
    UNRESERVED,
    &UNRESERVED.remove(b'/'),
    &UNRESERVED
        .remove(b'!')
        .remove(b'*')
        .remove(b'\'')
        .remove(b'(')
        .remove(b')'),
    &UNRESERVED.remove(b'*').add(b'~'),
];

/// One way in which a value is written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Form {
    pub bytes: Vec<u8>,
    /// In base64, the character before may hold some bits of the value.
    shares_start: bool,
    shares_end: bool,
    is_base64: bool,
}

impl Form {
    /// All that a match at `range` gives away, or `None` if it is a chance part of a word.
    pub(super) fn whole_range(&self, text: &[u8], range: Range<usize>) -> Option<Range<usize>> {
        let byte = |at: usize| text.get(at).copied().unwrap_or(b' ');
        let before = byte(range.start.wrapping_sub(1));
        let after = byte(range.end);
        if self.bytes.len() < MIN_EMBEDDED_BYTES && (before.is_ascii_alphanumeric() || after.is_ascii_alphanumeric()) {
            return None;
        }
        let start = range.start - usize::from(self.shares_start && is_base64(before));
        let end = range.end + usize::from(self.shares_end && is_base64(after));
        let padding = (end..end + 2).take_while(|at| self.is_base64 && byte(*at) == b'=');
        Some(start..end + padding.count())
    }
}

pub(super) fn forms_of(value: &[u8]) -> Vec<Form> {
    let mut spellings = vec![value.to_vec()];
    spellings.extend(
        url_spellings(value)
            .chain(json_spellings(value))
            .map(String::into_bytes),
    );
    let plain = |bytes| Form {
        bytes,
        shares_start: false,
        shares_end: false,
        is_base64: false,
    };
    let mut forms = Vec::from_iter(spellings.into_iter().map(plain));
    if value.len() >= MIN_EMBEDDED_BYTES {
        forms.extend((0..3).flat_map(|offset| base64_forms(value, offset)));
    }
    forms
}

/// The characters that depend on `value` alone, where `offset` other bytes come before it in a group of three.
fn base64_forms(value: &[u8], offset: usize) -> [Form; 2] {
    let shifted = [&vec![0; offset], value].concat();
    let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|engine| Form {
        bytes: engine.encode(&shifted).get(own.clone()).unwrap_or_default().into(),
        shares_start: offset > 0,
        shares_end: !shifted.len().is_multiple_of(3),
        is_base64: true,
    })
}

fn url_spellings(value: &[u8]) -> impl Iterator<Item = String> {
    URL_ESCAPES.into_iter().flat_map(move |escapes| {
        let upper = percent_encode(value, escapes).to_string();
        let lower_escape = |part: &str| {
            if part.starts_with('%') {
                part.to_lowercase()
            } else {
                part.into()
            }
        };
        let lower: String = percent_encode(value, escapes).map(lower_escape).collect();
        [upper.replace("%20", "+"), lower.replace("%20", "+"), upper, lower]
    })
}

/// As most encoders write it, and as those of PHP, Go and Python do.
fn json_spellings(value: &[u8]) -> impl Iterator<Item = String> {
    let quoted = str::from_utf8(value)
        .ok()
        .and_then(|text| serde_json::to_string(text).ok());
    quoted.into_iter().flat_map(|quoted| {
        let usual = quoted.get(1..quoted.len() - 1).unwrap_or_default();
        let escaping = |is_escaped: fn(char) -> bool| -> String {
            let spell = |c: char| match is_escaped(c) {
                true => c
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}"))
                    .collect(),
                false => String::from(c),
            };
            usual.chars().map(spell).collect()
        };
        [
            usual.into(),
            usual.replace('/', "\\/"),
            escaping(|c| matches!(c, '<' | '>' | '&')),
            escaping(|c| !c.is_ascii()),
        ]
    })
}
