//! Works on items in parallel, but takes the results in order and can stop early.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Semaphore;

/// Extra threads, for all calls together. A call always has its own, so none waits for another.
static HELPERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get).min(12) - 1));

/// How far workers may run ahead of a slow item, by the weight of their results.
const MAX_WAITING: usize = 8 << 20;

/// A worker hands in this many results at a time, since most items are over sooner than a contended lock is.
const BATCH: usize = 8;
/// It keeps up to this many items, to have work while another waits for the next to come.
const STOCK: usize = 3 * BATCH;
/// It hands in what it has at this weight, so that the limit on waiting results holds.
const HEAVY: usize = 32 << 10;

struct Results<R, T> {
    next: usize,
    /// Runs of results, by the number of their first item.
    waiting: BTreeMap<usize, (Vec<R>, usize)>,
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
    let items = Mutex::new(items.fuse().enumerate());
    let results = Mutex::new(Results {
        next: 0,
        waiting: BTreeMap::new(),
        weight: 0,
        take,
    });
    let drained = Condvar::new();
    let stopped = AtomicBool::new(false);
    let run = || {
        let mut work = worker();
        let _on_panic = OnDrop(|| {
            stopped.fetch_or(std::thread::panicking(), Relaxed);
            let _guard = results.lock();
            drained.notify_all();
        });
        let mut stock = VecDeque::new();
        let mut number = 0;
        while !stopped.load(Relaxed) {
            // The first few go singly, or a few large files would all fall to one worker.
            let wanted = (number / STOCK).clamp(1, STOCK).saturating_sub(stock.len());
            if let Some(mut items) = if stock.is_empty() {
                Some(items.lock())
            } else {
                items.try_lock()
            } {
                stock.extend(items.by_ref().take(wanted));
            }
            let Some(&(first, _)) = stock.front() else { break };
            number = first;
            let mut result = Vec::with_capacity(BATCH);
            let mut weight = 0;
            while result.len() < BATCH
                && weight < HEAVY
                && !stopped.load(Relaxed)
                && let Some((_, item)) = stock.pop_front_if(|(next, _)| *next == number + result.len())
            {
                let (one, its_weight) = work(item);
                result.push(one);
                weight += its_weight;
            }
            let mut guard = results.lock();
            let results = &mut *guard;
            results.waiting.insert(number, (result, weight));
            results.weight += weight;
            while !stopped.load(Relaxed)
                && let Some((result, weight)) = results.waiting.remove(&results.next)
            {
                results.next += result.len();
                results.weight -= weight;
                if !result.into_iter().all(&mut results.take) {
                    stopped.store(true, Relaxed);
                }
            }
            drained.notify_all();
            // The worker whose item is due must go on, or all would wait for ever.
            let is_due = |results: &Results<_, _>| stock.front().is_some_and(|(number, _)| *number == results.next);
            drained.wait_while(&mut guard, |results| {
                results.weight > MAX_WAITING && !is_due(results) && !stopped.load(Relaxed)
            });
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_whatever_they_weigh_and_end_when_asked() {
        for (weight, wanted) in [(0, 50_000), (HEAVY / 3, 50_000), (MAX_WAITING + 1, 5_000), (0, 777)] {
            let mut taken = Vec::new();
            let take = |result| (taken.push(result), taken.len() < wanted).1;
            in_order(0..50_000, || |item: usize| (item, weight), take);
            assert!(taken.into_iter().eq(0..wanted), "at the weight {weight}");
        }
    }
}
