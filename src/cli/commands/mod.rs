//! The server and the subcommands. Each defines its own flags, calls `admin` or the gateway, and prints the result.

mod agents;
mod answer;
mod approvals;
mod audit;
mod console;
mod doctor;
mod generate;
mod policy;
mod remembered;
pub(super) mod serve;
mod setup;
mod token;
mod undo;

pub(super) use answer::Answer;
use clap::{CommandFactory, Parser, Subcommand};

use super::args::{CommandLine, Flags};
use super::settings::Settings;
use crate::base::failure::Error;

/// Gives AI agents files, search and commands over MCP, under one Cedar policy, with an audit log.
#[derive(Parser)]
#[command(name = "fsgate", version, subcommand_precedence_over_arg = true)]
#[command(
    after_help = "Each flag can also be set as FSGATE_<NAME> or in the --config file. A flag beats the environment, which beats the file."
)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    // These lack the environment and the config file. `settings::merge` returns the complete ones.
    #[command(flatten)]
    _flags: Flags,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Add fsgate to the config of an MCP client. Exit 1 if something would not work
    Setup(setup::SetupFlags),
    /// Write, check, test and compare policies
    #[command(subcommand)]
    Policy(policy::PolicyCommand),
    /// Search, verify and report on the audit log
    #[command(subcommand)]
    Audit(audit::AuditCommand),
    /// See and answer the calls that wait for a person's approval
    Approvals(approvals::ApprovalFlags),
    /// Serve a web page on this machine, to approve, watch, undo and stop agents
    Console(console::ConsoleFlags),
    /// Show the running calls and jobs, who is connected, and who is frozen
    Ps(agents::PsFlags),
    /// Stop an agent's calls and jobs, and refuse more until it is thawed
    Freeze(agents::FreezeFlags),
    /// Let a frozen agent work again. Exit 1 if it was not frozen, or still is
    Thaw(agents::FreezeFlags),
    /// Put back what a call changed. Exit 1 on a conflict
    Undo(undo::UndoFlags),
    /// Manage the tokens that remote agents log in with
    Token(token::TokenFlags),
    /// Show what this host can enforce, and what to mend. Exit 1 if something would not work
    Doctor(doctor::DoctorFlags),
    /// Print the man page, or completions for a shell
    Generate(generate::GenerateFlags),
}

impl Command {
    pub(super) fn run(&self, line: &CommandLine, settings: &Settings) -> Result<Answer, Error> {
        match self {
            Self::Setup(flags) => setup::run(line, flags),
            Self::Policy(command) => policy::run(settings, command),
            Self::Audit(command) => audit::run(settings, command),
            Self::Approvals(flags) => approvals::run(settings, flags),
            Self::Console(flags) => console::run(settings, flags),
            Self::Ps(flags) => agents::ps(settings, flags),
            Self::Freeze(flags) => agents::freeze(settings, flags),
            Self::Thaw(flags) => agents::thaw(settings, flags),
            Self::Undo(flags) => undo::run(settings, flags),
            Self::Token(flags) => token::run(settings, flags),
            Self::Doctor(flags) => Ok(doctor::run(settings, flags)),
            Self::Generate(flags) => generate::run(&Cli::command(), flags),
        }
    }
}
