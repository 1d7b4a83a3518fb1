//! The command line. `args` defines the flags, `settings` resolves them with the environment and the config file,
//! and `commands` runs a server or a subcommand on the result. Only this folder prints for a person.

mod args;
mod commands;
mod progress;
mod settings;
mod terminal;

use std::io::IsTerminal;
use std::process::ExitCode;

use args::{CommandLine, Flags, LogFormat};
use clap::{CommandFactory, FromArgMatches};
use commands::{Answer, Cli, serve};
use settings::{ServerSettings, Settings};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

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
            terminal::complain(&format!("fsgate: {error}"));
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<Answer, Error> {
    let line = CommandLine::parse(Cli::command(), std::env::args_os())?;
    let (flags, sources) = settings::merge(&line)?;
    if flags.tool_sets.help_mcp {
        terminal::say(args::HELP_MCP);
        return Ok(Answer::Yes);
    }
    start_logging(&flags);
    for warning in &sources.warnings {
        tracing::warn!("{warning}");
    }
    let cli = Cli::from_arg_matches(&line.matches).unwrap_or_else(|error| error.exit());
    match cli.command {
        Some(command) => return command.run(&Settings::resolve(&flags, &sources)),
        // A person who types `fsgate` alone does not mean to speak MCP.
        None if sources.used.is_empty() && std::io::stdin().is_terminal() => terminal::say(serve::HOW_TO_BEGIN),
        None => serve::run(ServerSettings::resolve(&flags, &sources)?)?,
    }
    Ok(Answer::Yes)
}

fn start_logging(flags: &Flags) {
    // At its lower levels rmcp logs whole messages, file contents included.
    let filter = Targets::new()
        .with_target("fsgate", flags.log_level)
        .with_target(serve::URL_TARGET, Level::INFO)
        .with_default(LevelFilter::from(Level::ERROR).min(flags.log_level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = match flags.log_format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => lines.boxed(),
    };
    tracing_subscriber::registry().with(lines.with_filter(filter)).init();
}
