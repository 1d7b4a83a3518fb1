//! The flags that configure a gateway, the parsers of their values, and the parsing of a command line.
//! The doc comments on flags are their `--help` text. Each subcommand defines its own flags in `commands`.

mod command_line;
mod exec;
mod flags;
mod help;
mod limits;
mod network;
pub(super) mod time;
mod tool_sets;
pub(super) mod values;

pub(super) use command_line::{CommandLine, Variables, problem_in};
pub(super) use flags::{Flags, LogFormat};
pub(super) use network::{NetworkFlags, Transport};
pub(super) use tool_sets::HELP_MCP;
