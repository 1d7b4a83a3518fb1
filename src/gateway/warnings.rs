//! Tells the operator of a policy that may not do what was meant.

use super::Core;
use crate::caller::Caller;
use crate::tools::tool_names;

impl Core {
    /// A named policy replaces the default whole, which is easy to overlook.
    pub(crate) fn warn_of_policy_traps(&self, caller: &Caller) {
        for gap in self.in_force().policy.gaps(&Vec::from_iter(self.workspace.roots()), caller, tool_names) {
            tracing::warn!("{gap}");
        }
    }
}
