//! Tells the operator of a policy that may not do what was meant.

use super::Core;
use crate::authz::tokens::TokenStore;
use crate::base::caller::Caller;
use crate::tools::tool_names;

impl Core {
    pub(crate) fn warn_of_policy_traps(&self, caller: &Caller) {
        let roots = Vec::from_iter(self.workspace.roots());
        let tokens = TokenStore::new(&self.state_folder).active();
        for gap in self.in_force().policy.gaps(&roots, caller, &tokens, tool_names) {
            tracing::warn!("{gap}");
        }
        if self
            .executors
            .settings
            .vs
            .as_ref()
            .is_some_and(|vs| vs.allowed_extensions.is_empty())
        {
            tracing::warn!(
                "the vs set is on and allows no extension, so no tool can read or change a file. \
                 Name some with --allowed-extensions, or drop the vs flags."
            );
        }
    }
}
