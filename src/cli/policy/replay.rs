//! `fsgate policy replay`.

use clap::Args;

use crate::cli::Answer;
use crate::cli::flags::Shared;
use crate::failure::Error;

#[derive(Args)]
pub(in crate::cli) struct ReplayFlags {}

pub(super) fn run(_: &Shared, _: &ReplayFlags) -> Result<Answer, Error> {
    Err(Error::new("this command is not built yet"))
}
