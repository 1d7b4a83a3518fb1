//! The end of a chain, which spells the records that continue it.

use std::io::Write;

use ed25519_dalek::{Signer, SigningKey};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::record::{NO_PREVIOUS, SIGNATURE_FIELD, Start, VERSION};
use crate::base::digest::{random, sha256};

#[derive(Clone)]
pub(super) struct Tip {
    pub seq: u64,
    /// The digest of that record's line.
    pub digest: String,
}

/// The fields of a `start` record.
#[derive(Serialize)]
pub(super) struct Opening<'a> {
    stream: &'a str,
    version: &'a str,
    host: Option<String>,
    os_user: Option<String>,
    pid: u32,
    public_key: String,
    #[serde(flatten)]
    start: &'a Start<'a>,
}

impl<'a> Opening<'a> {
    pub(super) fn new(stream: &'a str, key: &SigningKey, start: &'a Start<'a>) -> Self {
        Self {
            stream,
            version: env!("CARGO_PKG_VERSION"),
            host: whoami::hostname().ok(),
            os_user: whoami::username().ok(),
            pid: std::process::id(),
            public_key: hex::encode(key.verifying_key()),
            start,
        }
    }
}

pub(super) fn new_stream_name() -> String {
    format!(
        "{}-{}",
        Timestamp::now().strftime("%Y%m%dT%H%M%SZ"),
        hex::encode(random::<4>())
    )
}

pub(super) fn segment_name(stream: &str, number: u64) -> String {
    format!("{stream}-{number:06}.jsonl")
}

impl Tip {
    pub(super) fn of_new_stream() -> Self {
        Self {
            seq: 0,
            digest: NO_PREVIOUS.into(),
        }
    }

    /// The next line, without its newline. The record's own fields are the JSON object `body`.
    pub(super) fn record(&self, kind: &str, body: &[u8]) -> Vec<u8> {
        let seq = self.seq + 1;
        let time = Timestamp::now();
        let prev = &self.digest;
        let mut line = Vec::with_capacity(body.len() + 192);
        let _ = write!(
            line,
            r#"{{"v":{VERSION},"seq":{seq},"time":"{time:.6}","kind":"{kind}","prev":"{prev}","#
        );
        line.extend_from_slice(body.strip_prefix(b"{").unwrap_or(body));
        line
    }

    /// A line that signs all before it. A seal says that nothing follows.
    pub(super) fn checkpoint(&self, key: &SigningKey, seal: bool) -> Vec<u8> {
        let mut line = self.record("checkpoint", json!({ "sealed": seal }).to_string().as_bytes());
        line.pop();
        let signature = hex::encode(key.sign(&line).to_bytes());
        let _ = write!(line, "{SIGNATURE_FIELD}{signature}\"}}");
        line
    }

    pub(super) fn after(&self, line: &[u8]) -> Self {
        Self {
            seq: self.seq + 1,
            digest: sha256(line),
        }
    }
}
