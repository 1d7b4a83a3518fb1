//! The command line. `args` defines the flags, `settings` resolves them with the environment and the config file,
//! and `commands` runs a server or a subcommand on the result. Only this folder prints for a person.

mod args;
mod commands;
mod diagnostics;
mod progress;
mod settings;
mod terminal;

use std::io::IsTerminal;
use std::process::ExitCode;

use args::CommandLine;
use clap::{CommandFactory, FromArgMatches};
use commands::{Answer, Cli, serve};
use settings::{ServerSettings, Settings};

use crate::base::failure::Error;

/// Runs the `fsgate` program.
#[doc(hidden)]
pub fn run_program() -> ExitCode {
    crate::sandbox::run_if_helper();
    crate::policy::compare::run_if_solver();
    match run() {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Err(error) => {
            terminal::complain(&diagnostics::masked(&format!("fsgate: {error}")));
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<Answer, Error> {
    let line = CommandLine::parse(Cli::command, std::env::args_os())?;
    let (flags, sources) = settings::merge(&line)?;
    if flags.tool_sets.help_mcp {
        terminal::say(args::HELP_MCP);
        return Ok(Answer::Yes);
    }
    diagnostics::start(&flags);
    for warning in &sources.warnings {
        tracing::warn!("{warning}");
    }
    let cli = Cli::from_arg_matches(&line.matches).unwrap_or_else(|error| error.exit());
    match cli.command {
        Some(command) => return command.run(&line, &Settings::resolve(&flags, &sources)),
        // A person who types `fsgate` alone does not mean to speak MCP.
        None if sources.used.is_empty() && std::io::stdin().is_terminal() => terminal::say(serve::HOW_TO_BEGIN),
        None => serve::run(ServerSettings::resolve(&flags, &sources)?)?,
    }
    Ok(Answer::Yes)
}
