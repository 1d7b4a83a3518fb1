//! Reads all streams together, and yields the records that match a filter in order of time.
//! This module only reads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::io;

use jiff::Timestamp;

use super::event::Event;
use super::filter::Filter;
use super::header::Header;
use super::segments::{Line, Lines, ReadPosition, Segment, Streams};
use crate::base::json::without_bom;

/// The buffer is small, because each of the streams that overlap in time has one.
const BUFFER_BYTES: usize = 8 << 10;

pub(crate) enum Found<'a> {
    Record {
        stream: &'a str,
        event: &'a Event<'a>,
    },
    Unreadable(Line<'a>),
    /// How many bytes have been read.
    Progress(u64),
}

/// Keeps its position in each stream, so that a later pass yields only new records.
#[derive(Default)]
pub(crate) struct Merge {
    cursors: BTreeMap<String, Cursor>,
    has_passed: bool,
}

#[derive(Default)]
struct Cursor {
    position: ReadPosition,
    /// The last segment, as it was listed before it was read to its end.
    finished: Option<Segment>,
}

struct OpenStream<'a> {
    name: &'a str,
    segments: &'a [Segment],
    cursor: &'a mut Cursor,
    /// Set only from when the stream's first record is due until its last, to bound memory.
    lines: Option<Box<Lines<'a>>>,
    /// The latest intent of each call that has not ended, by id: its number and its line.
    intents: HashMap<String, (u64, Vec<u8>)>,
}

impl Merge {
    pub(crate) fn pass(
        &mut self,
        streams: &Streams,
        filter: &Filter,
        mut emit: impl FnMut(Found) -> io::Result<()>,
    ) -> io::Result<()> {
        // Only the first pass reports unfinished calls. Under `--follow`, every call is unfinished for a moment.
        let wants_unfinished = !std::mem::replace(&mut self.has_passed, true);
        for name in streams.keys() {
            self.cursors.entry(name.clone()).or_default();
        }
        let mut open = Vec::new();
        let mut due = BinaryHeap::new();
        for (name, cursor) in &mut self.cursors {
            let Some(segments) = streams.get(name).filter(|all| all.last() != cursor.finished.as_ref()) else {
                continue;
            };
            let first = next_time(&mut Lines::resume(segments, cursor.position, BUFFER_BYTES))?;
            due.push(Reverse((first.unwrap_or(Timestamp::MIN), open.len())));
            open.push(OpenStream {
                name,
                segments,
                cursor,
                lines: None,
                intents: HashMap::new(),
            });
        }
        let mut read = 0;
        let mut reported = 0;
        while let Some(Reverse((time, index))) = due.pop() {
            let Some(OpenStream {
                name,
                segments,
                cursor,
                lines: slot,
                intents,
            }) = open.get_mut(index)
            else {
                break;
            };
            if let Some(lines) = slot {
                let line = lines.current();
                let header = Header::parse(without_bom(line.bytes));
                if wants_unfinished
                    && let Some(Header {
                        kind,
                        id: Some(id),
                        seq,
                        ..
                    }) = header
                {
                    if kind == "intent" {
                        intents.insert(id.into(), (seq, line.bytes.into()));
                    } else if kind == "call" {
                        intents.remove(id);
                    }
                }
                let is_wanted = |header: &Header| time == Timestamp::MIN || filter.may_match(header, time, false);
                if header.as_ref().is_none_or(is_wanted) {
                    match header.and_then(|header| Event::with_header(&header, line.bytes)) {
                        Some(event) if filter.matches(&event) => emit(Found::Record {
                            stream: name,
                            event: &event,
                        })?,
                        Some(_) => {}
                        None => emit(Found::Unreadable(line))?,
                    }
                }
                cursor.position = lines.position();
            }
            let lines = slot.get_or_insert_with(|| Box::new(Lines::resume(segments, cursor.position, BUFFER_BYTES)));
            let before = lines.bytes_read();
            let next = next_time(lines)?;
            read += lines.bytes_read() - before;
            if read > reported + (1 << 20) {
                reported = read;
                emit(Found::Progress(read))?;
            }
            if let Some(time) = next {
                due.push(Reverse((time, index)));
            } else {
                *slot = None;
                cursor.finished = segments.last().cloned();
                emit_unfinished(name, std::mem::take(intents).into_values().collect(), filter, &mut emit)?;
            }
        }
        Ok(())
    }
}

/// Moves to the next complete line and returns its time. A line without a time sorts first.
fn next_time(lines: &mut Lines) -> io::Result<Option<Timestamp>> {
    while let Some(line) = lines.next_line()? {
        if !line.torn {
            let time = Header::parse(without_bom(line.bytes)).and_then(|header| header.time.parse().ok());
            return Ok(Some(time.unwrap_or(Timestamp::MIN)));
        }
    }
    Ok(None)
}

/// Yields the intents that no `call` record follows, so that a review shows a call during which its server died.
fn emit_unfinished(
    stream: &str,
    intents: BTreeMap<u64, Vec<u8>>,
    filter: &Filter,
    emit: &mut impl FnMut(Found) -> io::Result<()>,
) -> io::Result<()> {
    for bytes in intents.values() {
        if let Some(header) = Header::parse(bytes)
            && let Some(event) = Event::with_header(&header, bytes)
            && filter.may_match(&header, event.time, true)
            && filter.matches(&event)
        {
            emit(Found::Record {
                stream,
                event: &Event {
                    unfinished: true,
                    ..event
                },
            })?;
        }
    }
    Ok(())
}
