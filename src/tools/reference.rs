//! The `reference` set.

use super::{Reply, ToolSet};

pub(super) static SET: ToolSet = ToolSet {
    name: "reference",
    tools: &[],
    runs_commands: false,
    success: Reply::json,
    failure: |failed| failed.failure.message.clone(),
};
