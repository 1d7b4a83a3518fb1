//! Runs short blocking jobs on few threads. Under load, waking a thread for each costs more than a small read.
//!
//! While jobs wait, a watcher doubles the threads whenever the queue stands still, so a long job holds up no other.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

const PATIENCE: Duration = Duration::from_millis(2);
/// A queue that begins fewer jobs in that time is as bad as one that stands.
const FEWEST_BEGUN: usize = 8;

pub(super) struct Queue {
    /// Up to this many threads start without any waiting.
    ready_threads: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Box<dyn FnOnce() + Send>>,
    threads: usize,
    /// How many jobs have begun.
    begun: usize,
    watcher: Option<JoinHandle<()>>,
}

impl Queue {
    pub(super) fn new() -> Arc<Self> {
        let ready_threads = std::thread::available_parallelism().map_or(1, NonZero::get);
        Arc::new(Self {
            ready_threads,
            state: Mutex::default(),
        })
    }

    /// The job runs even if the receiver is dropped. If it panics, nothing is received.
    pub(super) fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> oneshot::Receiver<T> {
        let (sender, result) = oneshot::channel();
        let job = Box::new(move || drop(sender.send(job())));
        let mut state = self.state.lock();
        state.jobs.push_back(job);
        if state.threads < self.ready_threads {
            self.add_thread(&mut state);
        } else if state.watcher.as_ref().is_none_or(JoinHandle::is_finished) {
            state.watcher = Some(tokio::spawn(Arc::clone(self).watch(state.begun)));
        }
        result
    }

    async fn watch(self: Arc<Self>, mut begun: usize) {
        loop {
            tokio::time::sleep(PATIENCE).await;
            let mut state = self.state.lock();
            if state.jobs.is_empty() {
                return state.watcher = None;
            }
            if state.begun - begun < FEWEST_BEGUN {
                (0..state.threads.min(state.jobs.len())).for_each(|_| self.add_thread(&mut state));
            }
            begun = state.begun;
        }
    }

    fn add_thread(self: &Arc<Self>, state: &mut State) {
        state.threads += 1;
        let queue = Arc::clone(self);
        tokio::task::spawn_blocking(move || {
            while let Some(job) = queue.next() {
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(job));
            }
        });
    }

    fn next(&self) -> Option<Box<dyn FnOnce() + Send>> {
        let mut state = self.state.lock();
        let job = state.jobs.pop_front();
        if job.is_some() {
            state.begun += 1;
        } else {
            state.threads -= 1;
        }
        job
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[tokio::test]
    async fn jobs_that_never_yield_all_get_a_thread_even_if_nobody_waits_for_them() {
        let queue = Arc::new(Queue {
            ready_threads: 1,
            state: Mutex::default(),
        });
        for _ in 0..2 {
            let all_run = Arc::new(Barrier::new(40));
            let start = |number| {
                let all_run = Arc::clone(&all_run);
                queue.run(move || (all_run.wait(), number).1)
            };
            (1..40).for_each(|number| drop(start(number)));
            assert_eq!(start(40).await, Ok(40));
        }
    }
}
