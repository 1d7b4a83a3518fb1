//! Finds given values in a text: as they are, in base64, in a URL or in a JSON string.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::detect::{Finding, KNOWN_VALUE, MAX_FINDING_BYTES, for_each_long_word, is_base64, is_guessable};
use super::format::is_listed;

/// A shorter value would be found all over ordinary text.
const MIN_VALUE_BYTES: usize = 4;
/// A shorter value counts only as a whole word, and not in base64.
const MIN_EMBEDDED_BYTES: usize = 6;
const COMMON_VALUES: &str = "true false null none localhost production development test debug info warn error";
/// A longer value is looked for in pieces. Escaping makes one up to six times as long.
const MAX_PIECE_BYTES: usize = MAX_FINDING_BYTES / 8;
/// Encoders wrap base64 at 60, 64 or 76 characters.
const MIN_WRAPPED_BYTES: usize = 60;
const GRAM_BYTES: usize = 8;
const MAX_STRIDE: usize = 16;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// What the usual encoders escape: those of RFC 3986, of Python's `quote`, of `encodeURIComponent` and of forms.
const URL_ESCAPES: [&AsciiSet; 4] = [
    UNRESERVED,
    &UNRESERVED.remove(b'/'),
    &UNRESERVED
        .remove(b'!')
        .remove(b'*')
        .remove(b'\'')
        .remove(b'(')
        .remove(b')'),
    &UNRESERVED.remove(b'*').add(b'~'),
];

pub(crate) struct KnownValues {
    forms: Vec<Form>,
    longest: usize,
    /// `None` if some form is too short for it.
    sampler: Option<Sampler>,
    /// Built when a text first comes close to a value.
    automaton: OnceLock<AhoCorasick>,
}

/// One way in which a value is written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Form {
    bytes: Vec<u8>,
    /// In base64, the character before may hold some bits of the value.
    shares_start: bool,
    shares_end: bool,
    is_base64: bool,
}

impl KnownValues {
    /// Only those of `values` that are too long and random to guess. Masking another would confirm a guess.
    pub(crate) fn unguessable(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self::all(values.into_iter().filter(|value| !is_guessable(value)))
    }

    /// Short values too, but for those such as `1` and `true`, which ordinary text is full of.
    pub(crate) fn all(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut forms = BTreeSet::new();
        for value in values {
            if value.trim_ascii().len() >= MIN_VALUE_BYTES && !is_listed(COMMON_VALUES, &value) {
                let piece_bytes = value.len().div_ceil(value.len().div_ceil(MAX_PIECE_BYTES));
                forms.extend(value.chunks(piece_bytes).flat_map(forms_of));
            }
        }
        let forms = Vec::from_iter(forms);
        Self {
            longest: forms.iter().map(|form| form.bytes.len()).max().unwrap_or(0),
            sampler: Sampler::new(&forms),
            forms,
            automaton: OnceLock::new(),
        }
    }

    pub(super) fn find(&self, text: &[u8]) -> Vec<Finding> {
        if self.forms.is_empty() {
            return Vec::new();
        }
        let mut ranges = self.ranges_in(text);
        for lines in wrapped_blocks(text) {
            ranges.extend(self.ranges_across(text, &lines));
        }
        ranges
            .into_iter()
            .map(|range| Finding::new(range, KNOWN_VALUE))
            .collect()
    }

