//! The flags that set limits.

use std::time::Duration;

use clap::Args;
use clap::builder::RangedU64ValueParser;

use super::values::seconds;
use crate::base::limits::{Limits, Replies};

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub(crate) struct LimitFlags {
    /// The size of one request
    #[arg(long, value_name = "N", default_value_t = Limits::default().request_bytes, value_parser = between(256, 1 << 30))]
    max_request_bytes: usize,
    /// How deep a request's JSON may nest
    #[arg(long, value_name = "N", default_value_t = Limits::default().json_depth, value_parser = between(4, 120))]
    max_json_depth: usize,
    /// The size of one reply, counting its text and any structured copy
    #[arg(long, value_name = "N", default_value_t = Limits::default().reply_bytes, value_parser = between(1024, 1 << 30))]
    max_reply_bytes: usize,
    /// The form of a tool's result
    #[arg(long, global = true, value_name = "FORM", default_value = "both", ignore_case = true)]
    replies: Replies,
    /// Roughly the size of one page of a listing or search in the fs set
    #[arg(long, value_name = "N", default_value_t = Limits::default().page_bytes, value_parser = between(256, 1 << 30))]
    max_page_bytes: usize,
    /// Entries in one listing, search, copy or move
    #[arg(long, value_name = "N", default_value_t = Limits::default().walk_entries, value_parser = between(1, u32::MAX.into()))]
    max_walk_entries: usize,
    /// Levels of folders in one of those
    #[arg(long, value_name = "N", default_value_t = Limits::default().walk_depth, value_parser = between(1, 512))]
    max_walk_depth: usize,
    /// The time for one call
    #[arg(long, value_name = "SECONDS", default_value = Limits::default().call_time.as_secs().to_string(), value_parser = seconds)]
    call_timeout: Duration,
    /// Calls in flight; more wait
    #[arg(long, value_name = "N", default_value_t = Limits::default().calls, value_parser = between(1, 4096))]
    max_calls: usize,
    /// How long a request for approval lasts, and then its answer
    #[arg(long, value_name = "SECONDS", default_value = Limits::default().approval_time.as_secs().to_string(), value_parser = seconds)]
    approval_timeout: Duration,
    /// How long a change can be undone; 0 keeps nothing
    #[arg(long, value_name = "DAYS", default_value = (Limits::default().undo_time.as_secs() / SECONDS_PER_DAY).to_string(), value_parser = days)]
    undo_days: Duration,
    /// The size of the undo store
    #[arg(long, value_name = "N", default_value_t = Limits::default().undo_bytes, value_parser = clap::value_parser!(u64).range(1..=1 << 60))]
    undo_bytes: u64,
    /// The size at which the audit log begins a new file
    #[arg(long, value_name = "N", default_value_t = Limits::default().audit_segment_bytes, value_parser = clap::value_parser!(u64).range(1024..))]
    audit_segment_bytes: u64,
    /// The pixels of an image that is read or written
    #[arg(long, value_name = "N", default_value_t = Limits::default().image_pixels, value_parser = clap::value_parser!(u64).range(1..=1 << 32))]
    max_image_pixels: u64,
    /// The size of one note's frontmatter
    #[arg(long, value_name = "N", default_value_t = Limits::default().frontmatter_bytes, value_parser = between(16, 1 << 28))]
    max_frontmatter_bytes: usize,
    /// A command's processes and threads
    #[arg(long, value_name = "N", default_value_t = Limits::default().command_processes, value_parser = clap::value_parser!(u64).range(1..=1 << 22))]
    exec_max_processes: u64,
    /// The bytes of memory that they use together
    #[arg(long, value_name = "N", default_value_t = Limits::default().command_memory, value_parser = clap::value_parser!(u64).range(1 << 20..=1 << 50))]
    exec_max_memory: u64,
    /// The bytes of disk space that one command may fill
    #[arg(long, value_name = "N", default_value_t = Limits::default().command_disk, value_parser = clap::value_parser!(u64).range(1 << 20..=1 << 60))]
    exec_max_disk: u64,
    /// How long a job goes on after its agent's last call
    #[arg(long, value_name = "SECONDS", default_value = Limits::default().job_idle_time.as_secs().to_string(), value_parser = seconds)]
    exec_idle_timeout: Duration,
    /// The bytes kept of a command's stdout, and of its stderr
    #[arg(long, value_name = "N", default_value_t = Limits::default().command_output, value_parser = between(64, 1 << 28))]
    exec_max_output: usize,
    /// HTTP requests a second from one agent, with bursts of twice that
    #[arg(long, value_name = "N", default_value_t = Limits::default().agent_rate, value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    rate_limit: u32,
    /// HTTP requests in flight from one agent [default: a quarter of --max-calls]
    #[arg(long, value_name = "N", value_parser = between(1, 4096))]
    max_calls_per_agent: Option<usize>,
    /// Sessions of all agents
    #[arg(long, value_name = "N", default_value_t = Limits::default().sessions, value_parser = between(1, 1 << 20))]
    max_sessions: usize,
    /// Sessions of one agent; at the limit its longest idle one ends
    #[arg(long, value_name = "N", default_value_t = Limits::default().agent_sessions, value_parser = between(1, 1 << 20))]
    max_sessions_per_agent: usize,
    /// Open connections; more wait
    #[arg(long, value_name = "N", default_value_t = Limits::default().connections, value_parser = between(1, 1 << 20))]
    max_connections: usize,
    /// How long an idle session lasts
    #[arg(long, value_name = "SECONDS", default_value = Limits::default().session_time.as_secs().to_string(), value_parser = seconds)]
    session_timeout: Duration,
    /// The time a client has for its headers, for its body, and to take more of a reply
    #[arg(long, value_name = "SECONDS", default_value = Limits::default().client_time.as_secs().to_string(), value_parser = seconds)]
    client_timeout: Duration,
    /// How long HTTP calls may go on after SIGTERM
    #[arg(long, value_name = "SECONDS", default_value = Limits::default().drain_time.as_secs().to_string(), value_parser = seconds)]
    drain_timeout: Duration,
}

