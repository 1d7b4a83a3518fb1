//! Finds the secrets of a file of any size in flat memory, and from any point in it.
//!
//! The file is cut into blocks at fixed offsets, and each block is searched together with the bytes around it. So a
//! secret gets the same mask whether the file is read whole, by a range or from its end.

use std::io;
use std::ops::Range;

use super::mask::{Masker, Span};

pub(crate) const BLOCK_BYTES: u64 = 512 << 10;
/// How far a finding, with all that makes it one, may reach to either side.
pub(crate) const CONTEXT_BYTES: u64 = 64 << 10;

/// Bytes that can be read at any offset.
pub(crate) trait Stored {
    /// Fewer if they end sooner.
    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>>;
}

impl Stored for &[u8] {
    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let [start, end] = [range.start, range.end].map(|at| at.min(self.len() as u64) as usize);
        Ok(self.get(start..end).unwrap_or_default().into())
    }
}

pub(crate) struct Blocks<'a, S> {
    pub stored: S,
    pub masker: Masker<'a>,
    /// The index of the block after the latest, and the offset at which the latest ends.
    next: (u64, u64),
}

/// A block ends later than its fixed offset if a secret lies across that. The next then begins there.
pub(crate) struct Block {
    /// The block, with the bytes around it. The ranges below are within this.
    window: Vec<u8>,
    window_offset: u64,
    range: Range<usize>,
    spans: Vec<Span>,
    pub is_last: bool,
}

impl<'a, S: Stored> Blocks<'a, S> {
    pub(crate) fn new(stored: S, masker: Masker<'a>) -> Self {
        Self {
            stored,
            masker,
            next: (0, 0),
        }
    }

    pub(crate) fn get(&mut self, index: u64) -> io::Result<Block> {
        let start = match index {
            0 => 0,
            _ if index == self.next.0 => self.next.1,
            _ => self.search(index - 1)?.offsets().end,
        };
        let mut block = self.search(index)?;
        let start = (start.saturating_sub(block.window_offset) as usize).min(block.range.end);
        block.range.start = start;
        block.spans.retain(|span| span.range.end > start);
        if let Some(first) = block.spans.first_mut() {
            first.range.start = first.range.start.max(start);
        }
        self.next = (index + 1, block.offsets().end);
        Ok(block)
    }

    /// All of the block but its start, which depends on the block before.
    fn search(&self, index: u64) -> io::Result<Block> {
        let fixed_end = (index + 1) * BLOCK_BYTES;
        let window_offset = (index * BLOCK_BYTES).saturating_sub(CONTEXT_BYTES);
        let window = self.stored.read_range(window_offset..fixed_end + CONTEXT_BYTES)?;
        let fixed_end = window.len().min((fixed_end - window_offset) as usize);
        let mut spans = self.masker.spans(&window);
        spans.retain(|span| span.range.start < fixed_end);
        Ok(Block {
            range: 0..spans.last().map_or(0, |last| last.range.end).max(fixed_end),
            is_last: window.len() == fixed_end,
            window,
            window_offset,
            spans,
        })
    }

    /// Every block in order. It ends after an error.
    pub(crate) fn iter(&mut self) -> impl Iterator<Item = io::Result<Block>> {
        let mut next = Some(0);
        std::iter::from_fn(move || {
            let index = next?;
            let block = self.get(index);
            next = block.as_ref().is_ok_and(|block| !block.is_last).then_some(index + 1);
            Some(block)
        })
    }

    pub(crate) fn holds_secret(&mut self) -> io::Result<bool> {
        for block in self.iter() {
            if block?.secret_count() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether masks would hide every byte of the sorted `ranges`.
    pub(crate) fn hides_all(&mut self, ranges: &[Range<u64>]) -> io::Result<bool> {
        let mut latest: Option<(u64, Vec<Range<u64>>)> = None;
        for range in ranges {
            let mut at = range.start;
            while at < range.end {
                let index = at / BLOCK_BYTES;
                let hidden = match latest.take() {
                    Some((of_block, hidden)) if of_block == index => hidden,
                    _ => self.get(index)?.hidden_from(index * BLOCK_BYTES),
                };
                match hidden.get(hidden.partition_point(|secret| secret.end <= at)) {
                    Some(secret) if secret.start <= at => at = secret.end,
                    _ => return Ok(false),
                }
                latest = Some((index, hidden));
            }
        }
        Ok(true)
    }

    /// The parts of the file that masks hide and that reach into `range`, in order.
    pub(crate) fn hidden_within(&mut self, range: Range<u64>) -> io::Result<Vec<Range<u64>>> {
        let mut hidden = Vec::new();
        for index in range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES) {
            hidden.extend(self.get(index)?.hidden_from(index * BLOCK_BYTES));
        }
        hidden.retain(|secret| secret.start < range.end && range.start < secret.end);
        Ok(hidden)
    }
}

impl Block {
    /// Where it lies in the file.
    pub(crate) fn offsets(&self) -> Range<u64> {
        self.in_file(&self.range)
    }

    fn in_file(&self, range: &Range<usize>) -> Range<u64> {
        self.window_offset + range.start as u64..self.window_offset + range.end as u64
    }

    pub(crate) fn secret_count(&self) -> usize {
        self.spans.len()
    }

    /// Where its secrets lie in the file.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = Range<u64>> {
        self.spans.iter().map(|span| self.in_file(&span.range))
    }

    /// The same, after the rest of a secret of the block before that lies across `fixed_start`.
    pub(crate) fn hidden_from(&self, fixed_start: u64) -> Vec<Range<u64>> {
        let carried = Some(fixed_start..self.offsets().start).filter(|carried| !carried.is_empty());
        carried.into_iter().chain(self.secrets()).collect()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = (&Span, &[u8])> {
        self.spans
            .iter()
            .filter_map(|span| Some((span, self.window.get(span.range.clone())?)))
    }

    /// Its secrets, with UTF-16 as UTF-8.
    pub(crate) fn secret_values(&self) -> impl Iterator<Item = Vec<u8>> {
        self.values().map(|(span, stored)| span.width.decode(stored).into())
    }

    pub(super) fn window(&self) -> &[u8] {
        &self.window
    }

    pub(crate) fn stored(&self) -> &[u8] {
        self.window.get(self.range.clone()).unwrap_or_default()
    }

    pub(crate) fn into_stored(mut self) -> Vec<u8> {
        self.window.truncate(self.range.end);
        self.window.drain(..self.range.start);
        self.window
    }

    pub(crate) fn into_masked(self, masker: &Masker) -> Vec<u8> {
        if self.spans.is_empty() {
            return self.into_stored();
        }
        masker.replace(&self.window, self.range, &self.spans)
    }
}
