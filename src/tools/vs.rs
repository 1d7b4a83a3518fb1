//! The `vs` set.

use super::{Reply, ToolSet};

pub(super) static SET: ToolSet = ToolSet {
    name: "vs",
    tools: &[],
    runs_commands: false,
    success: Reply::json,
    failure: |failed| failed.failure.message.clone(),
};
