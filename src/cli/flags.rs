//! The flags. Their doc comments are the `--help` text.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser, PathBufValueParser, TypedValueParser};
use clap::{Arg, ArgAction, Args, Parser, Subcommand, ValueEnum, ValueHint};
use tracing_subscriber::filter::LevelFilter;

use super::approvals::ApprovalFlags;
use super::audit::AuditCommand;
use super::commands::Commands;
use super::doctor::DoctorFlags;
use super::generate::GenerateFlags;
use super::layers::VsOrigin;
use super::limits::LimitFlags;
use super::network::Network;
use super::policy::PolicyCommand;
use super::sets::Sets;
use super::token::TokenFlags;
use super::undo::UndoFlags;
use crate::base::caller::Caller;
use crate::base::limits::Limits;
use crate::gateway::{Builder, Elicit};
use crate::trusted::host;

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
    /// Put back what a call changed. Exit 1 on a conflict
    Undo(UndoFlags),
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
    /// A .cedar file, a folder of them, builtin:default, builtin:read-only or builtin:allow-all (repeatable). The guards lie on top of what you name
    #[arg(long, global = true, value_name = "PATH", value_parser = path(), value_hint = ValueHint::AnyPath)]
    pub policy: Vec<PathBuf>,
    /// Drop the guard with this id, such as secret-env-files (repeatable)
    #[arg(long, global = true, value_name = "ID", value_delimiter = ',', value_parser = name)]
    pub without_guard: Vec<String>,
    /// A draft, named as with --policy. The log records where it would differ, but it is not enforced
    #[arg(long, global = true, value_name = "PATH", value_parser = path(), value_hint = ValueHint::AnyPath)]
    pub trial_policy: Vec<PathBuf>,
    /// Where a client may ask its user for an approval
    #[arg(
        long,
        global = true,
        value_name = "WHERE",
        default_value = "stdio",
        ignore_case = true
    )]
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
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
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

/// `--name` or `--name=BOOL`, so that a flag can turn off what the config file turned on.
pub(super) trait Switch {
    fn switch(self, _: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, _: bool) -> Self {
        let arg = self
            .value_name("BOOL")
            .action(ArgAction::Set)
            .value_parser(BoolishValueParser::new());
        let arg = arg
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value("false");
        arg.required(false).hide_default_value(true).hide_possible_values(true)
    }
}

/// The flags that can be set elsewhere too.
pub(super) fn settings(command: &clap::Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| arg.get_action().takes_values())
}

pub(super) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| host::expand_home(&path))
}

/// As given, if there is no current folder to start from.
pub(super) fn absolute(path: impl AsRef<Path>) -> PathBuf {
    std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().into())
}

fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim())
        .filter(|name| !name.is_empty())
        .map(Into::into)
        .ok_or("a name cannot be empty")
}

pub(super) fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let is_sane = |time: &Duration| !time.is_zero() && time.as_secs() <= 1_000_000_000;
    time.filter(is_sane)
        .ok_or("expected a number of seconds above 0, and at most a billion")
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
            vs.source = self.vs_origin.source;
            vs.idle_configs = self.vs_origin.idle_files.clone();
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
            without_guards: self.without_guard.clone(),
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
