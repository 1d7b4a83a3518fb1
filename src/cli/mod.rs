//! The command line: flags, environment and config file in; a server or a subcommand out.

mod approvals;
mod audit;
mod commands;
mod config;
mod doctor;
mod flags;
mod generate;
mod layers;
mod limits;
mod network;
mod policy;
mod progress;
mod serve;
mod sets;
mod slips;
mod terminal;
mod token;
mod undo;
mod when;

use std::process::ExitCode;

use flags::{Command, LogFormat, Shared};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::base::failure::Error;

/// What a subcommand found: exit 0 or 1. Failing to find out is an [`Error`], exit 2.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Yes,
    No,
}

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
    let (flags, origins) = layers::resolve(std::env::args_os().map(sets::with_two_dashes).collect())?;
    if flags.shared.sets.help_mcp {
        terminal::say(sets::HELP_MCP);
        return Ok(Answer::Yes);
    }
    start_logging(&flags.shared);
    for warning in &origins.warnings {
        tracing::warn!("{warning}");
    }
    match &flags.command {
        None => serve::run(&flags, &origins).map(|()| Answer::Yes),
        Some(Command::Policy(command)) => policy::run(&flags.shared, command),
        Some(Command::Audit(command)) => audit::run(&flags.shared, command),
        Some(Command::Approvals(approvals)) => approvals::run(&flags.shared, approvals),
        Some(Command::Undo(undo)) => undo::run(&flags.shared, undo),
        Some(Command::Doctor(doctor)) => Ok(doctor::run(&flags.shared, doctor)),
        Some(Command::Token(token)) => token::run(&flags.shared, token),
        Some(Command::Generate(generate)) => generate::run(generate),
    }
}

fn start_logging(flags: &Shared) {
    // At its lower levels rmcp logs whole messages, file contents included.
    let filter = Targets::new()
        .with_target("fsgate", flags.log_level)
        .with_target(network::URL_TARGET, Level::INFO)
        .with_default(LevelFilter::from(Level::ERROR).min(flags.log_level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = if flags.log_format == LogFormat::Json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.boxed()
    };
    tracing_subscriber::registry().with(lines.with_filter(filter)).init();
}
