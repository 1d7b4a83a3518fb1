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
        if self.kit.settings.vs.as_ref().is_some_and(|vs| vs.allowed_extensions.is_empty()) {
            tracing::warn!(
                "the vs set is on and allows no extension, so no tool can read or change a file. \
                 Name some with --allowed-extensions, or drop the vs flags."
            );
        }
    }
}
