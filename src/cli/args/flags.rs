//! Every flag that configures a gateway. A `global` one is accepted after a subcommand too.

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum, ValueHint};
use tracing_subscriber::filter::LevelFilter;

use super::exec::ExecFlags;
use super::limits::LimitFlags;
use super::network::NetworkFlags;
use super::tool_sets::ToolSetFlags;
use super::values::{Switch, base_url, name, path};
use crate::approval::Elicit;
use crate::base::caller::Caller;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Gateway")]
pub(crate) struct Flags {
    /// Serve this folder (repeatable) [default on stdio: the current folder]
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
    /// A TOML file of rules that find further kinds of secrets (repeatable)
    #[arg(long, global = true, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    pub secret_rules: Vec<PathBuf>,
    /// Switch off the secret rule with this id, which is the kind in its masks, such as jwt (repeatable)
    #[arg(long, global = true, value_name = "ID", value_delimiter = ',', value_parser = name)]
    pub without_secret_rule: Vec<String>,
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
    /// A standing approval for every agent: host:NAME[:PORT], private-host:NAME[:PORT], publish:PORT, credential:NAME, use:PATH or network:PROGRAM (repeatable)
    #[arg(long, global = true, value_name = "KIND:VALUE", value_delimiter = ',')]
    pub approve: Vec<String>,
    /// Post a signed message to this webhook for each new request for approval and each freeze. It is a secret, so prefer FSGATE_NOTIFY_URL
    #[arg(long, value_name = "URL")]
    pub notify_url: Option<String>,
    /// The console's address, for the links in those messages
    #[arg(long, value_name = "URL", value_parser = base_url)]
    pub console_url: Option<String>,
    /// Forbid every change, on top of the policy
    #[arg(long, global = true, switch = true)]
    pub read_only: bool,
    /// The caller's name on stdio
    #[arg(long, global = true, value_name = "NAME", default_value = Caller::LOCAL, value_parser = NonEmptyStringValueParser::new())]
    pub agent: String,
    /// A group that the caller on stdio, or a new token, is in (repeatable)
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', value_parser = name)]
    pub group: Vec<String>,
    /// Where keys and other state are kept [default: ~/.local/state/fsgate]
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
    pub exec: ExecFlags,
    #[command(flatten)]
    pub tool_sets: ToolSetFlags,
    #[command(flatten)]
    pub network: NetworkFlags,
    #[command(flatten)]
    pub limits: LimitFlags,
}

impl Flags {
    pub(crate) fn chooses_vs(&self) -> bool {
        self.tool_sets.has_vs_flag() || self.tools.iter().any(|set| set.trim().eq_ignore_ascii_case("vs"))
    }

    pub(crate) fn roots(&self) -> Vec<PathBuf> {
        self.implied_sets().flat_map(|(_, roots)| roots).collect()
    }

    pub(crate) fn tool_set_names(&self) -> Vec<String> {
        if self.tools.is_empty() {
            self.implied_sets().map(|(name, _)| name.into()).collect()
        } else {
            self.tools.clone()
        }
    }

    /// Each tool set that has one of its own flags set, with the roots that those flags name.
    fn implied_sets(&self) -> impl Iterator<Item = (&'static str, Vec<PathBuf>)> {
        [("fs", self.lock_root.clone()), ("exec", self.exec.roots().to_vec())]
            .into_iter()
            .filter(|(_, roots)| !roots.is_empty())
            .chain(self.tool_sets.chosen())
    }
}
