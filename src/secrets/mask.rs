//! Decides which bytes of a text are hidden, and what stands in their place.
//!
//! A mask never spans a line break: a private key gets one for each line. So masking keeps line numbers, and an agent
//! may change line endings or indentation and still write the masks back.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::detect::{Detector, is_guessable};
use super::format::Format;
use super::key::{MaskKey, could_overlap_mask};
use super::known::KnownValues;
use super::width::Width;

/// What a gateway masks with.
pub(crate) struct Secrets {
    pub detector: Detector,
    pub key: MaskKey,
}

/// Where a text comes from. A value that can be guessed gets another id in each origin. Otherwise an agent could write
/// its guesses to a file of its own, and compare their masks with the one that it is after.
#[derive(Clone)]
pub(crate) enum Origin {
    File(PathBuf),
    CommandOutput,
    /// An error, a record, a diagnostic or a request for approval.
    Message,
}

/// Masks texts of one origin.
#[derive(Clone)]
pub(crate) struct Masker<'a> {
    secrets: &'a Secrets,
    origin: Origin,
    format: Format,
    known: Vec<Arc<KnownValues>>,
}

/// The bytes that one mask hides.
#[derive(Clone)]
pub(super) struct Span {
    pub range: Range<usize>,
    pub kind: Arc<str>,
    pub width: Width,
}

impl Secrets {
    pub(crate) fn masker(&self, origin: Origin, known: Vec<Arc<KnownValues>>) -> Masker<'_> {
        Masker {
            secrets: self,
            format: match &origin {
                Origin::File(path) => Format::of(path),
                Origin::CommandOutput | Origin::Message => Format::Mixed,
            },
            origin,
            known,
        }
    }

    /// If not, masked text holds `term` only where the stored text does.
    pub(crate) fn could_overlap_mask(&self, term: &str) -> bool {
        could_overlap_mask(term, self.detector.kinds())
    }
}

/// Whether it is neither a space, a quote nor special to a shell.
pub(super) fn is_plain_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-+/=.,:@%~".contains(&byte)
}

impl Origin {
    fn as_bytes(&self) -> &[u8] {
        match self {
            Self::File(path) => path.as_os_str().as_encoded_bytes(),
            Self::CommandOutput => b"command output",
            Self::Message => b"message",
        }
    }
}

