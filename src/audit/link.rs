//! What `verify` reads of a record, and why a line cannot be the next one in its stream. This module does no I/O.

use serde::Deserialize;

use super::header::VERSION;
use super::rotation::Rotation;

/// The fields that the chain depends on, in a record of any kind. Signatures cover a line's bytes,
/// so verification does not depend on any other field, and works for the kinds of a later release.
#[derive(Deserialize)]
pub(super) struct Link<'a> {
    v: u32,
    pub seq: u64,
    pub kind: &'a str,
    pub prev: &'a str,
    stream: Option<&'a str>,
    pub public_key: Option<&'a str>,
    #[serde(default)]
    pub rotations: Vec<Rotation>,
    pub sealed: Option<bool>,
    pub torn_sha256: Option<&'a str>,
    pub unsigned: Option<u64>,
}

/// Parses the whole of a line that should be record `seq` of `stream`.
pub(super) fn parse_link<'r>(record: &'r [u8], seq: u64, stream: &str) -> Result<Link<'r>, String> {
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
