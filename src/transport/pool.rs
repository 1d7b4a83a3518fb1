//! Runs blocking jobs on tokio's blocking threads, waking as few of them as it can.
//!
//! Under load, waking a thread for each job costs more than a small read. So a thread that ends a job takes the next,
//! and only one thread is woken at a time. While any job waits, a thread is being woken, so a long job holds up no other.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Default)]
pub(super) struct Pool(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    is_waking: bool,
}

impl Pool {
    /// The job runs even if the receiver is dropped. If it panics, the receiver gets an error.
    pub(super) fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> oneshot::Receiver<T> {
        let (sender, result) = oneshot::channel();
        self.0.lock().jobs.push_back(Box::new(move || drop(sender.send(job()))));
        self.wake_if_needed();
        result
    }

    fn wake_if_needed(&self) {
        let mut state = self.0.lock();
        if !state.jobs.is_empty() && !state.is_waking {
            state.is_waking = true;
            drop(state);
            let pool = self.clone();
            tokio::task::spawn_blocking(move || pool.work());
        }
    }

    fn work(&self) {
        self.0.lock().is_waking = false;
        while let Some(job) = self.next_job() {
            self.wake_if_needed();
            job();
        }
    }

    fn next_job(&self) -> Option<Job> {
        self.0.lock().jobs.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[tokio::test]
    async fn jobs_that_never_yield_all_get_a_thread_even_if_nobody_waits_for_them() {
        let pool = Pool::default();
        for _ in 0..2 {
            let all_run = Arc::new(Barrier::new(40));
            let start = || {
                let all_run = Arc::clone(&all_run);
                pool.run(move || all_run.wait())
            };
            for _ in 1..40 {
                drop(start());
            }
            assert!(start().await.is_ok());
        }
    }
}
