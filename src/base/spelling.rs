//! The one spelling of a path as text, which agents, policies and the log all use. No two paths share a spelling.
//!
//! A byte that is not UTF-8 is written as U+FFFD and two hex digits in lower case. All other text stands for itself,
//! except a U+FFFD that would read as such an escape, which is written as its three bytes. `%` or `\` would have
//! changed the spelling of names that people really use. An escape is never ASCII, so it cannot be `/`, `.` or NUL.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const ESCAPE: &str = "\u{fffd}";

pub(crate) trait Spelled {
    fn spelled(&self) -> Cow<'_, str>;
}

impl Spelled for [u8] {
    fn spelled(&self) -> Cow<'_, str> {
        if let Ok(text) = str::from_utf8(self)
            && (text.is_ascii() || !text.contains(ESCAPE))
        {
            return text.into();
        }
        let escapes = |bytes: &[u8]| Vec::from_iter(bytes.iter().map(|byte| format!("{ESCAPE}{byte:02x}")));
        let mut text = String::new();
        for chunk in self.utf8_chunks() {
            let mut parts = chunk.valid().split(ESCAPE);
            text.extend(parts.next());
            for part in parts {
                match escaped_byte(part) {
                    Some(_) => text.extend(escapes(ESCAPE.as_bytes())),
                    None => text.push_str(ESCAPE),
                }
                text.push_str(part);
            }
            text.extend(escapes(chunk.invalid()));
        }
        text.into()
    }
}

impl Spelled for OsStr {
    fn spelled(&self) -> Cow<'_, str> {
        self.as_encoded_bytes().spelled()
    }
}

impl Spelled for Path {
    fn spelled(&self) -> Cow<'_, str> {
        self.as_os_str().spelled()
    }
}

/// The path that `spelled` stands for.
pub(crate) fn unspell<P: AsRef<Path> + ?Sized>(spelled: &P) -> Cow<'_, Path> {
    let path = spelled.as_ref();
    match path.to_str().filter(|text| !text.is_ascii() && text.contains(ESCAPE)) {
        Some(text) => Cow::Owned(from_bytes(bytes_of(text)).into()),
        None => path.into(),
    }
}

pub(super) fn bytes_of(spelled: &str) -> Vec<u8> {
    let mut parts = spelled.split(ESCAPE);
    let mut bytes = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        match escaped_byte(part) {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend(ESCAPE.bytes().chain(part.bytes())),
        }
    }
    bytes
}

/// The byte that `text` begins with, if it follows [`ESCAPE`], and the rest of it.
fn escaped_byte(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.split_at_checked(2)?;
    let is_escape = matches!(
        digits.as_bytes(),
        [b'8' | b'9' | b'a'..=b'f', b'0'..=b'9' | b'a'..=b'f']
    );
    Some((u8::from_str_radix(digits, 16).ok().filter(|_| is_escape)?, rest))
}

#[cfg(unix)]
fn from_bytes(bytes: Vec<u8>) -> OsString {
    std::os::unix::ffi::OsStringExt::from_vec(bytes)
}

/// The only names here that are not Unicode hold half a surrogate pair, which Rust keeps as three bytes.
#[cfg(windows)]
fn from_bytes(bytes: Vec<u8>) -> OsString {
    let mut wide = Vec::new();
    let mut rest = bytes.as_slice();
    while let Some(chunk) = rest.utf8_chunks().next() {
        wide.extend(chunk.valid().encode_utf16());
        rest = match rest.split_at(chunk.valid().len()).1 {
            [0xed, high @ 0xa0..=0xbf, low @ 0x80..=0xbf, after @ ..] => {
                wide.push(0xd000 | (u16::from(high & 0x3f) << 6) | u16::from(low & 0x3f));
                after
            }
            [_, after @ ..] => {
                wide.push(0xfffd);
                after
            }
            [] => break,
        };
    }
    std::os::windows::ffi::OsStringExt::from_wide(&wide)
}
