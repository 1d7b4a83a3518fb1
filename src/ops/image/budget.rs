//! Makes image calls wait their turn, so that many at once need about the memory of the largest one.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::base::control::CallControl;
use crate::base::failure::Outcome;

pub(super) struct Budget {
    queue: Mutex<Queue>,
    released: Condvar,
}

struct Queue {
    tickets: u64,
    /// Ticket and cost of each call that runs or waits, in order of arrival.
    shares: VecDeque<(u64, u64)>,
}

/// Given back when dropped.
pub(super) struct Share {
    budget: &'static Budget,
    ticket: u64,
}

impl Budget {
    pub(super) const fn new() -> Self {
        Self {
            queue: Mutex::new(Queue {
                tickets: 0,
                shares: VecDeque::new(),
            }),
            released: Condvar::new(),
        }
    }

    /// Waits until `cost` fits in `total` beside the earlier calls. A cost above it runs alone.
    pub(super) fn take(&'static self, cost: u64, total: u64, control: &CallControl) -> Outcome<Share> {
        let share = {
            let mut queue = self.queue.lock();
            queue.tickets += 1;
            let ticket = queue.tickets;
            queue.shares.push_back((ticket, cost.min(total)));
            Share { budget: self, ticket }
        };
        let mut queue = self.queue.lock();
        while queue
            .shares
            .iter()
            .filter(|(ticket, _)| *ticket <= share.ticket)
            .map(|(_, cost)| cost)
            .sum::<u64>()
            > total
        {
            control.check()?;
            self.released.wait_for(&mut queue, Duration::from_millis(50));
        }
        Ok(share)
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget
            .queue
            .lock()
            .shares
            .retain(|(ticket, _)| *ticket != self.ticket);
        self.budget.released.notify_all();
    }
}
