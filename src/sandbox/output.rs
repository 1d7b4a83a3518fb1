//! A command's output, in bounded memory. It is kept as it was printed, and each part is masked as it is read, together
//! with what lies around it.
//!
//! An *offset* counts the bytes of both streams, in the order in which they were released for reading.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::secrets::{CONTEXT_BYTES, Masker};

/// Kept beyond each cut, so that a secret that lies across one is found whole.
const MARGIN_BYTES: u64 = CONTEXT_BYTES;
/// No program's output buffer is smaller.
const MIN_BUFFER_BYTES: u64 = 1 << 10;
const MAX_UNFINISHED_BYTES: u64 = 4 << 10;
/// A cut moves this far at most, to fall between lines.
const MAX_LINE_BYTES: u64 = 512;
const MAX_MARKS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Stream {
    Stdout,
    Stderr,
}

/// Takes the bytes that a command has printed.
pub(super) type Sink<'a> = &'a mut dyn FnMut(Stream, &[u8]);

/// A position in stdout, and one in stderr.
pub(super) type Position = [u64; 2];

pub(super) struct Capture {
    streams: [Kept; 2],
    /// From one to the next, stdout comes before stderr. The last is as far as the output may be read.
    marks: Vec<Position>,
}

/// A part of the output, masked.
#[derive(Default)]
pub(crate) struct Page {
    pub stdout: String,
    pub stderr: String,
    /// Something was left out: from its middle, or after its end.
    pub is_cut: bool,
    /// Where it ends.
    pub next_offset: u64,
}

/// The start and the end of one stream.
struct Kept {
    /// For each of those, without its margin.
    max_bytes_each: u64,
    head: Vec<u8>,
    /// The last of the bytes that come after `head`.
    tail: VecDeque<u8>,
    total: u64,
}

impl Kept {
    fn add(&mut self, bytes: &[u8]) {
        let room = (self.max_bytes_each + MARGIN_BYTES) as usize;
        let (for_head, for_tail) = bytes.split_at(bytes.len().min(room - self.head.len()));
        self.total += bytes.len() as u64;
        self.head.extend(for_head);
        self.tail.drain(
            ..(self.tail.len() + for_tail.len())
                .saturating_sub(room)
                .min(self.tail.len()),
        );
        self.tail.extend(for_tail);
    }

    /// What cannot be shown.
    fn gap(&self) -> Range<u64> {
        let each = self.max_bytes_each;
        each..self.total.saturating_sub(each).max(each)
    }

    fn byte(&self, at: u64) -> Option<u8> {
        let in_tail = || {
            self.tail
                .get(at.checked_sub(self.total - self.tail.len() as u64)? as usize)
        };
        self.head.get(at as usize).or_else(in_tail).copied()
    }

    /// The latest start of a line at or before `at` and after `floor`, if one is near.
    fn line_start(&self, at: u64, floor: u64) -> Option<u64> {
        (floor + 1..=at)
            .rev()
            .find(|at| matches!(self.byte(at - 1), Some(b'\n' | b'\r')))
    }

    fn is_inside_character(&self, at: u64) -> bool {
        self.byte(at).is_some_and(|byte| byte & 0xc0 == 0x80)
    }

    /// A place to cut at or shortly before `at`, and after `floor`: between lines, or else between characters.
    fn cut_near(&self, at: u64, floor: u64) -> u64 {
        self.line_start(at, floor.max(at.saturating_sub(MAX_LINE_BYTES)))
            .or_else(|| (floor + 1..=at).rev().take(4).find(|at| !self.is_inside_character(*at)))
            .unwrap_or(at)
    }

    /// `range` must not reach into the gap.
    fn text(&self, range: Range<u64>, masker: Option<&Masker>) -> String {
        if range.is_empty() {
            return String::new();
        }
        let margin = if masker.is_some() { MARGIN_BYTES } else { 0 };
        // The search for secrets in UTF-16 needs an even start.
        let starts = (range.start.saturating_sub(margin)..range.start).filter(|at| at % 2 == 0);
        let start = starts
            .rev()
            .take_while(|at| self.byte(*at).is_some())
            .last()
            .unwrap_or(range.start);
        let bytes: Vec<u8> = (start..range.end + margin).map_while(|at| self.byte(at)).collect();
        let range = (range.start - start) as usize..((range.end - start) as usize).min(bytes.len());
        let shown = match masker {
            Some(masker) => masked(masker, &bytes, range),
            None => bytes.get(range).unwrap_or_default().to_vec(),
        };
        String::from_utf8_lossy(&shown).into_owned()
    }
}

