//! The flags. Their doc comments are the `--help` text.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{
    BoolishValueParser, NonEmptyStringValueParser, PathBufValueParser, RangedU64ValueParser, TypedValueParser,
};
use clap::{Arg, ArgAction, Args, Parser, Subcommand, ValueEnum, ValueHint};
use tracing_subscriber::filter::LevelFilter;

use super::approvals::ApprovalFlags;
use super::audit::AuditCommand;
use super::commands::Commands;
use super::doctor::DoctorFlags;
use super::generate::GenerateFlags;
use super::layers::VsOrigin;
use super::network::Network;
use super::policy::PolicyCommand;
use super::sets::Sets;
use super::token::TokenFlags;
use crate::caller::Caller;
use crate::gateway::{Builder, Elicit};
use crate::host;
use crate::limits::Limits;

/// Gives AI agents files, search and commands over MCP, under one Cedar policy, with an audit log.
#[derive(Parser)]
#[command(name = "fsgate", version, subcommand_precedence_over_arg = true)]
#[command(
    after_help = "Each flag can also be set as FSGATE_<NAME> or in the --config file. A flag beats the environment, which beats the file."
)]
pub(super) struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub shared: Shared,
    #[command(flatten)]
    pub network: Network,
    #[command(flatten)]
    pub limits: LimitFlags,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Write, check, test and compare policies
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Search, verify and report on the audit log
    #[command(subcommand)]
    Audit(AuditCommand),
    /// See and answer the calls that wait for a person's approval
    Approvals(ApprovalFlags),
    /// Manage the tokens that remote agents log in with
    Token(TokenFlags),
    /// Show what this host can enforce, and what to mend. Exit 1 if something would not work
    Doctor(DoctorFlags),
    /// Print the man page, or completions for a shell
    Generate(GenerateFlags),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

// The flags that serving and the subcommands have in common.
#[derive(Args)]
#[command(next_help_heading = "Gateway")]
pub(super) struct Shared {
    /// Serve this folder (repeatable) [default: the current folder]
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    pub lock_root: Vec<PathBuf>,
    /// The tool sets to serve: fs, vs, markdown, reference, exec [default: those of the flags that name roots]
    #[arg(long, global = true, value_name = "SET,...", value_delimiter = ',')]
    pub tools: Vec<String>,
    /// A .cedar file, a folder of them, builtin:default, builtin:read-only or builtin:allow-all (repeatable). What you name is the whole policy
    #[arg(long, global = true, value_name = "PATH", value_parser = path(), value_hint = ValueHint::AnyPath)]
    pub policy: Vec<PathBuf>,
    /// A draft, named as with --policy. The log records where it would differ, but it is not enforced
    #[arg(long, global = true, value_name = "PATH", value_parser = path(), value_hint = ValueHint::AnyPath)]
    pub trial_policy: Vec<PathBuf>,
    /// Where a client may ask its user for an approval
    #[arg(long, global = true, value_name = "WHERE", default_value = "stdio", ignore_case = true)]
    pub elicit: Elicit,
    /// Forbid every change, on top of the policy
    #[arg(long, global = true, switch = true)]
    pub read_only: bool,
    /// The caller's name on stdio
    #[arg(long, global = true, value_name = "NAME", default_value = Caller::LOCAL, value_parser = NonEmptyStringValueParser::new())]
    pub agent: String,
    /// A group that the caller on stdio, or a new token, is in (repeatable)
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', value_parser = name)]
    pub group: Vec<String>,
    /// Where the signing key and other state are kept [default: ~/.local/state/fsgate]
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    pub state_dir: Option<PathBuf>,
    /// Where the audit log is written [default: audit in the state folder]
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    pub audit_dir: Option<PathBuf>,
    /// A JSON file whose keys mirror these flags
    #[arg(long, global = true, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    pub config: Option<PathBuf>,
    /// Diagnostics on stderr: off, error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
    /// The form of those diagnostics
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub commands: Commands,
    #[command(flatten)]
    pub sets: Sets,
    #[arg(skip)]
    pub vs_origin: VsOrigin,
    /// `--agent` is on the command line itself.
    #[arg(skip)]
    pub is_agent_given: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub(super) struct LimitFlags {
    /// The size of one request
    #[arg(long, value_name = "N", default_value_t = Limits::default().request_bytes, value_parser = between(256, 1 << 30))]
    max_request_bytes: usize,
    /// How deep a request's JSON may nest
    #[arg(long, value_name = "N", default_value_t = Limits::default().json_depth, value_parser = between(4, 120))]
    max_json_depth: usize,
    /// The size of one reply, counting both its text and its structured copy
    #[arg(long, value_name = "N", default_value_t = Limits::default().reply_bytes, value_parser = between(1024, 1 << 30))]
    max_reply_bytes: usize,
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
    /// The bytes of memory that they use together, and the size of their /tmp
    #[arg(long, value_name = "N", default_value_t = Limits::default().command_memory, value_parser = clap::value_parser!(u64).range(1 << 20..=1 << 50))]
    exec_max_memory: u64,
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

/// `--name` or `--name=BOOL`, so that a flag can turn off what the config file turned on.
pub(super) trait Switch {
    fn switch(self, _: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, _: bool) -> Self {
        let arg = self.value_name("BOOL").action(ArgAction::Set).value_parser(BoolishValueParser::new());
        let arg = arg.num_args(0..=1).require_equals(true).default_missing_value("true").default_value("false");
        arg.required(false).hide_default_value(true).hide_possible_values(true)
    }
}

pub(super) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| host::expand_home(&path))
}

