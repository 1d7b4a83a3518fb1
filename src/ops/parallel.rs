//! Works on items in parallel, but takes the results in order and can stop early.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Semaphore;

/// Extra threads, for all calls together. A call always has its own, so none waits for another.
static HELPERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get).min(12) - 1));

/// How far workers may run ahead of a slow item, by the weight of their results.
const MOST_WAITING: usize = 8 << 20;

struct Results<R, T> {
    next: u64,
    waiting: BTreeMap<u64, (R, usize)>,
    weight: usize,
    take: T,
}

/// `worker` makes each thread's function from an item to a result and its weight. `take` returns
/// whether to go on.
pub(super) fn in_order<I, R, W>(items: I, worker: impl Fn() -> W + Sync, take: impl FnMut(R) -> bool + Send)
where
    I: Iterator + Send,
    R: Send,
    W: FnMut(I::Item) -> (R, usize),
{
    let items = Mutex::new((0..).zip(items));
    let results = Mutex::new(Results { next: 0, waiting: BTreeMap::new(), weight: 0, take });
    let (drained, stopped) = (Condvar::new(), AtomicBool::new(false));
    let run = || {
        let mut work = worker();
        let _on_panic = OnDrop(|| {
            stopped.fetch_or(std::thread::panicking(), Relaxed);
            let _guard = results.lock();
            drained.notify_all();
        });
        while !stopped.load(Relaxed) {
            let Some((number, item)) = items.lock().next() else { break };
            let (result, weight) = work(item);
            let mut guard = results.lock();
            let results = &mut *guard;
            results.waiting.insert(number, (result, weight));
            results.weight += weight;
            while !stopped.load(Relaxed)
                && let Some((result, weight)) = results.waiting.remove(&results.next)
            {
                (results.next, results.weight) = (results.next + 1, results.weight - weight);
                stopped.fetch_or(!(results.take)(result), Relaxed);
            }
            drained.notify_all();
            drained.wait_while(&mut guard, |results| results.weight > MOST_WAITING && !stopped.load(Relaxed));
        }
    };
    let helpers = HELPERS.try_acquire_many(HELPERS.available_permits() as u32).ok();
    std::thread::scope(|scope| {
        for _ in 0..helpers.as_ref().map_or(0, |permits| permits.num_permits()) {
            // If no thread can be had, this one does the work alone.
            let _ = std::thread::Builder::new().spawn_scoped(scope, run);
        }
        run();
    });
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
