//! Records what an operator does. Each action is written as one whole, sealed segment, so no server
//! needs to be running. This module touches only the audit folder.

use std::io;
use std::path::PathBuf;

use super::chain::DeadStream;
use super::chain_end::{Body, ChainEnd, start_record};
use super::key::AuditKey;
use super::record::{NewSegment, Operator, OperatorAction, Record, Start};
use super::segments::{is_being_written, new_stream_name, segment_name};
use crate::base::digest::sha256;
use crate::trusted::host;

pub(crate) struct OperatorRecorder {
    pub folder: PathBuf,
    pub key: AuditKey,
    /// The operator's name.
    pub by: String,
}

impl OperatorRecorder {
    /// Writes `action` as a stream of its own.
    pub(crate) fn record(&self, action: &OperatorAction) -> io::Result<()> {
        self.write_stream(action.clone()).map(drop)
    }

    /// Returns the name of the file.
    pub(super) fn write_stream(&self, action: OperatorAction) -> io::Result<String> {
        let stream = new_stream_name();
        self.write_segment(&stream, 1, ChainEnd::of_new_stream(), None, action)?;
        Ok(segment_name(&stream, 1))
    }

    /// Whether the stream names this recorder's key, one that it replaced, or no key yet.
    pub(crate) fn can_seal(&self, stream: &DeadStream) -> bool {
        stream
            .public_key
            .as_ref()
            .is_none_or(|named| self.key.public_keys().any(|own| hex::encode(own) == *named))
    }

    /// Signs `stream` as it was found. None of its bytes changes, because the seal is a new segment.
    pub(crate) fn seal(&self, stream: &DeadStream) -> io::Result<()> {
        let last = &stream.last_segment;
        if is_being_written(last) || host::open(&last.path)?.metadata()?.len() != last.bytes {
            return Err(io::Error::other(format!(
                "something is writing to {}",
                last.path.display()
            )));
        }
        let action = OperatorAction::Seal {
            stream: stream.name.clone(),
            unsigned: stream.unsigned,
        };
        self.write_segment(
            &stream.name,
            last.number + 1,
            stream.end.clone(),
            stream.torn_sha256.clone(),
            action,
        )
    }

    /// Writes a segment of three records after `end`: its opening record, the action, and a seal.
    fn write_segment(
        &self,
        stream: &str,
        number: u64,
        mut end: ChainEnd,
        torn_sha256: Option<String>,
        action: OperatorAction,
    ) -> io::Result<()> {
        // A stream that has begun may name an earlier key.
        let may_be_new_key = end.seq > 0;
        let opening = if end.seq == 0 {
            let start = Start {
                policy: sha256(""),
                operator: true,
                torn_sha256,
                ..Start::default()
            };
            start_record(stream, &self.key, start)
        } else {
            Record::Segment(NewSegment {
                stream: stream.into(),
                segment: number,
                torn_sha256,
            })
        };
        let mut lines = Vec::new();
        for record in [
            opening,
            Record::Operator(Operator {
                by: self.by.clone(),
                action,
            }),
        ] {
            let line = end.next_line(&Body::new(&record)?)?;
            end = end.after(&line);
            lines.push(line);
        }
        // The empty last item makes the file end in a newline.
        lines.extend([end.checkpoint_line(&self.key, true, may_be_new_key)?, Vec::new()]);
        host::publish(
            &host::private_folder(&self.folder)?,
            &segment_name(stream, number),
            &lines.join(&b'\n'),
        )
    }
}
