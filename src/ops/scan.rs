//! Finds the matching lines of one file with ripgrep's searcher, in flat memory even if the file
//! is a single line.

use std::io::{self, Read};

use grep_matcher::Matcher;
use grep_regex::RegexMatcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use memchr::{memchr, memrchr};

use super::binary;
use super::charset::Charset;
use super::decode::{Decoded, Lf};
use super::pattern::Pattern;
use super::prefilter::Prefilter;
use super::required_words::required_words;
use super::resume::{self, Place};
use crate::base::control::CallControl;
use crate::base::digest::BLOCK;
use crate::base::failure::{Code, Outcome};
use crate::workspace::ReadPermit;

/// A line longer than this is searched in windows that overlap by an eighth.
const MAX_WINDOW_BYTES: usize = 4 << 20;
/// How much of a line is shown.
const MAX_SHOWN_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Query {
    pattern: Pattern,
    prefilter: Option<Prefilter>,
    pub(super) charset: Charset,
    is_regex: bool,
    term: String,
    ignore_case: bool,
    /// Whether the term is beyond ASCII, and so has other bytes in a file of another charset.
    depends_on_charset: bool,
}

impl Query {
    pub(crate) fn new(term: &str, is_regex: bool, ignore_case: bool, charset: Charset) -> Outcome<Self> {
        if term.contains(['\n', '\r']) {
            let message =
                "Argument 'search_term' holds a line break, but search is per line. Search for one line of it.";
            return Err(Code::Validation.because("bad_search_term", message));
        }
        Ok(Self {
            pattern: Pattern::new(term, is_regex, ignore_case)?,
            prefilter: Prefilter::new(term).filter(|_| ignore_case && !is_regex),
            charset,
            is_regex,
            term: term.into(),
            ignore_case,
            depends_on_charset: !term.is_ascii(),
        })
    }

    /// A query that matches a file as stored wherever this one matches it with its secrets masked. `None` if only
    /// masking the file can tell.
    pub(super) fn for_stored_text(&self, could_overlap_mask: impl Fn(&str) -> bool) -> Option<Self> {
        // Another charset could read the bytes of a mask as any characters.
        if self.charset != Charset::default() {
            return None;
        }
        let words = required_words(&self.term, self.is_regex, could_overlap_mask)?;
        let query = match words.as_slice() {
            [word] => Self::new(word, false, self.ignore_case, self.charset),
            _ => {
                let choice = Vec::from_iter(words.iter().map(|word| regex::escape(word))).join("|");
                Self::new(&choice, true, self.ignore_case, self.charset)
            }
        };
        query.ok().map(|query| Self {
            depends_on_charset: self.depends_on_charset,
            ..query
        })
    }
}

/// Receives a file's lines in order. Each method returns whether to go on.
pub(super) trait LineSink {
    /// If not, plain text is found the same whatever the line endings are.
    const NEEDS_LINES: bool = true;
    /// Whole lines without a match, each with its LF unless it is the file's last.
    fn unmatched_lines(&mut self, lines: &[u8], at_end: bool) -> bool;
    /// A line that matches, or one too long to pass to `unmatched_lines`.
    fn line(&mut self, matches: bool, shown: &dyn Fn() -> String) -> bool;
}

/// One thread's search state.
pub(super) struct Scanner<'a> {
    query: Query,
    control: &'a CallControl,
    searcher: Searcher,
    buffer: Vec<u8>,
    /// Reject bytes that do not fit the charset, rather than search around them.
    strict: bool,
    /// Whether the last file had such bytes, and they could be the term.
    pub may_have_missed: bool,
}

#[expect(
    clippy::indexing_slicing,
    reason = "offsets come from reads into the buffer and matches in it"
)]
impl<'a> Scanner<'a> {
    pub(super) fn new(query: &Query, strict: bool, control: &'a CallControl) -> Self {
        Self {
            query: query.clone(),
            control,
            searcher: SearcherBuilder::new().line_number(false).bom_sniffing(false).build(),
            buffer: vec![0; BLOCK],
            strict,
            may_have_missed: false,
        }
    }

