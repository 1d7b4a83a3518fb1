//! Builds the lines that continue a chain: numbered, linked to the line before, and signed.
//! This module touches no file.

use std::io::{self, Write};

use ed25519_dalek::Signer;
use jiff::Timestamp;

use super::header::{Header, VERSION};
use super::key::{AuditKey, SIGNATURE_FIELD};
use super::record::{Checkpoint, Record, Start};
use crate::base::digest::sha256;

/// A record's own fields as a JSON object. A record may be long, so it is serialized before the
/// stream is locked, and only its header afterwards.
pub(super) struct Body {
    kind: &'static str,
    json: Vec<u8>,
}

impl Body {
    pub(super) fn new(record: &Record) -> io::Result<Self> {
        let mut json = Vec::with_capacity(1024);
        serde_json::to_writer(&mut json, record)?;
        Ok(Self {
            kind: record.kind(),
            json,
        })
    }

    pub(super) fn size(&self) -> u64 {
        self.json.len() as u64
    }
}

/// Completes `given` with what identifies the stream and the process that writes it.
pub(super) fn start_record(stream: &str, key: &AuditKey, given: Start) -> Record<'static> {
    Record::Start(Start {
        stream: stream.into(),
        version: env!("CARGO_PKG_VERSION").into(),
        host: whoami::hostname().ok(),
        os_user: whoami::username().ok(),
        pid: std::process::id(),
        public_key: key.public_hex(),
        rotations: key.rotations.clone(),
        guards_off: Some(given.guards_off.unwrap_or_default()),
        ..given
    })
}

/// The number of a chain's last record, and the digest of its line.
#[derive(Clone)]
pub(super) struct ChainEnd {
    pub seq: u64,
    pub digest: String,
}

impl ChainEnd {
    /// The `prev` of a stream's first record is all zeros.
    pub(super) fn of_new_stream() -> Self {
        Self {
            seq: 0,
            digest: "0".repeat(64),
        }
    }

    /// The next line, without its newline: one object that holds the header's fields and then the body's.
    pub(super) fn next_line(&self, body: &Body) -> io::Result<Vec<u8>> {
        let header = Header {
            v: VERSION,
            seq: self.seq + 1,
            time: &format!("{:.6}", Timestamp::now()),
            kind: body.kind,
            prev: &self.digest,
            id: None,
        };
        let mut line = Vec::with_capacity(body.json.len() + 192);
        serde_json::to_writer(&mut line, &header)?;
        // A comma replaces the header's closing brace and the body's opening brace.
        line.pop();
        line.push(b',');
        line.extend_from_slice(body.json.strip_prefix(b"{").unwrap_or(&body.json));
        Ok(line)
    }

    /// The next line as a checkpoint, which signs all before it. If it is `sealed`, nothing may follow.
    /// If `key` is not the one that the stream has named so far, the line shows how it follows from that one.
    pub(super) fn checkpoint_line(&self, key: &AuditKey, sealed: bool, is_new_key: bool) -> io::Result<Vec<u8>> {
        let unsigned = Record::Checkpoint(Checkpoint {
            sealed,
            rotations: if is_new_key { key.rotations.clone() } else { Vec::new() },
            signature: None,
        });
        let mut line = self.next_line(&Body::new(&unsigned)?)?;
        // The signature covers the line without its closing brace.
        line.pop();
        let signature = hex::encode(key.secret.sign(&line).to_bytes());
        write!(line, "{SIGNATURE_FIELD}{signature}\"}}")?;
        Ok(line)
    }

    /// The end of the chain once `line` has been added.
    pub(super) fn after(&self, line: &[u8]) -> Self {
        Self {
            seq: self.seq + 1,
            digest: sha256(line),
        }
    }
}
