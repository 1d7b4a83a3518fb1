//! What an undo changes, and what stands in its way, as the agent and the operator are told.

use serde::Serialize;

use crate::policy::{Action, Kind};

/// The result of an undo, or of its preview.
#[derive(Default, Serialize)]
pub(crate) struct Restoration {
    pub changes: Vec<Restored>,
    /// If there is any conflict, nothing is changed.
    pub conflicts: Vec<Obstacle>,
    /// The paths that are skipped, without holding up the rest.
    pub left: Vec<Obstacle>,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct Restored {
    pub action: Action,
    pub path: String,
    pub kind: Kind,
    /// It replaces a version that someone else made.
    pub forced: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Obstacle {
    pub path: String,
    pub reason: Reason,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    Changed,
    NotKept,
    AppendStays,
    InUse,
    InTheWay,
    HoldsOthers,
    GitObject,
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let why = match self.reason {
            Reason::Changed => "was changed since",
            Reason::NotKept => "cannot be restored: its earlier contents are not in the undo store",
            Reason::AppendStays => "keeps what was appended: the file was changed since, or is open for writing",
            Reason::InUse => "is open for writing in another program",
            Reason::InTheWay => "is in the way: something else has to have that name",
            Reason::HoldsOthers => "stays: it holds something else",
            Reason::GitObject => "stays: later commits may need this object of git's",
        };
        write!(out, "'{}' {why}", self.path)
    }
}