    fn ranges_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let parts = match &self.sampler {
            Some(sampler) => sampler.likely_parts(text, self.longest),
            None => std::iter::once(0..text.len()).collect(),
        };
        let mut ranges = Vec::new();
        for part in parts {
            for found in self.automaton().find_overlapping_iter(Input::new(text).span(part)) {
                let form = self.forms.get(found.pattern().as_usize());
                let range = form.and_then(|form| form.whole_range(text, found.range()));
                // Several forms of one value match at one place.
                if range.as_ref() != ranges.last() {
                    ranges.extend(range);
                }
            }
        }
        ranges
    }

    /// What `lines` hold when they are joined.
    fn ranges_across(&self, text: &[u8], lines: &[Range<usize>]) -> Vec<Range<usize>> {
        let mut joined = Vec::new();
        // For each line, where it begins in `joined` and in `text`.
        let mut starts = Vec::new();
        for line in lines {
            starts.push((joined.len(), line.start));
            joined.extend_from_slice(text.get(line.clone()).unwrap_or_default());
        }
        let in_text = |at: usize| {
            let earlier = starts.split_at(starts.partition_point(|start| start.0 <= at)).0;
            earlier
                .last()
                .map_or(at, |(in_joined, in_text)| in_text + at - in_joined)
        };
        let ranges = self.ranges_in(&joined).into_iter();
        ranges
            .map(|range| in_text(range.start)..in_text(range.end - 1) + 1)
            .collect()
    }

    #[expect(
        clippy::expect_used,
        reason = "only gigabytes of values exceed the automaton's limits"
    )]
    fn automaton(&self) -> &AhoCorasick {
        self.automaton.get_or_init(|| {
            // A DFA would take megabytes.
            let kind = (self.sampler.is_some() || self.longest > 64).then_some(AhoCorasickKind::ContiguousNFA);
            let forms = self.forms.iter().map(|form| &form.bytes);
            let small = AhoCorasick::builder().kind(kind).build(forms.clone());
            small
                .or_else(|_| AhoCorasick::new(forms))
                .expect("the values are few enough")
        })
    }
}

impl Form {
    /// All that a match at `range` gives away, or `None` if it is a chance part of a word.
    fn whole_range(&self, text: &[u8], range: Range<usize>) -> Option<Range<usize>> {
        let byte = |at: usize| text.get(at).copied().unwrap_or(b' ');
        let before = byte(range.start.wrapping_sub(1));
        let after = byte(range.end);
        if self.bytes.len() < MIN_EMBEDDED_BYTES && (before.is_ascii_alphanumeric() || after.is_ascii_alphanumeric()) {
            return None;
        }
        let start = range.start - usize::from(self.shares_start && is_base64(before));
        let end = range.end + usize::from(self.shares_end && is_base64(after));
        let padding = (end..end + 2).take_while(|at| self.is_base64 && byte(*at) == b'=');
        Some(start..end + padding.count())
    }
}

fn forms_of(value: &[u8]) -> Vec<Form> {
    let mut spellings = vec![value.to_vec()];
    spellings.extend(
        url_spellings(value)
            .chain(json_spellings(value))
            .map(String::into_bytes),
    );
    let plain = |bytes| Form {
        bytes,
        shares_start: false,
        shares_end: false,
        is_base64: false,
    };
    let mut forms = Vec::from_iter(spellings.into_iter().map(plain));
    if value.len() >= MIN_EMBEDDED_BYTES {
        forms.extend((0..3).flat_map(|offset| base64_forms(value, offset)));
    }
    forms
}

/// The characters that depend on `value` alone, where `offset` other bytes come before it in a group of three.
fn base64_forms(value: &[u8], offset: usize) -> [Form; 2] {
    let shifted = [&vec![0; offset], value].concat();
    let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
    [STANDARD_NO_PAD, URL_SAFE_NO_PAD].map(|engine| Form {
        bytes: engine.encode(&shifted).get(own.clone()).unwrap_or_default().into(),
        shares_start: offset > 0,
        shares_end: !shifted.len().is_multiple_of(3),
        is_base64: true,
    })
}

fn url_spellings(value: &[u8]) -> impl Iterator<Item = String> {
    URL_ESCAPES.into_iter().flat_map(move |escapes| {
        let upper = percent_encode(value, escapes).to_string();
        let lower_escape = |part: &str| {
            if part.starts_with('%') {
                part.to_lowercase()
            } else {
                part.into()
            }
        };
        let lower: String = percent_encode(value, escapes).map(lower_escape).collect();
        [upper.replace("%20", "+"), lower.replace("%20", "+"), upper, lower]
    })
}

