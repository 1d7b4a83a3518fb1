//! Lets the thread that reads a call run it too, which saves two switches of thread.
//!
//! Nobody reads meanwhile. So a watcher looks in every 4 ms, and if the same call is still
//! running, has another thread take over the reading. It sleeps while the client is quiet.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crate::transport::handler::PROGRESS_EVERY;

const LOOK_EVERY: Duration = Duration::from_millis(4);

#[derive(Default)]
pub(super) struct Relief {
    /// Odd while the reader is away on a call. Whoever makes it even again is the reader.
    turn: AtomicU64,
    is_asleep: AtomicBool,
    watcher: OnceLock<Thread>,
}

impl Relief {
    /// Runs `call`, and returns whether this thread is still the reader.
    pub(super) fn away(&self, call: impl FnOnce()) -> bool {
        let turn = self.turn.fetch_add(1, SeqCst) + 1;
        self.wake();
        call();
        self.claim(turn)
    }

    pub(super) fn wake(&self) {
        if self.is_asleep.load(SeqCst) {
            self.watcher.get().into_iter().for_each(Thread::unpark);
        }
    }

    fn claim(&self, turn: u64) -> bool {
        self.turn.compare_exchange(turn, turn + 1, SeqCst, SeqCst).is_ok()
    }

    /// Calls `relieve` to start a new reader, and `tend` at the pace of progress notifications, for
    /// as long as that says that calls are running. Ends once `is_over`.
    pub(super) fn watch(&self, relieve: impl Fn(), tend: impl Fn() -> bool, is_over: impl Fn() -> bool) {
        self.watcher.get_or_init(std::thread::current);
        let mut seen = 0;
        let mut tended = Instant::now();
        let mut was_active = false;
        while !is_over() {
            std::thread::sleep(LOOK_EVERY);
            let turn = self.turn.load(SeqCst);
            if turn == seen && turn % 2 == 1 && self.claim(turn) {
                relieve();
            }
            was_active = was_active || turn != seen;
            seen = turn;
            if tended.elapsed() >= PROGRESS_EVERY {
                // Set first: a call that begins after the checks below then finds it set.
                self.is_asleep.store(!was_active, SeqCst);
                let is_running = tend();
                if !was_active && self.turn.load(SeqCst) == seen && !is_over() {
                    if is_running {
                        std::thread::park_timeout(PROGRESS_EVERY)
                    } else {
                        std::thread::park()
                    }
                }
                tended = if is_running && !was_active {
                    tended
                } else {
                    Instant::now()
                };
                was_active = false;
                self.is_asleep.store(false, SeqCst);
            }
        }
    }
}
