//! Decides an action together with what it depends on: its prerequisites, and `list` on each folder above it.
//!
//! The workspace makes these decisions on real entries while it resolves a path. Here they are made from the path
//! alone, for replays, proofs and reloads.

use std::sync::Arc;

use super::{Action, DecisionCache, Entry, Policy, Resource, Ruling};

/// One decision that a request depends on.
#[derive(Clone)]
pub(crate) struct Step {
    pub action: Action,
    pub resource: Resource,
    pub ruling: Arc<Ruling>,
}

impl Step {
    /// Returns `other` if its verdict is stricter, and otherwise `self`.
    pub(crate) fn or_stricter(self, other: Option<Self>) -> Self {
        other
            .filter(|other| other.ruling.verdict > self.ruling.verdict)
            .unwrap_or(self)
    }
}

impl Policy {
    pub(crate) fn step(&self, cache: &DecisionCache, action: Action, resource: &Resource) -> Step {
        Step {
            action,
            resource: resource.clone(),
            ruling: self.decide(cache, action, resource),
        }
    }

    /// Decides `list` on each folder above `entry`, and returns the strictest decision for which `blocks` is true.
    pub(crate) fn blocking_folder(
        &self,
        cache: &DecisionCache,
        entry: &Entry,
        blocks: impl Fn(&Entry, &Ruling) -> bool,
    ) -> Option<Step> {
        entry
            .folders_above()
            .filter_map(|folder| {
                let ruling = self.decide_entry(cache, &folder)(Action::List);
                blocks(&folder, &ruling).then(|| Step {
                    action: Action::List,
                    resource: (&folder).into(),
                    ruling,
                })
            })
            .max_by_key(|step| step.ruling.verdict)
    }

    /// The strictest decision among the request, its prerequisites, and any `forbid` of `list` on a folder above it.
    pub(crate) fn strictest_step(&self, cache: &DecisionCache, action: Action, resource: &Resource) -> Step {
        let own = self.step(cache, action, resource);
        let Some(entry) = resource.entry() else { return own };
        action
            .prerequisites()
            .iter()
            .map(|&needed| match needed {
                Action::List => Some(self.step(cache, needed, &Resource::from(&entry))),
                _ => Some(self.step(cache, needed, resource)),
            })
            .fold(own, Step::or_stricter)
            .or_stricter(self.blocking_folder(cache, &entry, |_, ruling| ruling.forbids()))
    }
}