/// A colour code in or just before a secret would hide its shape. So output with a secret in it loses its colours.
fn masked(masker: &Masker, bytes: &[u8], range: Range<usize>) -> Vec<u8> {
    static COLOUR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;:]*[mK]").ok());
    if memchr::memchr(0x1b, bytes).is_some()
        && let Some(colour) = &*COLOUR
    {
        // The agent chooses the cuts, so one may fall inside a code.
        let codes: Vec<_> = colour.find_iter(bytes).map(|code| code.range()).collect();
        let without_codes = |at: usize| {
            at - codes
                .iter()
                .map(|code| code.end.min(at) - code.start.min(at))
                .sum::<usize>()
        };
        let wanted = without_codes(range.start)..without_codes(range.end);
        let uncoloured = colour.replace_all(bytes, b"");
        let plain = masker.mask_part(&uncoloured, wanted.clone());
        if uncoloured.get(wanted) != Some(&plain) {
            return plain;
        }
    }
    masker.mask_part(bytes, range)
}

fn offset_of([stdout, stderr]: Position) -> u64 {
    stdout + stderr
}

impl Capture {
    /// It keeps `max_bytes` of each stream.
    pub(super) fn new(max_bytes: usize) -> Self {
        let kept = || Kept {
            max_bytes_each: max_bytes as u64 / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
        };
        Self {
            streams: [kept(), kept()],
            marks: vec![Position::default()],
        }
    }

    pub(super) fn add(&mut self, stream: Stream, bytes: &[u8]) {
        let [stdout, stderr] = &mut self.streams;
        match stream {
            Stream::Stdout => stdout.add(bytes),
            Stream::Stderr => stderr.add(bytes),
        }
    }

    pub(super) fn bytes_in_memory(&self) -> usize {
        self.streams.iter().map(|kept| kept.head.len() + kept.tail.len()).sum()
    }

    pub(super) fn end(&self) -> Position {
        self.streams.each_ref().map(|kept| kept.total)
    }

    /// The end of the last whole line of each stream. A program's buffer may end in the first half of a secret, which
    /// nothing would recognise. A program that `is_running` may print the rest later.
    pub(super) fn end_of_lines(&self, is_running: bool) -> Position {
        self.streams.each_ref().map(|kept| {
            let floor = kept.total.saturating_sub(MAX_UNFINISHED_BYTES);
            match kept.total {
                ..MIN_BUFFER_BYTES if !is_running => kept.total,
                total => kept.line_start(total, floor).unwrap_or(floor),
            }
        })
    }

    fn released(&self) -> Position {
        self.marks.last().copied().unwrap_or_default()
    }

    /// The offset of the end of what may be read.
    pub(super) fn length(&self) -> u64 {
        offset_of(self.released())
    }

    /// Lets the output be read up to here.
    pub(super) fn release(&mut self, [stdout, stderr]: Position) {
        let [last_stdout, last_stderr] = self.released();
        let mark = [stdout.max(last_stdout), stderr.max(last_stderr)];
        if let [.., [_, earlier_stderr], _] = self.marks[..]
            && (earlier_stderr == last_stderr || stdout <= last_stdout || self.marks.len() >= MAX_MARKS)
        {
            self.marks.pop();
        }
        self.marks.push(mark);
    }

    fn position_at(&self, offset: u64) -> Position {
        let next = self.marks.partition_point(|mark| offset_of(*mark) <= offset);
        match self.marks.get(next.saturating_sub(1)..=next) {
            Some(&[[_, stderr], [next_stdout, _]]) => {
                let stdout = next_stdout.min(offset - stderr);
                [stdout, offset - stdout]
            }
            _ => self.released(),
        }
    }

    /// The offset of the byte at `at` of the stream with this index.
    fn offset_in(&self, stream: usize, at: u64) -> u64 {
        let next = self
            .marks
            .partition_point(|mark| mark.get(stream).is_some_and(|end| *end <= at));
        match self.marks.get(next.saturating_sub(1)..=next) {
            Some(&[[_, stderr], _]) if stream == 0 => at + stderr,
            Some(&[_, [next_stdout, _]]) => next_stdout + at,
            _ => self.length(),
        }
    }

