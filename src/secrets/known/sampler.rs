//! Rules out most of a text by a look at every few bytes. An automaton alone would take several times as long.

use std::collections::BTreeSet;
use std::ops::Range;

use super::form::Form;

const GRAM_BYTES: usize = 8;
const MAX_STRIDE: usize = 16;

pub(super) struct Sampler {
    stride: usize,
    /// Sorted. Each form's eight bytes from each of its first `stride` offsets, so that a sample falls on one of them.
    grams: Vec<u64>,
    /// Whether any gram has a hash. Its length is a power of two.
    has_hash: Vec<bool>,
}

impl Sampler {
    pub(super) fn new(forms: &[Form]) -> Option<Self> {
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
    pub(super) fn likely_parts(&self, text: &[u8], longest: usize) -> Vec<Range<usize>> {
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