/// As most encoders write it, and as those of PHP, Go and Python do.
fn json_spellings(value: &[u8]) -> impl Iterator<Item = String> {
    let quoted = str::from_utf8(value)
        .ok()
        .and_then(|text| serde_json::to_string(text).ok());
    quoted.into_iter().flat_map(|quoted| {
        let usual = quoted.get(1..quoted.len() - 1).unwrap_or_default();
        let escaping = |is_escaped: fn(char) -> bool| -> String {
            let spell = |c: char| match is_escaped(c) {
                true => c
                    .encode_utf16(&mut [0; 2])
                    .iter()
                    .map(|unit| format!("\\u{unit:04x}"))
                    .collect(),
                false => String::from(c),
            };
            usual.chars().map(spell).collect()
        };
        [
            usual.into(),
            usual.replace('/', "\\/"),
            escaping(|c| matches!(c, '<' | '>' | '&')),
            escaping(|c| !c.is_ascii()),
        ]
    })
}

/// The lines of each block of base64 that an encoder has wrapped.
fn wrapped_blocks(text: &[u8]) -> Vec<Vec<Range<usize>>> {
    let mut blocks: Vec<Vec<Range<usize>>> = Vec::new();
    for_each_long_word(text, &mut |word| {
        let rest = text.get(word.end..).unwrap_or_default();
        if word.len() < MIN_WRAPPED_BYTES || !matches!(rest.first(), Some(b'\n' | b'\r')) {
            return;
        }
        let gap = rest
            .iter()
            .take(80)
            .take_while(|byte| byte.is_ascii_whitespace())
            .count();
        let length = rest
            .iter()
            .skip(gap)
            .take(128)
            .take_while(|byte| is_base64(**byte) || **byte == b'=')
            .count();
        let next = word.end + gap..word.end + gap + length;
        match blocks.last_mut() {
            Some(lines) if lines.last() == Some(&word) => lines.push(next),
            _ => blocks.push(vec![word, next]),
        }
    });
    blocks
}

/// Rules out most of a text by a look at every few bytes. The automaton alone would take several times as long.
struct Sampler {
    stride: usize,
    /// Sorted. Each form's eight bytes from each of its first `stride` offsets, so that a sample falls on one of them.
    grams: Vec<u64>,
    /// Whether any gram has a hash. Its length is a power of two.
    has_hash: Vec<bool>,
}

impl Sampler {
    fn new(forms: &[Form]) -> Option<Self> {
        let shortest = forms.iter().map(|form| form.bytes.len()).min()?;
        let stride = (shortest.checked_sub(GRAM_BYTES)? + 1).min(MAX_STRIDE);
        let windows = forms.iter().flat_map(|form| form.bytes.array_windows().take(stride));
        let grams = Vec::from_iter(BTreeSet::from_iter(windows.map(|gram| u64::from_le_bytes(*gram))));
        let mut has_hash = vec![false; (grams.len() * 32).next_power_of_two().min(1 << 20)];
        for gram in &grams {
            let index = hash(*gram) & (has_hash.len() - 1);
            *has_hash.get_mut(index)? = true;
        }
        Some(Self {
            stride,
            grams,
            has_hash,
        })
    }

    /// The parts of `text` in which a form of up to `longest` bytes may be, in order and apart.
    #[expect(clippy::indexing_slicing, reason = "the hash is cut to the length of its table")]
    fn likely_parts(&self, text: &[u8], longest: usize) -> Vec<Range<usize>> {
        let mut parts: Vec<Range<usize>> = Vec::new();
        let has_hash = self.has_hash.as_slice();
        let mut at = 0;
        while let Some([a, b, c, d, e, f, g, h, ..]) = text.get(at..) {
            let gram = u64::from_le_bytes([*a, *b, *c, *d, *e, *f, *g, *h]);
            if has_hash[hash(gram) & (has_hash.len() - 1)] && self.grams.binary_search(&gram).is_ok() {
                let part = at.saturating_sub(self.stride)..text.len().min(at + longest);
                match parts.last_mut() {
                    Some(last) if last.end >= part.start => last.end = part.end,
                    _ => parts.push(part),
                }
            }
            at += self.stride;
        }
        parts
    }
}

fn hash(gram: u64) -> usize {
    (gram.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44) as usize
}
