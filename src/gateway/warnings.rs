//! Tells the operator of a policy that may not do what was meant.

use jiff::Timestamp;

use super::Core;
use crate::caller::Caller;
use crate::policy::{Action, Entry, Kind};

impl Core {
    /// A named policy replaces the default whole, which is easy to overlook.
    pub(crate) fn warn_of_policy_traps(&self, caller: &Caller) {
        let policy = self.in_force().policy;
        if !policy.permits_anything() {
            tracing::warn!(
                "this policy has no permit, so it allows nothing. To build on the default, add --policy builtin:default."
            );
        }
        let judge = policy.judge(caller, Timestamp::now());
        for root in self.workspace.roots() {
            let entry = Entry::new(root, &root.join(".env"), Kind::File);
            if policy.decide_entry(&judge, &entry)(Action::Read).allows() {
                tracing::warn!(
                    "this policy leaves .env readable in {}. To keep the built-in protections, add --policy builtin:default.",
                    root.display()
                );
            }
        }
    }
}
