//! Authorization: the one place that turns the policy's verdicts into permission to act.
//!
//! [`Authorizer::authorize`] asks the policy, applies approvals, records the decisions, and returns a [`Proof`]. Only
//! this folder can make a proof, and the workspace needs one for every permit and every commit. Nothing here opens a
//! file in a root: where a verdict depends on a file's content, the workspace is asked through [`Files`].

mod authorizer;
mod boundary;
mod checks;
mod connections;
mod contents;
mod decider;
pub(in crate::trusted) mod freezes;
mod proof;
pub(in crate::trusted) mod tokens;
mod unreachable;
mod walk;

pub(crate) use authorizer::{Authorizer, Recheck};
pub(in crate::trusted) use boundary::trace;
pub(crate) use boundary::{ANY_NAME, Boundary, MAX_LINKS, STAGING_PREFIX, is_staging, reserved_path};
pub(crate) use checks::Checks;
pub(crate) use connections::{Admission, Rejection};
pub(crate) use contents::{Files, Judgement};
pub(crate) use decider::Refusal;
pub(crate) use proof::Proof;
pub(crate) use unreachable::link_local;
pub(crate) use walk::Listed;
