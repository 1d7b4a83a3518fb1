//! The policy author's tools. They read policies, cases and the log, and only `init` writes anything.

pub(crate) mod cases;
mod check;
pub(crate) mod diff;
pub(crate) mod dry_run;
pub(crate) mod in_force;
mod init;
pub(crate) mod outline;
mod replay;

pub(crate) use check::{Checked, check};
pub(crate) use init::init;
pub(crate) use replay::replay;