const SECONDS_PER_DAY: u64 = 24 * 3600;

fn days(text: &str) -> Result<Duration, &'static str> {
    match text.parse::<f64>() {
        // `abs` is for -0, which is in the range.
        Ok(days @ 0.0..=36500.0) => Ok(Duration::from_secs(SECONDS_PER_DAY).mul_f64(days.abs())),
        _ => Err("expected a number of days from 0 to 36500"),
    }
}

fn between(min: u64, max: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(min..=max)
}

impl LimitFlags {
    pub(crate) fn limits(&self) -> Limits {
        Limits {
            request_bytes: self.max_request_bytes,
            json_depth: self.max_json_depth,
            reply_bytes: self.max_reply_bytes,
            replies: self.replies,
            page_bytes: self.max_page_bytes,
            walk_entries: self.max_walk_entries,
            walk_depth: self.max_walk_depth,
            call_time: self.call_timeout,
            calls: self.max_calls,
            audit_segment_bytes: self.audit_segment_bytes,
            image_pixels: self.max_image_pixels,
            frontmatter_bytes: self.max_frontmatter_bytes,
            command_processes: self.exec_max_processes,
            command_memory: self.exec_max_memory,
            command_disk: self.exec_max_disk,
            job_idle_time: self.exec_idle_timeout,
            command_output: self.exec_max_output,
            approval_time: self.approval_timeout,
            undo_time: self.undo_days,
            undo_bytes: self.undo_bytes,
            agent_rate: self.rate_limit,
            agent_calls: self.max_calls_per_agent.unwrap_or(self.max_calls.div_ceil(4)),
            agent_sessions: self.max_sessions_per_agent,
            sessions: self.max_sessions,
            connections: self.max_connections,
            session_time: self.session_timeout,
            client_time: self.client_timeout,
            drain_time: self.drain_timeout,
        }
    }
}
