//! One of a command's output streams: its start and its end, in bounded memory, masked before anything is cut.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::base::limits::reply_cost;
use crate::secrets::{CONTEXT_BYTES, Masker, mask_around};

/// Kept beyond each cut, so that a secret that lies across one is found whole.
const MARGIN_BYTES: usize = CONTEXT_BYTES as usize;
/// No program's output buffer is smaller.
const MIN_BUFFER_BYTES: u64 = 1 << 10;
const MAX_UNFINISHED_BYTES: usize = 4 << 10;

/// The bytes as the command printed them. They can be read only as an [`Output`].
pub(super) struct Capture {
    /// For each of the start and the end, without its margin.
    max_bytes_each: usize,
    /// The stream's first bytes and its last. In a short stream they overlap.
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    /// How many of the last bytes are not to be shown.
    unfinished: usize,
}

#[derive(Clone)]
pub(crate) struct Output {
    kept: Vec<u8>,
    /// Where in `kept` the middle is missing, or is to be cut first.
    middle: usize,
    missing_bytes: u64,
    /// Where `kept` has masks, in order.
    masks: Vec<Range<usize>>,
}

impl Capture {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes_each: max_bytes / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
            unfinished: 0,
        }
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        let room = self.max_bytes_each + MARGIN_BYTES;
        self.total += bytes.len() as u64;
        self.head
            .extend(bytes.split_at(bytes.len().min(room - self.head.len())).0);
        self.tail.extend(bytes);
        // The tail begins at an even offset, as the search for secrets in UTF-16 needs.
        self.tail.drain(..self.tail.len().saturating_sub(room) & !1);
    }

    /// For a command that was killed. Its program may have written a full buffer that ends in the first half of a
    /// secret, which nothing would recognise.
    pub(super) fn drop_unfinished_line(&mut self) {
        if self.total >= MIN_BUFFER_BYTES {
            let last = self.tail.iter().rev().take(MAX_UNFINISHED_BYTES);
            self.unfinished = last.take_while(|byte| !matches!(byte, b'\n' | b'\r')).count();
        }
    }

    pub(super) fn into_output(self, masker: Option<&Masker>) -> Output {
        let part = |bytes: &[u8], range: Range<usize>| match masker {
            Some(masker) => masked(masker, bytes, range),
            None => bytes.get(range).unwrap_or_default().to_vec(),
        };
        let each = self.max_bytes_each;
        let mut head = self.head;
        let tail = Vec::from(self.tail);
        let missing_bytes = self.total.saturating_sub(2 * each as u64);
        let parts = if missing_bytes == 0 {
            let beyond_head = self.total as usize - head.len();
            head.extend(tail.split_at(tail.len() - beyond_head).1);
            vec![part(&head, 0..head.len() - self.unfinished)]
        } else {
            let end = tail.len() - self.unfinished.min(each);
            vec![part(&head, 0..each), part(&tail, tail.len() - each..end)]
        };
        let kept = parts.concat();
        Output {
            middle: match parts.as_slice() {
                [start, _] => start.len(),
                _ => kept.len() / 2,
            },
            masks: masker.map(|masker| masker.key().masks_in(&kept)).unwrap_or_default(),
            kept,
            missing_bytes,
        }
    }
}

/// A colour code in or just before a secret would hide its shape. So output with a secret in it loses its colours.
fn masked(masker: &Masker, bytes: &[u8], range: Range<usize>) -> Vec<u8> {
    static COLOUR: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\x1b\[[0-9;:]*[mK]").ok());
    if memchr::memchr(0x1b, bytes).is_some()
        && let Some(colour) = &*COLOUR
    {
        let parts = [0..range.start, range.clone(), range.end..bytes.len()];
        let parts = parts.map(|part| colour.replace_all(bytes.get(part).unwrap_or_default(), b""));
        let [before, wanted, _] = &parts;
        let plain = masker.mask_part(&parts.concat(), before.len()..before.len() + wanted.len());
        if plain != **wanted {
            return plain;
        }
    }
    masker.mask_part(bytes, range)
}

impl Output {
    /// The text, cut further until it costs a reply at most `budget`, and whether it is cut.
    pub(crate) fn text(&self, budget: usize) -> (String, bool) {
        let whole = String::from_utf8_lossy(&self.kept);
        if self.missing_bytes == 0 && reply_cost(&whole) <= budget {
            return (whole.into_owned(), false);
        }
        let mut each = self.kept.len();
        loop {
            let head_end = self.middle.min(each);
            let head_end = mask_around(&self.masks, head_end).map_or(head_end, |mask| mask.start);
            let tail_start = self.middle.max(self.kept.len() - each);
            let tail_start = mask_around(&self.masks, tail_start).map_or(tail_start, |mask| mask.end);
            let head = String::from_utf8_lossy(self.kept.split_at(head_end).0);
            let tail = String::from_utf8_lossy(self.kept.split_at(tail_start).1);
            // A cut may fall inside a character.
            let text = format!(
                "{}\n[… {} bytes cut; redirect the output to a file to keep it all …]\n{}",
                head.trim_end_matches('\u{fffd}'),
                self.missing_bytes + (tail_start - head_end) as u64,
                tail.trim_start_matches('\u{fffd}')
            );
            if reply_cost(&text) <= budget || each == 0 {
                return (text, true);
            }
            each /= 2;
        }
    }
}
