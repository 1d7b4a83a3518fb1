//! What a comparison is given besides the two policies.

use std::time::Duration;

use crate::base::caller::Caller;
use crate::policy::CommandLine;

/// A proof covers every root, caller and tool. Examples use the ones given here where they can.
pub(crate) struct Setting {
    pub roots: Vec<String>,
    pub caller: Caller,
    pub tools: Vec<String>,
    /// The gateway's parser of command lines.
    pub parse: fn(&str) -> CommandLine,
    /// The time limit for one action in one direction.
    pub timeout: Duration,
}

/// The change to look for in the new policy.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Wider,
    Narrower,
}
