//! What operators do, apart from how they ask for it. These functions return values and print nothing.
//!
//! Each act that changes access or the log is recorded in the signed log. An act that grants access is recorded first,
//! and is not done if that fails. An act that withdraws access is done first, so that a full disk cannot keep an agent
//! in.
//!
//! Long work takes a `progress` function, which it calls with the amount done and the total.

mod activity;
mod agents;
mod approvals;
pub(crate) mod doctor;
pub(crate) mod log;
mod operator;
mod paths;
pub(crate) mod policy;
pub(crate) mod setup;
mod tokens;
mod undo;

pub(crate) use activity::{latest_records, summary};
pub(crate) use approvals::{AnswerOutcome, Reply};
pub(crate) use operator::Operator;
pub(crate) use paths::absolute;
pub(crate) use undo::{UndoSession, paths_to_undo};
