//! The audit log: chained, signed JSON Lines. It touches only the audit and state folders.

mod key;
mod log;
mod record;
pub(crate) mod replay;
pub(crate) mod segments;
mod stream;
mod trail;
mod verify;

pub(crate) use key::{public_key, signing_key};
pub(crate) use log::Log;
pub(crate) use record::{Answer, Approval, Reloaded, Status, Via};
pub(crate) use record::{Change, Counts, Decision, Record, Start, summarise};
pub(crate) use trail::Trail;
pub(crate) use verify::{Report, verify};
