//! `fsgate policy`.

mod diff;
mod replay;

use clap::Subcommand;

use super::Answer;
use super::flags::Shared;
use crate::failure::Error;

#[derive(Subcommand)]
pub(super) enum PolicyCommand {
    /// Prove that NEW allows nothing that OLD did not. Exit 1 shows a request that it newly allows
    Diff(diff::DiffFlags),
    /// Decide the logged calls again under --policy. Exit 1 if any would change
    Replay(replay::ReplayFlags),
}

pub(super) fn run(shared: &Shared, command: &PolicyCommand) -> Result<Answer, Error> {
    match command {
        PolicyCommand::Diff(flags) => diff::run(shared, flags),
        PolicyCommand::Replay(flags) => replay::run(shared, flags),
    }
}
