//! `fsgate policy diff`.

use clap::Args;

use crate::cli::Answer;
use crate::cli::flags::Shared;
use crate::failure::Error;

#[derive(Args)]
pub(in crate::cli) struct DiffFlags {}

pub(super) fn run(_: &Shared, _: &DiffFlags) -> Result<Answer, Error> {
    Err(Error::new("this command is not built yet"))
}
