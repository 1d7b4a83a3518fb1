//! Lets the thread that reads a call also run it, which saves two switches between threads.
//!
//! Nobody reads the input meanwhile. So if the call takes more than a few milliseconds, a new thread takes over the
//! reading, and the old one ends with its call.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::sync::Notify;

/// The reader is replaced after between one and two of these in one call.
const CHECK_INTERVAL: Duration = Duration::from_millis(4);

#[derive(Default)]
pub(super) struct Handoff {
    /// Odd while the reader runs a call. Whoever makes it even again decides who reads next.
    turn: AtomicU64,
    call_began: Notify,
}

impl Handoff {
    /// Runs `call`, and returns whether this thread is still the reader.
    pub(super) fn run(&self, call: impl FnOnce()) -> bool {
        let turn = self.turn.fetch_add(1, SeqCst) + 1;
        self.call_began.notify_one();
        call();
        self.end_turn(turn)
    }

    /// Resolves when the reader has been in one call for too long. It is then no longer the reader.
    pub(super) async fn reader_is_busy(&self) {
        loop {
            self.call_began.notified().await;
            let turn = self.turn.load(SeqCst);
            tokio::time::sleep(CHECK_INTERVAL).await;
            if turn % 2 == 1 && self.end_turn(turn) {
                return;
            }
        }
    }

    fn end_turn(&self, turn: u64) -> bool {
        self.turn.compare_exchange(turn, turn + 1, SeqCst, SeqCst).is_ok()
    }
}
