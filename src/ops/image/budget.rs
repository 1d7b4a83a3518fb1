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
    reservations: VecDeque<(u64, u64)>,
}

/// A part of the budget, which is released when this is dropped.
pub(super) struct Reservation {
    budget: &'static Budget,
    ticket: u64,
}

impl Budget {
    pub(super) const fn new() -> Self {
        Self {
            queue: Mutex::new(Queue {
                tickets: 0,
                reservations: VecDeque::new(),
            }),
            released: Condvar::new(),
        }
    }

    /// Waits until `cost` fits in `total` beside the earlier calls. A cost above it runs alone.
    pub(super) fn reserve(&'static self, cost: u64, total: u64, control: &CallControl) -> Outcome<Reservation> {
        let reservation = {
            let mut queue = self.queue.lock();
            queue.tickets += 1;
            let ticket = queue.tickets;
            queue.reservations.push_back((ticket, cost.min(total)));
            Reservation { budget: self, ticket }
        };
        let mut queue = self.queue.lock();
        while queue
            .reservations
            .iter()
            .filter(|(ticket, _)| *ticket <= reservation.ticket)
            .map(|(_, cost)| cost)
            .sum::<u64>()
            > total
        {
            control.check()?;
            self.released.wait_for(&mut queue, Duration::from_millis(50));
        }
        Ok(reservation)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget
            .queue
            .lock()
            .reservations
            .retain(|(ticket, _)| *ticket != self.ticket);
        self.budget.released.notify_all();
    }
}
