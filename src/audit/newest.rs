//! Reads all streams together from their ends, so that the latest records cost the same in a log of any size.
//! This module only reads, and passes over compressed segments.

use std::collections::{BinaryHeap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::ControlFlow;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};

use super::event::Event;
use super::filter::Filter;
use super::header::Header;
use super::segments::{Segment, Streams, is_being_written, is_gzip};
use crate::base::json::without_bom;
use crate::trusted::host;

const MIN_READ_BYTES: u64 = 16 << 10;
/// So many records are looked at whatever the time, so that a busy moment does not cut a small log's page short.
const MIN_RECORDS: usize = 2000;
/// A file's time may lag that of its last record.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

/// One stream, of which `segments` up to `offset` in the last, and then `buffer`, are still to be given.
struct Backwards<'a> {
    name: &'a str,
    segments: &'a [Segment],
    offset: u64,
    buffer: Vec<u8>,
    /// The line that is next, once the stream has been opened.
    line: Option<Vec<u8>>,
}

fn time_of(line: &[u8]) -> Option<Timestamp> {
    Header::parse(without_bom(line.trim_ascii_end()))?.time.parse().ok()
}

/// The start and the time of the first record that begins after `offset`, or at it if that is 0.
fn record_after(segment: &Segment, offset: u64) -> io::Result<Option<(u64, Timestamp)>> {
    let mut file = BufReader::new(host::open(&segment.path)?);
    file.seek(SeekFrom::Start(offset))?;
    let start = offset + if offset == 0 { 0 } else { file.skip_until(b'\n')? as u64 };
    let mut line = Vec::new();
    file.read_until(b'\n', &mut line)?;
    Ok(time_of(&line).map(|time| (start, time)))
}

impl<'a> Backwards<'a> {
    /// Moves to a little after the last record up to `until`.
    fn seek(&mut self, until: Timestamp) -> io::Result<()> {
        let is_later = |found: Option<(u64, Timestamp)>| found.filter(|(_, time)| *time > until);
        while let Some((last, earlier)) = self.segments.split_last() {
            if !is_gzip(&last.path) && is_later(record_after(last, 0)?).is_none() {
                let mut low = 0;
                let mut high = last.bytes;
                self.offset = last.bytes;
                while until < Timestamp::MAX && high - low > MIN_READ_BYTES {
                    let middle = low.midpoint(high);
                    match is_later(record_after(last, middle)?) {
                        Some((start, _)) => {
                            high = middle;
                            self.offset = start.min(last.bytes);
                        }
                        None => low = middle,
                    }
                }
                break;
            }
            self.segments = earlier;
        }
        Ok(())
    }

    /// Moves to the record before, and returns its time. What is no record is passed over: verifying reports it.
    fn step(&mut self) -> io::Result<Option<Timestamp>> {
        loop {
            let body = self.buffer.strip_suffix(b"\n").unwrap_or(&self.buffer);
            let start = memchr::memrchr(b'\n', body).map(|at| at + 1);
            if let Some(start) = start.or((self.offset == 0 && !self.buffer.is_empty()).then_some(0)) {
                let line = self.line.insert(self.buffer.split_off(start));
                match line.pop_if(|last| *last == b'\n').and_then(|_| time_of(line)) {
                    Some(time) => return Ok(Some(time)),
                    None => continue,
                }
            }
            let Some((last, earlier)) = self.segments.split_last() else {
                return Ok(None);
            };
            if self.offset == 0 {
                self.segments = earlier;
                self.offset = earlier
                    .last()
                    .filter(|next| !is_gzip(&next.path))
                    .map_or(0, |next| next.bytes);
                continue;
            }
            // It doubles, so that a long line is not copied again and again.
            let length = self.offset.min(MIN_READ_BYTES.max(self.buffer.len() as u64));
            self.offset -= length;
            let mut file = host::open(&last.path)?;
            file.seek(SeekFrom::Start(self.offset))?;
            let mut before = Vec::with_capacity(length as usize + self.buffer.len());
            file.take(length).read_to_end(&mut before)?;
            before.append(&mut self.buffer);
            self.buffer = before;
        }
    }
}

/// Gives `emit` each record that matches, with its stream, newest first, until that breaks or `deadline` has passed.
/// Returns the time up to which a later call must read to go on, or `None` if nothing is left. A call is
/// unfinished if it had not ended by the end of the period.
pub(crate) fn newest_first(
    streams: &Streams,
    filter: &Filter,
    deadline: Instant,
    mut emit: impl FnMut(&str, &Event) -> ControlFlow<()>,
) -> io::Result<Option<Timestamp>> {
    let until = *filter.period.end();
    let mut open = Vec::new();
    let mut due = BinaryHeap::new();
    for (name, segments) in streams {
        // A stream is opened only when the time of its file is reached, as most are an operator's single act.
        let written = segments
            .last()
            .and_then(|last| host::open(&last.path).ok()?.metadata().ok()?.modified().ok());
        let written = written.and_then(|time| Timestamp::try_from(time).ok()?.checked_add(CLOCK_SLACK).ok());
        due.push((written.unwrap_or(Timestamp::MAX), open.len()));
        open.push(Backwards {
            name,
            segments,
            offset: 0,
            buffer: Vec::new(),
            line: None,
        });
    }
    let mut ended = HashSet::new();
    let mut seen = 0;
    let is_late = |seen| seen > MIN_RECORDS && Instant::now() > deadline;
    let mut is_full = false;
    let mut latest = None;
    while let Some((time, index)) = due.pop().filter(|(time, _)| time >= filter.period.start()) {
        let Some(stream) = open.get_mut(index) else { break };
        match &stream.line {
            None => stream.seek(until)?,
            Some(_) if time > until => {}
            // Records of one moment stay together, or the next call would miss or repeat some.
            Some(_) if latest.is_some_and(|latest| time < latest) && (is_full || is_late(seen)) => {
                return Ok(Some(time));
            }
            Some(line) => {
                latest = Some(time);
                seen += 1;
                if let Some(event) = matching(line, time, filter, &mut ended) {
                    is_full |= emit(stream.name, &event).is_break();
                }
            }
        }
        due.extend(stream.step()?.map(|time| (time, index)));
    }
    Ok(None)
}

fn matching<'l>(line: &'l [u8], time: Timestamp, filter: &Filter, ended: &mut HashSet<String>) -> Option<Event<'l>> {
    let header = Header::parse(without_bom(line))?;
    let id = header.id.filter(|_| matches!(header.kind, "call" | "intent"));
    let is_last_of_its_call = id.is_some_and(|id| ended.insert(id.into()));
    let unfinished = is_last_of_its_call && header.kind == "intent";
    let event = filter
        .may_match(&header, time, unfinished)
        .then(|| Event::with_header(&header, line))??;
    filter.matches(&event).then_some(Event { unfinished, ..event })
}

/// The streams that a process is still writing.
pub(crate) fn live_streams(mut streams: Streams) -> Streams {
    streams.retain(|_, segments| segments.last().is_some_and(is_being_written));
    streams
}
