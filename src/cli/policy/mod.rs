//! `fsgate policy`.

mod access;
mod check;
mod diff;
mod explain;
mod init;
mod occasion;
mod replay;
mod test;

use clap::Subcommand;

use super::Answer;
use super::flags::Shared;
use crate::base::failure::Error;

#[derive(Subcommand)]
pub(super) enum PolicyCommand {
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

pub(super) fn run(shared: &Shared, command: &PolicyCommand) -> Result<Answer, Error> {
    match command {
        PolicyCommand::Init(flags) => init::run(flags),
        PolicyCommand::Check(flags) => check::run(shared, flags),
        PolicyCommand::Test(flags) => test::run(shared, flags),
        PolicyCommand::Explain(flags) => explain::run(shared, flags),
        PolicyCommand::Access(flags) => access::run(shared, flags),
        PolicyCommand::Diff(flags) => diff::run(shared, flags),
        PolicyCommand::Replay(flags) => replay::run(shared, flags),
    }
}
