//! Reads the fields that place a record in its stream: quickly, or with a reason for each refusal.

use serde::Deserialize;

use super::record::VERSION;

#[derive(Deserialize)]
pub(super) struct Frame<'a> {
    pub v: u32,
    pub seq: u64,
    pub time: &'a str,
    pub kind: &'a str,
    pub prev: &'a str,
    /// A call's.
    pub id: Option<&'a str>,
}

impl<'a> Frame<'a> {
    /// Only for a line that begins and ends as the writer spells it. It says nothing of the middle.
    pub(super) fn quick(line: &'a [u8]) -> Option<Self> {
        let rest = line.strip_prefix(br#"{"v":1,"seq":"#)?.strip_suffix(b"}")?;
        let (digits, mut rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
        let mut text = |opening: &[u8]| {
            let after = rest.strip_prefix(opening)?;
            let (value, tail) = after.split_at(memchr::memchr2(b'"', b'\\', after)?);
            rest = tail.strip_prefix(b"\"")?;
            str::from_utf8(value).ok()
        };
        let time = text(br#","time":""#)?;
        let kind = text(br#","kind":""#)?;
        let prev = text(br#","prev":""#)?;
        let id = text(br#","id":""#);
        let is_of_call = matches!(kind, "call" | "intent" | "recovery");
        let seq = str::from_utf8(digits).ok()?.parse().ok()?;
        (id.is_some() || !is_of_call).then_some(Self {
            v: VERSION,
            seq,
            time,
            kind,
            prev,
            id,
        })
    }

    /// However the JSON is spaced or ordered.
    pub(super) fn of(line: &'a [u8]) -> Option<Self> {
        Self::quick(line)
            .or_else(|| serde_json::from_slice(line).ok())
            .filter(|frame| frame.v == VERSION)
    }
}

/// The fields that the chain rests on.
#[derive(Deserialize)]
pub(super) struct Link<'a> {
    v: u32,
    seq: u64,
    pub kind: &'a str,
    pub prev: &'a str,
    stream: Option<&'a str>,
    pub public_key: Option<&'a str>,
    pub sealed: Option<bool>,
    /// Where a seal follows a torn line, that line's digest.
    pub torn_sha256: Option<&'a str>,
    /// In an operator's seal, how many records had no signature before.
    pub unsigned: Option<u64>,
}

/// Parses the whole of a line that should be record `seq` of `stream`.
pub(super) fn link<'r>(record: &'r [u8], seq: u64, stream: &str) -> Result<Link<'r>, String> {
    let converted = |sign| format!("the line {sign}: the file was converted as text; copy it again byte for byte");
    if record.ends_with(b"\r") {
        return Err(converted("ends in CRLF"));
    } else if encoding_rs::Encoding::for_bom(record).is_some() {
        return Err(converted("begins with a byte order mark"));
    }
    let link: Link = serde_json::from_slice(record).map_err(|_| "the line is not an audit record")?;
    if link.v != VERSION {
        Err(format!(
            "it has format version {}, which this fsgate does not know",
            link.v
        ))
    } else if link.seq > seq && link.kind == "segment" {
        Err(format!(
            "records {seq} to {} were removed, or are in an --archive that is not named",
            link.seq - 1
        ))
    } else if link.seq != seq {
        Err(format!(
            "record {} stands in its place: records were removed, added or reordered",
            link.seq
        ))
    } else if (link.kind == "start") != (seq == 1) {
        Err("a stream has one `start` record, its first".into())
    } else if link.stream.is_some_and(|named| named != stream) {
        Err("it belongs to another stream than its file's name says".into())
    } else {
        Ok(link)
    }
}
