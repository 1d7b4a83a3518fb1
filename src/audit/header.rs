//! The five fields that begin every record and place it in its stream. This module does no I/O.

use serde::{Deserialize, Serialize};

/// The version of the record format.
pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Header<'a> {
    pub v: u32,
    pub seq: u64,
    pub time: &'a str,
    pub kind: &'a str,
    /// The digest of the previous line.
    pub prev: &'a str,
    /// The id of a call. It is written with the record's own fields, and read here so that
    /// readers can select a call without parsing every record.
    #[serde(skip_serializing)]
    pub id: Option<&'a str>,
}

impl<'a> Header<'a> {
    /// Reads the header of a record of this version, however its JSON is spaced or ordered.
    pub(super) fn parse(line: &'a [u8]) -> Option<Self> {
        Self::from_prefix(line)
            .or_else(|| serde_json::from_slice(line).ok())
            .filter(|header| header.v == VERSION)
    }

    /// Reads the header of a line that begins and ends exactly as fsgate writes it, and does not
    /// check the rest. serde_json would scan the whole line, which slows `audit verify` markedly.
    pub(super) fn from_prefix(line: &'a [u8]) -> Option<Self> {
        let rest = line.strip_prefix(br#"{"v":1,"seq":"#)?.strip_suffix(b"}")?;
        let (digits, mut rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let mut string_after = |opening: &[u8]| {
            let after = rest.strip_prefix(opening)?;
            let (value, tail) = after.split_at(memchr::memchr2(b'"', b'\\', after)?);
            rest = tail.strip_prefix(b"\"")?;
            str::from_utf8(value).ok()
        };
        let header = Self {
            v: VERSION,
            seq: str::from_utf8(digits).ok()?.parse().ok()?,
            time: string_after(br#","time":""#)?,
            kind: string_after(br#","kind":""#)?,
            prev: string_after(br#","prev":""#)?,
            id: string_after(br#","id":""#),
        };
        let needs_id = matches!(header.kind, "call" | "intent" | "recovery");
        (header.id.is_some() || !needs_id).then_some(header)
    }
}
