//! Remembers which files hold a secret, so that one which has not changed is not read again.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};

use parking_lot::RwLock;

/// A cache that holds this many verdicts is emptied. They take 9 MB by then.
const MAX_VERDICTS: usize = 400_000;

#[derive(Default)]
pub(super) struct Verdicts {
    hasher: RandomState,
    by_key: RwLock<HashMap<u64, bool>>,
}

impl Verdicts {
    /// `basis` is all that a verdict depends on. The hash has a random key, so nobody can aim at a collision.
    pub(super) fn key(&self, basis: impl Hash) -> u64 {
        self.hasher.hash_one(basis)
    }

    pub(super) fn get(&self, key: u64) -> Option<bool> {
        self.by_key.read().get(&key).copied()
    }

    pub(super) fn insert(&self, key: u64, verdict: bool) {
        let mut by_key = self.by_key.write();
        if by_key.len() >= MAX_VERDICTS {
            by_key.clear();
        }
        by_key.insert(key, verdict);
    }
}
