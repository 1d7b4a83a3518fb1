//! A value that takes a pass over the whole log. It is worked out in the background, so that no page waits for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::base::limits::STACK_BYTES;

/// A small log is done in this time, and its page then has the value at once.
const MAX_WAIT: Duration = Duration::from_millis(50);
/// At most a tenth of a core goes to it, however large the log is.
const REST_FACTOR: u32 = 10;

pub(super) struct Cached<T>(Arc<(Mutex<Slot<T>>, Condvar)>);

struct Slot<T> {
    value: Option<T>,
    is_under_way: bool,
    fresh_until: Option<Instant>,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        let slot = Slot {
            value: None,
            is_under_way: false,
            fresh_until: None,
        };
        Self(Arc::new((slot.into(), Condvar::new())))
    }
}

impl<T: Clone + Send + 'static> Cached<T> {
    /// The latest value, if there is one yet. If it is older than `max_age`, `work` is begun.
    pub(super) fn get(&self, max_age: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let (slot, done) = &*self.0;
        let mut slot = slot.lock();
        if !slot.is_under_way && slot.fresh_until.is_none_or(|until| until <= Instant::now()) {
            let shared = Arc::clone(&self.0);
            let thread = std::thread::Builder::new()
                .name("console".into())
                .stack_size(STACK_BYTES);
            let started = thread.spawn(move || {
                let began = Instant::now();
                let value = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok();
                *shared.0.lock() = Slot {
                    value,
                    is_under_way: false,
                    fresh_until: Some(Instant::now() + max_age.max(began.elapsed() * REST_FACTOR)),
                };
                shared.1.notify_all();
            });
            slot.is_under_way = started.is_ok();
            done.wait_for(&mut slot, MAX_WAIT);
        }
        slot.value.clone()
    }
}
