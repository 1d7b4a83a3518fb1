//! The values of the roots' secret files, which are masked wherever else they turn up. None is ever forgotten, so moving
//! or deleting its file unmasks nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use crate::secrets::KnownValues;

const MAX_VALUES: usize = 8192;
const MAX_BYTES: usize = 512 << 10;
/// So that one large file cannot crowd out the others.
const MAX_VALUES_OF_A_FILE: usize = MAX_VALUES / 8;
const MAX_BYTES_OF_A_FILE: usize = MAX_BYTES / 8;

/// How much of the room a file's values may fill.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Share {
    /// For the top of the roots, and for what has just changed.
    Whole,
    /// For the depths of a large root.
    Half,
}

#[derive(Default)]
pub(super) struct LearnedValues {
    learned: Mutex<Learned>,
    /// The search for them, and how often it was replaced. Nothing slow happens under this lock.
    published: RwLock<(Option<Arc<KnownValues>>, u64)>,
}

#[derive(Default)]
struct Learned {
    values: BTreeSet<Vec<u8>>,
    bytes: usize,
    published_count: usize,
}

impl LearnedValues {
    pub(super) fn search(&self) -> Option<Arc<KnownValues>> {
        self.published.read().0.clone()
    }

    /// It changes whenever [`Self::search`] does.
    pub(super) fn version(&self) -> u64 {
        self.published.read().1
    }

    /// Adds one file's values. They count from the next [`Self::publish`] on.
    pub(super) fn add(&self, values: Vec<Vec<u8>>, share: Share) {
        let learned = &mut *self.learned.lock();
        let divisor = if share == Share::Whole { 1 } else { 2 };
        let max_values = (MAX_VALUES / divisor).min(learned.values.len() + MAX_VALUES_OF_A_FILE);
        let max_bytes = (MAX_BYTES / divisor).min(learned.bytes + MAX_BYTES_OF_A_FILE);
        for value in values {
            let length = value.len();
            if learned.values.len() < max_values && learned.bytes + length <= max_bytes && learned.values.insert(value)
            {
                learned.bytes += length;
            }
        }
    }

    pub(super) fn publish(&self) {
        let learned = &mut *self.learned.lock();
        if learned.published_count == learned.values.len() {
            return;
        }
        learned.published_count = learned.values.len();
        let search = Arc::new(KnownValues::unguessable(learned.values.iter().cloned()));
        let mut published = self.published.write();
        *published = (Some(search), published.1 + 1);
    }
}