    /// Returns false for a binary file.
    pub(super) fn scan(&mut self, file: impl Read, sink: &mut impl LineSink) -> io::Result<bool> {
        self.scan_text(file, binary::PROBE_BYTES, sink)
    }

    /// The same from `place` on. A file that an earlier page began is not binary.
    pub(super) fn scan_from(
        &mut self,
        file: &mut ReadPermit,
        place: &Place,
        sink: &mut impl LineSink,
    ) -> io::Result<bool> {
        if place.is_start() {
            return self.scan(file, sink);
        }
        let rest = resume::rest_from(file, self.query.charset, place)?;
        self.scan_text(rest, 0, sink)
    }

    fn scan_text<L: LineSink>(&mut self, file: impl Read, probe_bytes: usize, sink: &mut L) -> io::Result<bool> {
        let mut text = Lf::new(Decoded::new(file, self.query.charset));
        text.is_on = L::NEEDS_LINES || self.query.is_regex;
        self.may_have_missed = false;
        let mut filled = self.fill(&mut text, 0)?;
        if memchr(0, &self.buffer[..filled.min(probe_bytes)]).is_some() {
            return Ok(false);
        }
        while filled > 0 {
            let at_end = filled < self.buffer.len();
            let whole = if at_end {
                Some(filled)
            } else {
                memrchr(b'\n', &self.buffer).map(|at| at + 1)
            };
            let used = match whole {
                Some(end) => {
                    if (self.strict || self.query.depends_on_charset) && str::from_utf8(&self.buffer[..end]).is_err() {
                        if self.strict {
                            return Err(text.inner.charset.mismatch().into());
                        }
                        self.may_have_missed = true;
                    }
                    self.search(end, at_end, sink)?.then_some(end)
                }
                None if self.buffer.len() < MAX_WINDOW_BYTES => {
                    self.buffer.resize(self.buffer.len() * 2, 0);
                    Some(0)
                }
                None => self.long_line(&mut text, &mut filled, sink)?,
            };
            let Some(used) = used else { break };
            self.buffer.copy_within(used..filled, 0);
            filled = self.fill(&mut text, filled - used)?;
        }
        Ok(true)
    }

    /// Reads until the buffer is full or the file ends.
    fn fill(&mut self, text: &mut impl Read, mut filled: usize) -> io::Result<usize> {
        while filled < self.buffer.len() {
            match text.read(&mut self.buffer[filled..])? {
                0 => break,
                length => filled += length,
            }
        }
        Ok(filled)
    }

    /// Searches the whole lines before `end`, in pieces small enough for the regex engine to finish soon.
    fn search(&mut self, end: usize, at_end: bool, sink: &mut impl LineSink) -> io::Result<bool> {
        let pattern = &self.query.pattern;
        let mut rest = &self.buffer[..end];
        if self
            .query
            .prefilter
            .as_ref()
            .is_some_and(|prefilter| !prefilter.passes(rest))
        {
            return Ok(sink.unmatched_lines(rest, at_end));
        }
        let mut go_on = true;
        while go_on && !rest.is_empty() {
            let safe = if rest.len() <= pattern.safe_bytes {
                Some(rest.len())
            } else {
                memrchr(b'\n', &rest[..pattern.safe_bytes]).map(|at| at + 1)
            };
            if let Some(length) = safe {
                self.control.check()?;
                let lines = rest.split_off(..length).unwrap_or_default();
                let mut adapter = SinkAdapter {
                    lines,
                    matcher: &pattern.matcher,
                    sink,
                    reported: 0,
                    go_on: true,
                };
                self.searcher.search_slice(&pattern.matcher, lines, &mut adapter)?;
                go_on = adapter.go_on
                    && adapter
                        .sink
                        .unmatched_lines(&lines[adapter.reported..], at_end && rest.is_empty());
            } else {
                let (line, after) = rest.split_at(memchr(b'\n', rest).unwrap_or(rest.len()));
                let found = pattern.find(line, 0, self.control)?;
                go_on = sink.line(found.is_some(), &|| {
                    excerpt(line, found.as_ref().map_or(0, |found| found.start))
                });
                rest = after.get(1..).unwrap_or_default();
            }
        }
        Ok(go_on)
    }

