//! A connection that leads away from a command, and its place in the record.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::io::{InspectReader, InspectWriter};

use super::stream::Stream;
use crate::audit::{Traffic, TrafficLog};

/// Nothing has been sent yet. It is recorded as made, however it ends, unless it is [`Self::refused`].
pub(super) struct Connected {
    stream: BufReader<Stream>,
    unrecorded: Unrecorded,
}

struct Unrecorded(Arc<TrafficLog>, Option<Traffic>);

impl Drop for Unrecorded {
    fn drop(&mut self) {
        if let Some(traffic) = self.1.take() {
            self.0.add(traffic, String::new());
        }
    }
}

impl Connected {
    pub(super) fn new(stream: Stream, log: &Arc<TrafficLog>, traffic: &Traffic) -> Self {
        Self {
            stream: BufReader::new(stream),
            unrecorded: Unrecorded(Arc::clone(log), Some(traffic.clone())),
        }
    }

    /// Returns once the far end has sent something, or has closed.
    pub(super) async fn has_spoken(&mut self) {
        let _ = self.stream.fill_buf().await;
    }

    /// Closes it. The caller records why.
    pub(super) fn refused(mut self) {
        self.unrecorded.1 = None;
    }

    /// Records it, and counts its bytes from here on.
    pub(super) fn into_stream(mut self) -> Stream {
        let Unrecorded(log, traffic) = &mut self.unrecorded;
        let reads = traffic
            .take()
            .map(|traffic| log.add(traffic, String::new()))
            .unwrap_or_default();
        let writes = Arc::clone(&reads);
        let count_read = move |bytes: &[u8]| _ = reads.received.fetch_add(bytes.len() as u64, Relaxed);
        let count_written = move |bytes: &[u8]| _ = writes.sent.fetch_add(bytes.len() as u64, Relaxed);
        Box::new(InspectWriter::new(
            InspectReader::new(self.stream, count_read),
            count_written,
        ))
    }
}