impl<'a> Masker<'a> {
    pub(crate) fn key(&self) -> &'a MaskKey {
        &self.secrets.key
    }

    /// The same, for text that is derived from the origin's bytes.
    pub(crate) fn with_format(self, format: Format) -> Self {
        Self { format, ..self }
    }

    /// The same, which also hides `values`.
    pub(crate) fn with_known(mut self, values: Arc<KnownValues>) -> Self {
        self.known.push(values);
        self
    }

    /// Whether `other` is sure to hide all that this hides, without a look at the text.
    pub(crate) fn hides_no_more_than(&self, other: &Self) -> bool {
        let is_shared = |ours| other.known.iter().any(|theirs| Arc::ptr_eq(ours, theirs));
        self.format == other.format && self.known.iter().all(is_shared)
    }

    pub(crate) fn mask_text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask_text_where(text, |_| true)
    }

    /// For text that an agent wrote and a person judges. Only a single word without shell characters is masked, so that
    /// no code can pass as a password.
    pub(crate) fn mask_agent_text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.mask_text_where(text, |value| value.iter().copied().all(is_plain_byte))
    }

    /// The same, for text that takes the place of `old`. The secrets that were there already stay masked.
    pub(crate) fn mask_agent_change<'t>(&self, old: &str, text: &'t str) -> Cow<'t, str> {
        let spans = self.spans(old.as_bytes());
        let known: HashSet<&[u8]> = spans
            .into_iter()
            .filter_map(|span| old.as_bytes().get(span.range))
            .collect();
        self.mask_text_where(text, |value| {
            known.contains(value) || value.iter().copied().all(is_plain_byte)
        })
    }

    fn mask_text_where<'t>(&self, text: &'t str, is_masked: impl Fn(&[u8]) -> bool) -> Cow<'t, str> {
        let bytes = text.as_bytes();
        let mut spans = self.spans(bytes);
        spans.retain(|span| bytes.get(span.range.clone()).is_some_and(&is_masked));
        if spans.is_empty() {
            return text.into();
        }
        let masked = self.replace(bytes, 0..bytes.len(), &spans);
        String::from_utf8_lossy(&masked).into_owned().into()
    }

    /// The bytes at `range`, masked. A secret that lies across either end gets its whole mask. `bytes` must begin at an
    /// even offset of their stream.
    pub(crate) fn mask_part(&self, bytes: &[u8], range: Range<usize>) -> Vec<u8> {
        let mut spans = self.spans(bytes);
        spans.retain(|span| span.range.start < range.end && range.start < span.range.end);
        let start = spans
            .first()
            .map_or(range.start, |first| first.range.start.min(range.start));
        let end = spans.last().map_or(range.end, |last| last.range.end.max(range.end));
        self.replace(bytes, start..end, &spans)
    }

    /// The bytes at `range`, with a mask for each of `spans`, which lie in it in order.
    #[expect(clippy::indexing_slicing, reason = "the spans were found in these bytes")]
    pub(super) fn replace(&self, bytes: &[u8], range: Range<usize>, spans: &[Span]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(range.len());
        let mut copied = range.start;
        for span in spans {
            masked.extend(&bytes[copied..span.range.start]);
            let mask = self.mask_from(&self.origin, span, &bytes[span.range.clone()]);
            masked.extend(span.width.encode(&mask));
            copied = span.range.end;
        }
        masked.extend(&bytes[copied..range.end]);
        masked
    }

    /// The masks that an agent may have seen for `stored`: in a read of its file, and in a command's output.
    pub(super) fn masks_of(&self, span: &Span, stored: &[u8]) -> [String; 2] {
        [&self.origin, &Origin::CommandOutput].map(|origin| self.mask_from(origin, span, stored))
    }

    fn mask_from(&self, origin: &Origin, span: &Span, stored: &[u8]) -> String {
        let value = span.width.decode(stored);
        let origin = if is_guessable(&value) { origin.as_bytes() } else { &[] };
        self.key().mask(&span.kind, origin, &value)
    }

    /// In order and apart. `bytes` must begin at an even offset of their file.
    pub(super) fn spans(&self, bytes: &[u8]) -> Vec<Span> {
        let mut spans = Vec::new();
        for width in Width::possible_in(bytes) {
            let text = width.narrow(bytes);
            let mut findings = self.secrets.detector.find(&text, self.format);
            findings.extend(self.known.iter().flat_map(|known| known.find(&text)));
            if findings.is_empty() {
                continue;
            }
            // Text may be masked twice, as when an error quotes a masked line.
            let masks = self.key().masks_in(&text);
            for finding in findings {
                let parts = outside(finding.range, &masks).flat_map(|part| lines(&text, part));
                spans.extend(parts.map(|part| Span {
                    range: part.start * width.bytes()..part.end * width.bytes(),
                    kind: Arc::clone(&finding.kind),
                    width,
                }));
            }
        }
        merge(spans)
    }
}

impl KnownValues {
    /// Each of the values that `bytes` hold, as it is written there. `bytes` must begin at an even offset of their stream.
    pub(crate) fn found_in(&self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut found = Vec::new();
        for width in Width::possible_in(bytes) {
            for finding in self.find(&width.narrow(bytes)) {
                let stored = bytes.get(finding.range.start * width.bytes()..finding.range.end * width.bytes());
                found.extend(stored.map(|stored| width.decode(stored).into_owned()));
            }
        }
        found
    }
}

/// The parts of `range` that none of the sorted `holes` covers.
fn outside(range: Range<usize>, holes: &[Range<usize>]) -> impl Iterator<Item = Range<usize>> {
    let from_first = holes.split_at(holes.partition_point(|hole| hole.end <= range.start)).1;
    let within = from_first.iter().take_while(move |hole| hole.start < range.end);
    let starts = std::iter::once(range.start).chain(within.clone().map(|hole| hole.end));
    let ends = within.map(|hole| hole.start).chain([range.end]);
    starts.zip(ends).map(|(start, end)| start..end)
}

/// What each line has of `range`, without the space around it.
fn lines(text: &[u8], range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut next = range.start;
    let part = text.get(range).unwrap_or_default();
    part.split(|byte| matches!(byte, b'\n' | b'\r'))
        .filter_map(move |line| {
            let start = next + line.len() - line.trim_ascii_start().len();
            next += line.len() + 1;
            Some(start..start + line.trim_ascii().len()).filter(|range| !range.is_empty())
        })
}

/// Joins spans that overlap. The first and longest gives the kind, and a rule's kind comes before a known value's.
fn merge(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_by_key(|span| (span.range.start, std::cmp::Reverse(span.range.end)));
    spans.dedup_by(|next, first| {
        let overlaps = next.range.start < first.range.end;
        if overlaps {
            first.range.end = first.range.end.max(next.range.end);
        }
        overlaps
    });
    spans
}
