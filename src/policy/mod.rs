//! Cedar: load a policy and decide requests. It touches no file in a root.

mod additions;
pub(crate) mod cases;
mod command;
pub(crate) mod compare;
mod decide;
mod entry;
mod finding;
mod folding;
pub(crate) mod lint;
mod load;
mod narrowing;
pub(crate) mod question;
mod reach;
mod resource;
mod shortcut;
mod source;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use cedar_policy::{Effect, Entities, PolicyId, PolicySet};
use parking_lot::Mutex;

pub(crate) use additions::Additions;
pub(crate) use command::{Command, CommandLine};
pub(crate) use decide::{Action, DecisionCache, LastObserved, Rule, Ruling, Verdict};
pub(crate) use entry::{Entry, Kind};
pub(crate) use finding::Severity;
pub(crate) use folding::fold;
pub(crate) use load::SCHEMA;
pub(crate) use reach::Step;
pub(crate) use resource::{Resource, absolute};
pub(crate) use source::{Source, is_builtin};

use crate::base::caller::Caller;
use crate::base::digest::sha256;
use crate::base::failure::Error;

/// A validated set of rules.
pub(crate) struct Policy {
    sources: Vec<Source>,
    written: Vec<load::Written>,
    digest: String,
    meaning: OnceLock<String>,
    set: PolicySet,
    rules: HashMap<PolicyId, Arc<Rule>>,
    actions: Entities,
    shortcut: shortcut::Shortcut,
    /// Judges outlive a call when no rule looks at the clock.
    decision_caches: Mutex<HashMap<Caller, Arc<DecisionCache>>>,
}

impl Policy {
    pub(crate) fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub(crate) fn source_names(&self) -> Vec<&str> {
        Source::names(&self.sources)
    }

    fn permits_anything(&self) -> bool {
        self.set.policies().any(|rule| rule.effect() == Effect::Permit)
    }

    /// A server must not start on a policy that can allow nothing.
    pub(crate) fn if_it_permits(self) -> Result<Self, Error> {
        if self.permits_anything() {
            return Ok(self);
        }
        Err(Error::new(
            "the policy has no permit, so it would allow nothing. To allow ordinary work beside your rules, \
             add --policy builtin:default.",
        ))
    }

    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }

    /// A digest of the rules alone, which comments, spacing and order do not change.
    pub(crate) fn meaning(&self) -> &str {
        self.meaning.get_or_init(|| {
            let mut rules: Vec<&str> = self.written.iter().map(load::Written::meaning).collect();
            rules.sort();
            sha256(rules.join("\n"))
        })
    }

    /// Whether it has a forbid that `earlier` lacks, or lacks a permit of that, which could apply to one of `actions`.
    pub(crate) fn may_be_stricter_than(&self, earlier: &Self, actions: &[Action]) -> bool {
        let has_own = |one: &Self, other: &Self, effect| {
            let is_shared = |rule: &load::Written| other.written.iter().any(|same| same.meaning() == rule.meaning());
            let applies = |rule: &load::Written| actions.iter().any(|action| rule.covers(*action));
            one.written
                .iter()
                .any(|rule| rule.cedar.effect() == effect && applies(rule) && !is_shared(rule))
        };
        has_own(self, earlier, Effect::Forbid) || has_own(earlier, self, Effect::Permit)
    }
}
