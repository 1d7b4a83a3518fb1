//! Finds the few words and signs near which a secret of no fixed shape can be, and looks closer at each.

use std::ops::Range;
use std::sync::LazyLock;

use regex_automata::util::prefilter::Prefilter;
use regex_automata::{MatchKind, Span};

use super::finding::Finding;

use super::text::{Cursor, is_name_byte, slice};
use super::{credentials, kubernetes, named, private_keys};
use crate::secrets::format::Format;

/// The parts of secrets' names in each spelling, and signs. Each begins with three bytes that are rare in code.
///
/// The order matters for speed. The searcher has 16 groups, and puts each cue in the one at its index modulo 16, or
/// with an earlier spelling. Cues in one group match each other's bytes, so only signs share one.
#[rustfmt::skip]
const CUE_TEXTS: &[&str] = &[
    "://", " -u", "--user", "@tcp(", "ig=", "kty", "pass", "pwd", "psk", "key", "ecret", "token", "auth", "cred",
    "okie", "bearer",
    r":\/\/", " -p", "-Lines:", "IDENTIFIED", "\"-p",
    "Pass", "PASS", "Pwd", "PWD", "Psk", "PSK", "Key", "KEY", "ECRET", "Token", "TOKEN", "Auth", "AUTH", "Cred",
    "CRED", "OKIE", "Bearer", "BEARER",
];
const MAX_NAME_BYTES: usize = 100;

#[expect(
    clippy::expect_used,
    reason = "there is a searcher for any literals that are not empty"
)]
static CUES: LazyLock<Prefilter> =
    LazyLock::new(|| Prefilter::new(MatchKind::LeftmostFirst, CUE_TEXTS).expect("the cues are literals"));

pub(super) fn find(text: &[u8], format: Format, findings: &mut Vec<Finding>) {
    let mut from = 0;
    while let Some(cue) = CUES.find(text, Span::from(from..text.len())) {
        from = cue.end;
        let start = Cursor::new(text, cue.start);
        let end = Cursor::new(text, cue.end);
        match slice(text, cue.range()) {
            b"://" | br":\/\/" => credentials::find_in_url(end, format, findings),
            b"@tcp(" => credentials::find_in_dsn(start, findings),
            b"ig=" => credentials::find_signature(end, findings),
            b" -u" | b"--user" => credentials::find_user_option(end, findings),
            b" -p" | b"\"-p" => {
                credentials::find_password_option(end, findings);
                // The `p` may begin `-password`.
                from -= 1;
            }
            b"kty" => private_keys::find_jwk(cue.range(), text, findings),

            b"IDENTIFIED" => credentials::find_identified_by(end, findings),
            b"-Lines:" if start.follows("Private") => private_keys::find_putty(end, findings),
            b"KEY" | b"key" if private_keys::find_armoured(start, findings) => {}
            _ => from = find_by_name(cue.range(), text, format, findings),
        }
    }
}

/// Looks at the name around `cue`, and returns where the search goes on.
fn find_by_name(cue: Range<usize>, text: &[u8], format: Format, findings: &mut Vec<Finding>) -> usize {
    let mut end = Cursor::new(text, cue.end);
    end.eat_while(MAX_NAME_BYTES, is_name_byte);
    if is_name_byte(end.peek()) {
        return end.at;
    }
    let mut name = Cursor::new(text, cue.start).start_of(MAX_NAME_BYTES, is_name_byte)..end.at;
    // The letter of an escaped line break is no part of a name.
    name.start += usize::from(Cursor::new(text, name.start).previous() == b'\\' && name.start < cue.start);
    let last = end.previous().to_ascii_lowercase();
    let is_done = match last {
        b'n' if end.follows("authorization") => credentials::find_authorization(end, findings),
        b't' if end.follows("secret") => kubernetes::find(name.clone(), text, findings),
        b'r' if end.follows("bearer") => {
            credentials::find_bearer(end, findings);
            false
        }
        b'e' if end.follows("cookie") => {
            credentials::find_cookies(end, findings);
            true
        }
        _ => false,
    };
    if !is_done && format != Format::Lock {
        named::find(name, text, format, findings);
    }
    end.at
}
