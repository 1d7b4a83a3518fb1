//! Puts what an operator does on record. Each act is one whole, sealed segment, so it needs no running server.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use ed25519_dalek::SigningKey;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::record::Start;
use super::segments::{Segment, is_being_written};
use super::tip::{Opening, Tip, new_stream_name, segment_name};
use crate::base::digest::sha256;
use crate::trusted::host;

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(crate) enum Act<'a> {
    TokenCreate {
        agent: &'a str,
        groups: &'a [String],
        expires: Option<Timestamp>,
    },
    TokenRevoke {
        agent: &'a str,
    },
    Approve(Answered<'a>),
    Deny(Answered<'a>),
    /// `unsigned` counts the records that only this seal covers.
    Seal {
        stream: &'a str,
        unsigned: u64,
    },
    Archive {
        to: &'a Path,
        segments: u64,
        /// So that the log still names them once their servers' streams have left it.
        roots: BTreeSet<String>,
    },
}

#[derive(Serialize)]
pub(crate) struct Answered<'a> {
    pub request: &'a str,
    pub agent: &'a str,
    pub tool: &'a str,
    /// The first of the decisions that it asks for, in words.
    pub needs: Vec<String>,
}

/// A stream that is whole as far as it goes, but that no server will seal.
pub(crate) struct DeadStream {
    pub name: String,
    pub unsigned: u64,
    pub has_signature: bool,
    /// The digest of the part of a line that it ends in.
    pub torn_sha256: Option<String>,
    pub(super) tip: Tip,
    /// `None` if it has no record yet.
    pub(super) public_key: Option<String>,
    pub(super) last: Segment,
}

/// An operator's way to write to the log.
pub(crate) struct OperatorRecorder {
    pub folder: PathBuf,
    pub key: SigningKey,
    pub by: String,
}

impl OperatorRecorder {
    /// Writes `act` as a stream of its own.
    pub(crate) fn record(&self, act: &Act) -> io::Result<()> {
        self.publish(&new_stream_name(), 1, (Tip::of_new_stream(), None), act)
    }

    /// Whether the stream's key is the one at hand.
    pub(crate) fn can_seal(&self, stream: &DeadStream) -> bool {
        stream
            .public_key
            .as_ref()
            .is_none_or(|named| *named == hex::encode(self.key.verifying_key()))
    }

    /// Signs `stream` as it was found. No byte of it changes: the seal is a further segment.
    pub(crate) fn seal(&self, stream: &DeadStream) -> io::Result<()> {
        let DeadStream {
            name,
            unsigned,
            torn_sha256,
            tip,
            last,
            ..
        } = stream;
        if is_being_written(last) || host::open(&last.path)?.metadata()?.len() != last.bytes {
            return Err(io::Error::other(format!(
                "something is writing to {}",
                last.path.display()
            )));
        }
        let act = Act::Seal {
            stream: name,
            unsigned: *unsigned,
        };
        self.publish(name, last.number + 1, (tip.clone(), torn_sha256.as_deref()), &act)
    }

    fn publish(&self, stream: &str, number: u64, (mut tip, torn): (Tip, Option<&str>), act: &Act) -> io::Result<()> {
        let start = Start {
            policy: &sha256(""),
            operator: true,
            ..Start::default()
        };
        let (kind, mut opening) = match tip.seq {
            0 => ("start", serde_json::to_value(Opening::new(stream, &self.key, &start))?),
            _ => ("segment", json!({ "stream": stream, "segment": number })),
        };
        if let Some((fields, digest)) = opening.as_object_mut().zip(torn) {
            fields.insert("torn_sha256".into(), digest.into());
        }
        #[derive(Serialize)]
        struct Body<'a> {
            by: &'a str,
            #[serde(flatten)]
            act: &'a Act<'a>,
        }
        let mut lines = Vec::new();
        for (kind, body) in [
            (kind, serde_json::to_vec(&opening)?),
            ("operator", serde_json::to_vec(&Body { by: &self.by, act })?),
        ] {
            let line = tip.record(kind, &body);
            tip = tip.after(&line);
            lines.push(line);
        }
        lines.extend([tip.checkpoint(&self.key, true), Vec::new()]);
        host::publish(
            &host::private_folder(&self.folder)?,
            &segment_name(stream, number),
            &lines.join(&b'\n'),
        )
    }
}
