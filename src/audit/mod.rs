//! The audit log: chained, signed JSON Lines. It touches only the audit and state folders,
//! and the archives and checkpoint files that an operator names.

mod archive;
mod chain;
pub(crate) mod event;
mod filter;
mod frame;
mod heads;
mod key;
mod log;
mod merge;
mod operator;
mod position;
mod record;
mod recorder;
pub(crate) mod replay;
mod row;
pub(crate) mod segments;
mod stream;
mod summary;
mod tip;
mod verify;

pub(crate) use archive::{Archiving, served_roots};
pub(crate) use filter::{Filter, PathPattern};
pub(crate) use heads::Checkpoint;
pub(crate) use key::{has_signing_key, public_key, signing_key};
pub(crate) use log::Log;
pub(crate) use merge::{Found, Merge};
pub(crate) use operator::{Act, Answered, DeadStream, OperatorRecorder};
pub(crate) use position::{Position, changes_at};
pub(crate) use record::{Answer, Appended, Approval, Reloaded, Status, Via};
pub(crate) use record::{Change, Counts, Decision, Record, Start, summarise};
pub(crate) use recorder::{CallRecorder, Decisions, Intent};
pub(crate) use summary::{Activity, Summary};
pub(crate) use verify::{Finding, Report, Trust, verify};
