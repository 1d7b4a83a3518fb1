//! One of a command's output streams: its start and its end, in bounded memory.

use std::collections::VecDeque;

use crate::base::limits::reply_cost;

#[derive(Clone)]
pub(crate) struct Output {
    /// For each of `head` and `tail`.
    max_bytes_each: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Output {
    pub(super) fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes_each: max_bytes / 2,
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
        }
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (for_head, rest) = bytes.split_at(bytes.len().min(self.max_bytes_each - self.head.len()));
        self.head.extend(for_head);
        self.tail.extend(rest);
        self.tail.drain(..self.tail.len().saturating_sub(self.max_bytes_each));
    }

    /// The text, cut further until it costs a reply at most `budget`, and whether it is cut.
    pub(crate) fn text(&self, budget: usize) -> (String, bool) {
        let kept: Vec<u8> = self.head.iter().chain(&self.tail).copied().collect();
        let whole = String::from_utf8_lossy(&kept);
        if kept.len() as u64 == self.total && reply_cost(&whole) <= budget {
            return (whole.into_owned(), false);
        }
        let mut each = kept.len() / 2;
        loop {
            let head = String::from_utf8_lossy(kept.split_at(each).0);
            let tail = String::from_utf8_lossy(kept.split_at(kept.len() - each).1);
            // A cut may fall inside a character.
            let text = format!(
                "{}\n[… {} bytes cut; redirect the output to a file to keep it all …]\n{}",
                head.trim_end_matches('\u{fffd}'),
                self.total - 2 * each as u64,
                tail.trim_start_matches('\u{fffd}')
            );
            if reply_cost(&text) <= budget || each == 0 {
                return (text, true);
            }
            each /= 2;
        }
    }
}
