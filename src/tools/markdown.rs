//! The `markdown` set.

use super::{Reply, ToolSet};

pub(super) static SET: ToolSet = ToolSet {
    name: "markdown",
    tools: &[],
    runs_commands: false,
    success: Reply::json,
    failure: |failed| failed.failure.message.clone(),
};
