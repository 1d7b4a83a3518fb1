//! Reads all streams side by side, and hands out the records that a filter takes in order of time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};
use std::io;

use jiff::Timestamp;

use super::event::Event;
use super::filter::Filter;
use super::frame::Frame;
use super::segments::{Line, Lines, Mark, Segment, Streams};
use crate::json::without_bom;

/// Small, since each of the streams that overlap in time has one.
const BUFFER: usize = 8 << 10;

pub(crate) enum Found<'a> {
    Record {
        stream: &'a str,
        event: &'a Event,
        line: &'a str,
    },
    Unreadable(Line<'a>),
    /// So many bytes have been read.
    Progress(u64),
}

/// Remembers how far it has come, so that a later pass gives only what is new.
#[derive(Default)]
pub(crate) struct Merge {
    cursors: BTreeMap<String, Cursor>,
    has_passed: bool,
}

#[derive(Default)]
struct Cursor {
    mark: Mark,
    /// The last segment, as it was listed before it was read to its end.
    finished: Option<Segment>,
}

struct Source<'a> {
    name: &'a str,
    segments: &'a [Segment],
    cursor: &'a mut Cursor,
    /// Only from when its first record is due until its last.
    lines: Option<Box<Lines<'a>>>,
    /// The intents of calls under way: the last of each, by id.
    intents: HashMap<String, (u64, Vec<u8>)>,
}

impl Merge {
    pub(crate) fn pass(
        &mut self,
        streams: &Streams,
        filter: &Filter,
        mut take: impl FnMut(Found) -> io::Result<()>,
    ) -> io::Result<()> {
        // To a follower, any call is unfinished for a moment.
        let wants_unfinished = !std::mem::replace(&mut self.has_passed, true);
        for name in streams.keys() {
            self.cursors.entry(name.clone()).or_default();
        }
        let mut sources = Vec::new();
        let mut due = BinaryHeap::new();
        for (name, cursor) in &mut self.cursors {
            let Some(segments) = streams.get(name).filter(|all| all.last() != cursor.finished.as_ref()) else {
                continue;
            };
            let first = next_time(&mut Lines::resume(segments, cursor.mark, BUFFER))?;
            due.push(Reverse((first.unwrap_or(Timestamp::MIN), sources.len())));
            sources.push(Source {
                name,
                segments,
                cursor,
                lines: None,
                intents: HashMap::new(),
            });
        }
        let mut read = 0;
        let mut told = 0;
        while let Some(Reverse((time, index))) = due.pop() {
            let Some(Source {
                name,
                segments,
                cursor,
                lines: slot,
                intents,
            }) = sources.get_mut(index)
            else {
                break;
            };
            if let Some(lines) = slot {
                let line = lines.current();
                let frame = Frame::of(without_bom(line.bytes));
                match frame
                    .as_ref()
                    .filter(|_| wants_unfinished)
                    .map(|frame| (frame.kind, frame.id, frame.seq))
                {
                    Some(("intent", Some(id), seq)) => drop(intents.insert(id.into(), (seq, line.bytes.into()))),
                    Some(("call", Some(id), _)) => drop(intents.remove(id)),
                    _ => {}
                }
                let is_wanted = |frame: &Frame| time == Timestamp::MIN || filter.may_take(frame, time, false);
                if frame.as_ref().is_none_or(is_wanted) {
                    match frame.and_then(|_| parse(line.bytes)) {
                        Some((event, line)) if filter.takes(&event) => take(Found::Record {
                            stream: name,
                            event: &event,
                            line,
                        })?,
                        Some(_) => {}
                        None => take(Found::Unreadable(line))?,
                    }
                }
                cursor.mark = lines.mark();
            }
            let lines = slot.get_or_insert_with(|| Box::new(Lines::resume(segments, cursor.mark, BUFFER)));
            let before = lines.bytes_read();
            let next = next_time(lines)?;
            read += lines.bytes_read() - before;
            if read > told + (1 << 20) {
                told = read;
                take(Found::Progress(read))?;
            }
            if let Some(time) = next {
                due.push(Reverse((time, index)));
            } else {
                *slot = None;
                cursor.finished = segments.last().cloned();
                hand_out_unfinished(name, std::mem::take(intents).into_values().collect(), filter, &mut take)?;
            }
        }
        Ok(())
    }
}

/// Moves to the next whole line. One without a time is due at once.
fn next_time(lines: &mut Lines) -> io::Result<Option<Timestamp>> {
    while let Some(line) = lines.next_line()? {
        if !line.torn {
            let time = Frame::of(without_bom(line.bytes)).and_then(|frame| frame.time.parse().ok());
            return Ok(Some(time.unwrap_or(Timestamp::MIN)));
        }
    }
    Ok(None)
}

/// A call that took its server down with it must not be missing from a review.
fn hand_out_unfinished(
    stream: &str,
    intents: BTreeMap<u64, Vec<u8>>,
    filter: &Filter,
    take: &mut impl FnMut(Found) -> io::Result<()>,
) -> io::Result<()> {
    for bytes in intents.values() {
        let (Some(frame), Some((event, line))) = (Frame::of(bytes), parse(bytes)) else {
            continue;
        };
        if filter.may_take(&frame, event.time, true) && filter.takes(&event) {
            take(Found::Record {
                stream,
                event: &Event {
                    unfinished: true,
                    ..event
                },
                line,
            })?;
        }
    }
    Ok(())
}

fn parse(bytes: &[u8]) -> Option<(Event, &str)> {
    let line = str::from_utf8(without_bom(bytes)).ok()?.trim();
    Some((serde_json::from_str(line).ok()?, line))
}