    /// All that is released from `offset` on, with the middle of each stream cut so that about `max_bytes` are left.
    pub(super) fn ends(&self, offset: u64, max_bytes: u64, masker: Option<&Masker>) -> Page {
        let [from, to] = [self.position_at(offset), self.released()];
        let [stdout, stderr] = [from[0]..to[0], from[1]..to[1]];
        // Each stream gets half, and whatever the other leaves.
        let share = |other: &Range<u64>| max_bytes - (other.end - other.start).min(max_bytes / 2);
        let mut is_cut = false;
        let mut text = |index, kept: &Kept, range: Range<u64>, max_bytes: u64| {
            let gap = kept.gap();
            let is_whole = gap.is_empty() || gap.end <= range.start || range.end <= gap.start;
            if is_whole && range.end - range.start <= max_bytes {
                return kept.text(range, masker);
            }
            is_cut = true;
            let mut head_end = (range.start + max_bytes / 2).min(range.end);
            let mut tail_start = range.end.saturating_sub(max_bytes / 2);
            if !is_whole {
                head_end = head_end.min(gap.start).max(range.start);
                tail_start = tail_start.max(gap.end).min(range.end);
            }
            let head_end = kept.cut_near(head_end, range.start);
            let tail_start = kept.cut_near(tail_start, if is_whole { head_end } else { gap.end });
            format!(
                "{}\n[… {} bytes cut; command_output has them from offset {} …]\n{}",
                kept.text(range.start..head_end, masker),
                tail_start - head_end,
                self.offset_in(index, head_end),
                kept.text(tail_start..range.end, masker)
            )
        };
        Page {
            stdout: text(0, &self.streams[0], stdout.clone(), share(&stderr)),
            stderr: text(1, &self.streams[1], stderr, share(&stdout)),
            is_cut,
            next_offset: self.length(),
        }
    }

    /// What follows `offset`, up to about `max_bytes`. A part that was not kept is passed over with a note.
    pub(super) fn page(&self, offset: u64, max_bytes: u64, masker: Option<&Masker>) -> Page {
        let from = self.position_at(offset);
        let mut end = offset_of(from);
        let [stdout, stderr] = &self.streams;
        let shown = |kept: &Kept, from: u64, to: u64| {
            to - from - kept.gap().end.min(to).saturating_sub(kept.gap().start.max(from))
        };
        // What was not kept takes no room.
        let mut step = self.length() - end;
        while step > 0 {
            let to = self.position_at(end + step);
            if end + step <= self.length() && shown(stdout, from[0], to[0]) + shown(stderr, from[1], to[1]) <= max_bytes
            {
                end += step;
            } else {
                step /= 2;
            }
        }
        if end < self.length() {
            // The cut falls in the stream that has the next byte.
            let [at, after] = [end, end + 1].map(|offset| self.position_at(offset));
            let (index, kept, at, floor) = match at[0] < after[0] {
                true => (0, &self.streams[0], at[0], from[0]),
                false => (1, &self.streams[1], at[1], from[1]),
            };
            let cut = kept.cut_near(at, floor);
            let before_stream = self.offset_in(index, floor);
            // If not even one of its characters fits, the page ends with what it has of the other stream.
            end = match kept.is_inside_character(cut) && before_stream > offset_of(from) {
                true => before_stream,
                false => self.offset_in(index, cut),
            };
        }
        let to = self.position_at(end);
        let text = |kept: &Kept, range: Range<u64>| {
            let gap = kept.gap();
            let lost = gap.start.max(range.start)..gap.end.min(range.end);
            if lost.is_empty() {
                return kept.text(range, masker);
            }
            format!(
                "{}\n[… {} bytes were not kept (--exec-max-output); redirect such output to a file …]\n{}",
                kept.text(range.start..lost.start, masker),
                lost.end - lost.start,
                kept.text(lost.end..range.end, masker)
            )
        };
        Page {
            stdout: text(&self.streams[0], from[0]..to[0]),
            stderr: text(&self.streams[1], from[1]..to[1]),
            is_cut: end < self.length(),
            next_offset: end,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Default::default() })]

        #[test]
        fn pages_add_up_to_each_stream(prints in prop::collection::vec((any::<bool>(), "[aé€\n]{0,40}", any::<bool>()), 0..30), size in 8_u64..64) {
            let mut capture = Capture::new(1 << 20);
            let mut printed = [String::new(), String::new()];
            for (is_error, text, is_released) in &prints {
                capture.add(if *is_error { Stream::Stderr } else { Stream::Stdout }, text.as_bytes());
                printed[usize::from(*is_error)] += text;
                if *is_released {
                    capture.release(capture.end_of_lines(true));
                }
            }
            capture.release(capture.end());
            let mut read = [String::new(), String::new()];
            let mut offset = 0;
            while offset < capture.length() {
                let page = capture.page(offset, size, None);
                prop_assert!(page.next_offset > offset && page.next_offset <= offset + size);
                read[0] += &page.stdout;
                read[1] += &page.stderr;
                offset = page.next_offset;
            }
            prop_assert_eq!(read, printed);
        }
    }
}
