//! Cedar: load a policy and decide requests. It touches no file in a root.

pub(crate) mod cases;
mod command;
pub(crate) mod compare;
mod decide;
mod entry;
mod finding;
pub(crate) mod lint;
mod load;
mod narrowing;
pub(crate) mod question;
mod reach;
mod resource;
mod shortcut;

use std::collections::HashMap;
use std::sync::Arc;

use cedar_policy::{Effect, Entities, PolicyId, PolicySet};
use parking_lot::Mutex;

pub(crate) use command::{Command, CommandLine};
pub(crate) use decide::{Action, Judge, LastObserved, Rule, Ruling, Verdict};
pub(crate) use entry::{Entry, Kind, fold};
pub(crate) use finding::Severity;
pub(crate) use load::{SCHEMA, Source, is_builtin};
pub(crate) use reach::Step;
pub(crate) use resource::{Resource, absolute};

use crate::caller::Caller;

/// A validated set of rules.
pub(crate) struct Policy {
    sources: Vec<Source>,
    written: Vec<load::Written>,
    digest: String,
    set: PolicySet,
    rules: HashMap<PolicyId, Arc<Rule>>,
    actions: Entities,
    shortcut: shortcut::Shortcut,
    /// Judges outlive a call when no rule looks at the clock.
    judges: Mutex<HashMap<Caller, Arc<Judge>>>,
}

impl Policy {
    pub(crate) fn sources(&self) -> &[Source] {
        &self.sources
    }

    pub(crate) fn source_names(&self) -> Vec<&str> {
        Source::names(&self.sources)
    }

    pub(crate) fn permits_anything(&self) -> bool {
        self.set.policies().any(|rule| rule.effect() == Effect::Permit)
    }

    pub(crate) fn digest(&self) -> &str {
        &self.digest
    }
}
