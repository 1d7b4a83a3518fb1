//! Gathers one file's matching lines and their context into blocks.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::resume::Place;
use super::scan::{LineSink, excerpt};
use crate::base::limits::{Limits, reply_cost};

#[derive(Debug, Serialize)]
pub(crate) struct Block {
    pub file_path: String,
    pub start_line: u64,
    pub end_line: u64,
    pub text: String,
}

impl Block {
    /// What the field names and numbers add to a reply.
    const OVERHEAD_BYTES: usize = 200;

    pub(super) fn cost(&self) -> usize {
        Self::OVERHEAD_BYTES + reply_cost(&self.file_path) + reply_cost(&self.text)
    }
}

/// How many lines to show around each match.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(crate) struct Context {
    lines_before: u64,
    lines_after: u64,
}

pub(super) struct Blocks {
    path: String,
    context: Context,
    /// Lines before this one were returned by an earlier call.
    first_line: u64,
    max_blocks: usize,
    bytes_left: usize,
    /// The context before a match may overfill a page, but not a reply.
    max_recent_cost: usize,
    line: u64,
    /// The latest lines that are in no block, and their cost.
    recent: VecDeque<String>,
    recent_cost: usize,
    /// Lines that the last block may still take, while it is open.
    after_left: Option<u64>,
    pub blocks: Vec<Block>,
    /// Where to go on, if the limit on bytes or on blocks was reached.
    pub more_from: Option<Place>,
}

impl Blocks {
    /// Unless `from` is the start, the first line that it gets stands for all the earlier ones.
    pub(super) fn new(path: String, context: Context, from: &Place, max_blocks: usize, limits: &Limits) -> Self {
        Self {
            path,
            context,
            first_line: from.line,
            max_blocks,
            bytes_left: limits.page_room(),
            max_recent_cost: limits.reply_room() / 2,
            line: from.line.saturating_sub(2),
            recent: VecDeque::new(),
            recent_cost: 0,
            after_left: Some(from.context_left.min(context.lines_after)).filter(|left| *left > 0),
            blocks: Vec::new(),
            more_from: None,
        }
    }

    fn keep_as_context(&mut self, text: String) {
        self.recent_cost += line_cost(&text);
        self.recent.push_back(text);
        while self.recent.len() as u64 > self.context.lines_before || self.recent_cost > self.max_recent_cost {
            let Some(oldest) = self.recent.pop_front() else { break };
            self.recent_cost -= line_cost(&oldest);
        }
    }

    fn open(&mut self, text: String) -> bool {
        let start_line = self.line - self.recent.len() as u64;
        self.recent.push_back(text);
        let text = Vec::from(std::mem::take(&mut self.recent)).join("\n");
        self.recent_cost = 0;
        let block = Block {
            file_path: self.path.clone(),
            start_line,
            end_line: self.line,
            text,
        };
        if !self.blocks.is_empty() && (self.blocks.len() == self.max_blocks || block.cost() > self.bytes_left) {
            self.more_from = Some(Place::at(start_line));
            return false;
        }
        self.bytes_left = self.bytes_left.saturating_sub(block.cost());
        self.blocks.push(block);
        true
    }

    /// `context_left` counts this line too, unless it matches.
    fn extend(&mut self, text: String, context_left: u64) -> bool {
        let cost = line_cost(&text);
        let is_first = self.blocks.len() == 1;
        let Some(block) = self.blocks.last_mut() else {
            return self.open(text);
        };
        if cost > self.bytes_left {
            // Only a block that is larger than a page is split.
            self.more_from = Some(match self.blocks.pop_if(|_| !is_first) {
                Some(block) => Place::at(block.start_line),
                None => Place {
                    context_left,
                    ..Place::at(self.line)
                },
            });
            return false;
        }
        block.text.extend(["\n", &text]);
        self.bytes_left -= cost;
        block.end_line = self.line;
        true
    }
}

fn line_cost(text: &str) -> usize {
    reply_cost(text) + reply_cost("\n")
}

impl LineSink for Blocks {
    fn unmatched_lines(&mut self, mut lines: &[u8], at_end: bool) -> bool {
        while self.after_left.is_some() && !lines.is_empty() {
            let (line, rest) = lines.split_at(memchr::memchr(b'\n', lines).unwrap_or(lines.len()));
            if !self.line(false, &|| excerpt(line, 0)) {
                return false;
            }
            lines = rest.get(1..).unwrap_or_default();
        }
        if at_end || lines.is_empty() {
            return true;
        }
        // Only the last few can become context; the others are just counted.
        let count = memchr::memchr_iter(b'\n', lines).count() as u64;
        let kept = count.min(self.context.lines_before);
        self.line += count - kept;
        let body = lines.strip_suffix(b"\n").unwrap_or(lines);
        let last: Vec<&[u8]> = body.rsplit(|&byte| byte == b'\n').take(kept as usize).collect();
        last.into_iter()
            .rev()
            .all(|line| self.line(false, &|| excerpt(line, 0)))
    }

    fn line(&mut self, matches: bool, shown: &dyn Fn() -> String) -> bool {
        self.line += 1;
        if self.line < self.first_line {
            return true;
        }
        match (matches, self.after_left.take()) {
            (true, open) => {
                self.after_left = Some(self.context.lines_after);
                if open.is_some() {
                    self.extend(shown(), 0)
                } else {
                    self.open(shown())
                }
            }
            (false, Some(left @ 1..)) => {
                self.after_left = (left > 1).then(|| left - 1);
                self.extend(shown(), left)
            }
            (false, _) => {
                self.keep_as_context(shown());
                true
            }
        }
    }
}
