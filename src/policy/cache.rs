//! Caches the rulings of one policy for one caller in one context. It never decides anything.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use parking_lot::RwLock;

use super::classifier::EntryClass;
use super::ruling::Rulings;
use super::{Action, DecisionContext, Ruling, Verdict};
use crate::base::caller::Caller;

/// A cache that holds this many classes is emptied, and Cedar is asked again.
const MAX_CLASSES: usize = 4096;

/// The rulings on one class of entries, indexed by `Action`.
pub(super) type ClassRulings = [OnceLock<Rulings>; Action::COUNT];

/// The class of the last entry given to `Policy::observe`, and its verdicts. Use it with one [`DecisionCache`] only.
#[derive(Default)]
pub(crate) struct LastObserved(pub(super) Option<(EntryClass, [Option<Verdict>; 2])>);

/// Who and what requests are decided for, and the rulings so far. `Policy::decision_cache` makes it.
pub(crate) struct DecisionCache {
    /// Unique in this process, so that other caches can use it as a key for what follows from these rulings.
    pub id: u64,
    pub(super) caller: Caller,
    pub(super) time: Timestamp,
    pub(super) context: DecisionContext,
    classes: RwLock<HashMap<EntryClass, Arc<ClassRulings>>>,
    tools: RwLock<HashMap<String, Arc<Ruling>>>,
    /// Whether each action is denied on every resource, indexed by `Action`.
    pub(super) ruled_out: [OnceLock<bool>; Action::COUNT],
}

impl DecisionCache {
    pub(super) fn new(caller: &Caller, time: Timestamp, context: DecisionContext) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            caller: caller.clone(),
            time,
            context,
            classes: RwLock::default(),
            tools: RwLock::default(),
            ruled_out: Default::default(),
        })
    }

    pub(super) fn tool_ruling(&self, name: &str, decide: impl FnOnce() -> Ruling) -> Arc<Ruling> {
        if let Some(cached) = self.tools.read().get(name) {
            return Arc::clone(cached);
        }
        let ruling = Arc::new(decide());
        self.tools.write().insert(name.into(), Arc::clone(&ruling));
        ruling
    }

    pub(super) fn class_rulings(&self, class: EntryClass) -> Arc<ClassRulings> {
        if let Some(cached) = self.classes.read().get(&class) {
            return Arc::clone(cached);
        }
        let mut classes = self.classes.write();
        if classes.len() >= MAX_CLASSES {
            classes.clear();
        }
        Arc::clone(classes.entry(class).or_default())
    }
}
