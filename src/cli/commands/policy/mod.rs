//! `fsgate policy`.

mod access;
mod check;
mod context;
mod diff;
mod explain;
mod init;
mod replay;
mod test;

use clap::Subcommand;

use super::Answer;
use crate::base::failure::Error;
use crate::cli::settings::Settings;

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Write a policy to start from, with its schema and test cases
    Init(init::InitFlags),
    /// Validate the policy, and warn of likely mistakes. Exit 1 if it is invalid
    Check(check::CheckFlags),
    /// Run files of test cases. Exit 1 if a case fails
    Test(test::TestFlags),
    /// Show the verdict on one request, and the rules behind it. Exit 1 unless it is allowed
    Explain(explain::ExplainFlags),
    /// Show what an agent may do in the roots, as a tree
    Access(access::AccessFlags),
    /// Prove that NEW allows nothing that OLD did not. Exit 1 shows a request that it newly allows
    Diff(diff::DiffFlags),
    /// Decide the logged calls again under --policy. Exit 1 if any would change
    Replay(replay::ReplayFlags),
}

pub(super) fn run(settings: &Settings, command: &PolicyCommand) -> Result<Answer, Error> {
    match command {
        PolicyCommand::Init(flags) => init::run(flags),
        PolicyCommand::Check(flags) => check::run(settings, flags),
        PolicyCommand::Test(flags) => test::run(settings, flags),
        PolicyCommand::Explain(flags) => explain::run(settings, flags),
        PolicyCommand::Access(flags) => access::run(settings, flags),
        PolicyCommand::Diff(flags) => diff::run(settings, flags),
        PolicyCommand::Replay(flags) => replay::run(settings, flags),
    }
}
