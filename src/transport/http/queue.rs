//! Runs short blocking jobs on few threads. Under load, waking a thread for each costs more than a small read.
//!
//! A job that finds the queue standing still starts a thread of its own, so a long one holds up no other.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

const PATIENCE: Duration = Duration::from_millis(2);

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
}

/// A job's place in the queue. If it is dropped while the job waits, the job gets a thread at once.
struct Place<'a> {
    queue: &'a Arc<Queue>,
    number: usize,
}

impl Queue {
    pub(super) fn new() -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Arc::new(Self { ready_threads: cores.div_ceil(2), state: Mutex::default() })
    }

    /// `None` if the job panicked. It runs even if this future is dropped.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, mut result) = oneshot::channel();
        let (place, mut begun) = {
            let mut state = self.state.lock();
            let number = state.begun + state.jobs.len();
            state.jobs.push_back(Box::new(move || drop(sender.send(job()))));
            if state.threads < self.ready_threads {
                self.add_thread(&mut state);
            }
            (Place { queue: self, number }, state.begun)
        };
        loop {
            if let Ok(finished) = tokio::time::timeout(PATIENCE, &mut result).await {
                return finished.ok();
            }
            let now = self.state.lock().begun;
            // A queue that moves, but slowly, is as bad as one that stands.
            if now > place.number || now - begun < 8 {
                drop(place);
                return result.await.ok();
            }
            begun = now;
        }
    }

    fn add_thread(self: &Arc<Self>, state: &mut State) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        state.threads += 1;
        let queue = Arc::clone(self);
        runtime.spawn_blocking(move || {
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

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.queue.state.lock();
        if state.begun <= self.number {
            self.queue.add_thread(&mut state);
        }
    }
}
