//! Says when a running command must be stopped, and reports progress meanwhile.

use std::time::{Duration, Instant};

use crate::base::control::CallControl;
use crate::base::failure::{Code, Outcome};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);
/// How long the helper gets to end the command before it is killed itself.
pub(in crate::trusted::sandbox) const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Watchdog<'a> {
    control: &'a CallControl,
    timeout: Duration,
    started: Instant,
    reported: Instant,
}

impl<'a> Watchdog<'a> {
    pub(super) fn start(control: &'a CallControl, timeout: Duration) -> Self {
        Self {
            control,
            timeout,
            started: Instant::now(),
            reported: Instant::now(),
        }
    }

    /// Fails once the call is cancelled or the command has timed out.
    pub(super) fn check(&mut self) -> Outcome<()> {
        if self.reported.elapsed() >= PROGRESS_INTERVAL {
            self.reported = Instant::now();
            _ = self.control.step();
        }
        self.control.check()?;
        if self.started.elapsed() > self.timeout {
            let message = format!(
                "The command timed out after {} s. Give it a longer 'timeout'.",
                self.timeout.as_secs_f64()
            );
            return Err(Code::LimitExceeded.because("timeout", message));
        }
        Ok(())
    }
}