    /// Consumes a line that overflows the buffer. Returns where the next one starts, if wanted.
    fn long_line(
        &mut self,
        text: &mut impl Read,
        filled: &mut usize,
        sink: &mut impl LineSink,
    ) -> io::Result<Option<usize>> {
        const OVERLAP: usize = MAX_WINDOW_BYTES / 8;
        let mut shown = excerpt(&self.buffer, 0);
        let mut matches = false;
        let mut from = 0;
        loop {
            let newline = memchr(b'\n', &self.buffer[..*filled]);
            let window = &self.buffer[..newline.unwrap_or(*filled)];
            let is_last = window.len() < self.buffer.len();
            // A window's edges are not the line's, so `^` and `$` must not match there: later
            // windows are searched from a few bytes in, and a match must end before the edge.
            let found = if matches {
                None
            } else {
                self.query.pattern.find(window, from, self.control)?
            };
            if let Some(found) = found.filter(|found| is_last || found.end + 4 < window.len()) {
                shown = cut(window, found.start, from > 0, !is_last);
                matches = true;
            }
            if is_last {
                return Ok(sink
                    .line(matches, &|| shown.clone())
                    .then(|| newline.map_or(*filled, |at| at + 1)));
            }
            self.buffer.copy_within(*filled - OVERLAP.., 0);
            *filled = self.fill(text, OVERLAP)?;
            from = 4;
        }
    }
}

/// Passes the searcher's matches, and the lines between them, to a [`LineSink`].
struct SinkAdapter<'a, L> {
    lines: &'a [u8],
    matcher: &'a RegexMatcher,
    sink: &'a mut L,
    reported: usize,
    go_on: bool,
}

impl<L: LineSink> Sink for SinkAdapter<'_, L> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let start = found.absolute_byte_offset() as usize;
        let line = found.bytes().strip_suffix(b"\n").unwrap_or(found.bytes());
        let at = || self.matcher.find(line).ok().flatten().map_or(0, |found| found.start());
        let shown = || excerpt(line, if line.len() > MAX_SHOWN_BYTES { at() } else { 0 });
        let before = self.lines.get(self.reported..start).unwrap_or_default();
        self.go_on = self.sink.unmatched_lines(before, false) && self.sink.line(true, &shown);
        self.reported = start + found.bytes().len();
        Ok(self.go_on)
    }
}

/// A line as shown: whole, or cut around the byte `at`.
pub(super) fn excerpt(line: &[u8], at: usize) -> String {
    cut(line, at, false, false)
}

fn cut(part: &[u8], at: usize, more_before: bool, more_after: bool) -> String {
    let inside_character = |at: usize| part.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let boundary = |at: usize| {
        (at..at + 3)
            .find(|&at| !inside_character(at))
            .unwrap_or(at + 3)
            .min(part.len())
    };
    let start = if part.len() > MAX_SHOWN_BYTES || more_before {
        boundary(at.saturating_sub(MAX_SHOWN_BYTES / 4))
    } else {
        0
    };
    let end = boundary(start + MAX_SHOWN_BYTES);
    let mark = |is_cut| if is_cut { "[… line cut …]" } else { "" };
    let text = String::from_utf8_lossy(part.get(start..end).unwrap_or_default());
    format!(
        "{}{text}{}",
        mark(more_before || start > 0),
        mark(more_after || end < part.len())
    )
}