/// As given, if there is no current folder to start from.
pub(super) fn absolute(path: impl AsRef<Path>) -> PathBuf {
    std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().into())
}

fn between(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|name| !name.is_empty()).map(Into::into).ok_or("a name cannot be empty")
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let is_sane = |time: &Duration| !time.is_zero() && time.as_secs() <= 1_000_000_000;
    time.filter(is_sane).ok_or("expected a number of seconds above 0, and at most a billion")
}

impl Shared {
    pub(super) fn caller(&self) -> Caller {
        Caller::on_stdio(self.agent.clone(), self.group.clone())
    }

    pub(super) fn chooses_vs(&self) -> bool {
        self.sets.has_vs_flag() || self.tools.iter().any(|set| set.trim().eq_ignore_ascii_case("vs"))
    }

    pub(super) fn builder(&self) -> Builder {
        // The flag that names the roots picks the tool set.
        let by_roots = [("fs", self.lock_root.clone()), ("exec", self.commands.roots().to_vec())];
        let by_roots = by_roots.into_iter().filter(|(_, roots)| !roots.is_empty());
        let (implied, roots): (Vec<&str>, Vec<_>) = by_roots.chain(self.sets.chosen()).unzip();
        let mut sets = self.sets.settings();
        if let Some(vs) = self.chooses_vs().then(|| sets.vs.get_or_insert_default()) {
            (vs.source, vs.idle_configs) = (self.vs_origin.source, self.vs_origin.idle_files.clone());
        }
        Builder {
            roots: roots.concat(),
            tool_sets: if self.tools.is_empty() {
                implied.into_iter().map(Into::into).collect()
            } else {
                self.tools.clone()
            },
            sets,
            commands: self.commands.settings(),
            policies: self.policy.clone(),
            trial_policies: self.trial_policy.clone(),
            elicit: self.elicit,
            read_only: self.read_only,
            state_dir: self.state_dir.clone(),
            audit_dir: self.audit_dir.clone(),
            own_files: self.config.iter().chain(&self.vs_origin.files).cloned().collect(),
            limits: Limits::default(),
        }
    }
}

impl LimitFlags {
    pub(super) fn limits(&self) -> Limits {
        Limits {
            request_bytes: self.max_request_bytes,
            json_depth: self.max_json_depth,
            reply_bytes: self.max_reply_bytes,
            walk_entries: self.max_walk_entries,
            walk_depth: self.max_walk_depth,
            call_time: self.call_timeout,
            calls: self.max_calls,
            audit_segment_bytes: self.audit_segment_bytes,
            image_pixels: self.max_image_pixels,
            frontmatter_bytes: self.max_frontmatter_bytes,
            command_processes: self.exec_max_processes,
            command_memory: self.exec_max_memory,
            command_output: self.exec_max_output,
            approval_time: self.approval_timeout,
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
