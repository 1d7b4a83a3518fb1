//! Works on items in parallel, but takes the results in order and can stop early.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZero;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Semaphore;

use crate::base::failure::Outcome;

/// Extra threads, for all calls together. A call always has its own, so none waits for another.
static HELPERS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, NonZero::get).min(12) - 1));

/// Workers run ahead of a slow item until the results that wait for it weigh this much. A weight is roughly bytes held.
const MAX_WAITING_WEIGHT: usize = 8 << 20;

/// A worker submits this many results at a time, because most items take less time than a contended lock.
const MAX_BATCH_ITEMS: usize = 8;
/// A worker queues up to this many items, so that it has work while another holds the lock on the iterator.
const MAX_QUEUED_ITEMS: usize = 3 * MAX_BATCH_ITEMS;
/// A worker submits a shorter batch at this weight, so that the limit on waiting results holds.
const MAX_BATCH_WEIGHT: usize = 32 << 10;

struct Results<R, T> {
    next: usize,
    /// Runs of results, by the number of their first item.
    waiting: BTreeMap<usize, (Vec<R>, usize)>,
    weight: usize,
    take: T,
    /// The failure of `take`, if that ended the work.
    outcome: Outcome<()>,
}

/// `worker` makes each thread's function from an item to a result and its weight. `take` returns
/// whether to go on.
pub(super) fn in_order<I, R, W>(
    items: I,
    worker: impl Fn() -> W + Sync,
    take: impl FnMut(R) -> Outcome<bool> + Send,
) -> Outcome<()>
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
        outcome: Ok(()),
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
        let mut queue = VecDeque::new();
        let mut number = 0;
        while !stopped.load(Relaxed) {
            // The first few go singly, or a few large files would all fall to one worker.
            let wanted = (number / MAX_QUEUED_ITEMS)
                .clamp(1, MAX_QUEUED_ITEMS)
                .saturating_sub(queue.len());
            if let Some(mut items) = if queue.is_empty() {
                Some(items.lock())
            } else {
                items.try_lock()
            } {
                queue.extend(items.by_ref().take(wanted));
            }
            let Some(&(first, _)) = queue.front() else { break };
            number = first;
            let mut batch = Vec::with_capacity(MAX_BATCH_ITEMS);
            let mut weight = 0;
            while batch.len() < MAX_BATCH_ITEMS
                && weight < MAX_BATCH_WEIGHT
                && !stopped.load(Relaxed)
                && let Some((_, item)) = queue.pop_front_if(|(next, _)| *next == number + batch.len())
            {
                let (one, its_weight) = work(item);
                batch.push(one);
                weight += its_weight;
            }
            let mut guard = results.lock();
            let results = &mut *guard;
            results.waiting.insert(number, (batch, weight));
            results.weight += weight;
            while !stopped.load(Relaxed)
                && let Some((batch, weight)) = results.waiting.remove(&results.next)
            {
                results.next += batch.len();
                results.weight -= weight;
                let mut taken = batch.into_iter().map(&mut results.take);
                if let Some(last) = taken.find(|go_on| !matches!(go_on, Ok(true))) {
                    results.outcome = last.map(drop);
                    stopped.store(true, Relaxed);
                }
            }
            drained.notify_all();
            // The worker whose item is due must go on, or all would wait for ever.
            let is_due = |results: &Results<_, _>| queue.front().is_some_and(|(number, _)| *number == results.next);
            drained.wait_while(&mut guard, |results| {
                results.weight > MAX_WAITING_WEIGHT && !is_due(results) && !stopped.load(Relaxed)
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
    results.into_inner().outcome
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
        for (weight, wanted) in [
            (0, 50_000),
            (MAX_BATCH_WEIGHT / 3, 50_000),
            (MAX_WAITING_WEIGHT + 1, 5_000),
            (0, 777),
        ] {
            let mut taken = Vec::new();
            let take = |result| {
                taken.push(result);
                Ok(taken.len() < wanted)
            };
            in_order(0..50_000, || |item: usize| (item, weight), take).unwrap();
            assert!(taken.into_iter().eq(0..wanted), "at the weight {weight}");
        }
    }
}
