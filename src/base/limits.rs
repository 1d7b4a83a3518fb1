//! The limits that keep one call from exhausting the host.

use std::time::Duration;

use clap::ValueEnum;

use crate::base::failure::{Code, Failure};

/// For a thread that decides or walks: as much as a policy's deepest rule and a tree's deepest folder need.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// The forms in which a tool's result is sent.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Replies {
    /// Text and structured content, since clients show the model one or the other
    Both,
    /// Text alone, with no output schemas: half the bytes
    Text,
}

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub request_bytes: usize,
    pub json_depth: usize,
    pub reply_bytes: usize,
    pub replies: Replies,
    pub page_bytes: usize,
    pub walk_entries: usize,
    pub walk_depth: usize,
    pub call_time: Duration,
    pub calls: usize,
    pub audit_segment_bytes: u64,
    pub image_pixels: u64,
    pub frontmatter_bytes: usize,
    pub command_processes: u64,
    pub command_memory: u64,
    pub command_disk: u64,
    /// Bytes kept of stdout, and as many of stderr.
    pub command_output: usize,
    /// How long a job goes on after its agent's last call.
    pub job_idle_time: Duration,
    /// How long a person has to answer a request, and then how long the agent has to repeat its call.
    pub approval_time: Duration,
    /// How long a change can be undone. Zero keeps nothing.
    pub undo_time: Duration,
    pub undo_bytes: u64,
    // The limits below apply to network transports.
    /// Requests a second.
    pub agent_rate: u32,
    pub agent_calls: usize,
    pub agent_sessions: usize,
    pub sessions: usize,
    pub connections: usize,
    pub session_time: Duration,
    pub client_time: Duration,
    pub drain_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 32 << 20,
            json_depth: 64,
            // The TypeScript client drops a line over 10 MiB.
            reply_bytes: 9 << 20,
            replies: Replies::Both,
            page_bytes: 64 << 10,
            walk_entries: 2_000_000,
            walk_depth: 256,
            // Clients give up on a silent call after 60 s.
            call_time: Duration::from_secs(55),
            calls: 256,
            audit_segment_bytes: 64 << 20,
            image_pixels: 200_000_000,
            frontmatter_bytes: 1 << 20,
            command_processes: 2048,
            command_memory: 8 << 30,
            command_disk: 32 << 30,
            command_output: 8 << 20,
            job_idle_time: Duration::from_secs(2 * 3600),
            approval_time: Duration::from_secs(900),
            undo_time: Duration::from_secs(7 * 24 * 3600),
            undo_bytes: 5 << 30,
            agent_rate: 200,
            agent_calls: 64,
            agent_sessions: 64,
            sessions: 1024,
            connections: 4096,
            session_time: Duration::from_secs(3600),
            client_time: Duration::from_secs(30),
            // Kubernetes kills a pod 30 s after asking it to stop.
            drain_time: Duration::from_secs(25),
        }
    }
}

impl Limits {
    /// Bytes that a reply's payload may cost, by [`reply_cost`], leaving room for its envelope.
    pub(crate) fn reply_room(&self) -> usize {
        self.reply_bytes - (self.reply_bytes / 4).min(32 << 10)
    }

    /// The same for one page of a listing or search that has a cursor.
    pub(crate) fn page_room(&self) -> usize {
        self.reply_room().min(2 * self.page_bytes)
    }

    /// How many times a reply holds its content.
    pub(crate) fn copies(&self) -> usize {
        match self.replies {
            Replies::Both => 2,
            Replies::Text => 1,
        }
    }

    pub(crate) fn reply_too_large(&self, next_step: &str) -> Failure {
        let counting = match self.replies {
            Replies::Both => ", which counts the content twice",
            Replies::Text => "",
        };
        let message = format!(
            "The reply would be over the limit of {} bytes (--max-reply-bytes){counting}. {next_step}",
            self.reply_bytes
        );
        Code::LimitExceeded.because("reply_too_large", message)
    }
}

/// The most that `text` adds to a reply: it is escaped once as structured content and twice as JSON text.
pub(crate) fn reply_cost(text: &str) -> usize {
    let cost = |byte| match byte {
        b'"' | b'\\' => 6,
        b'\n' | b'\r' | b'\t' | 8 | 12 => 5,
        0..0x20 => 13,
        _ => 2,
    };
    text.bytes().map(cost).sum()
}
