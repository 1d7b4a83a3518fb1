//! The deadline, cancellation and progress of one call. Long work counts its steps here, and gets an error once the
//! call must stop.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::base::failure::{Code, Outcome};

/// How often a running call checks that its access has not been withdrawn.
const ACCESS_CHECK_MILLIS: u64 = 100;

type AccessCheck = Box<dyn Fn() -> Outcome<()> + Send + Sync>;
type ReplyEarly = Box<dyn Fn(Outcome<Value>) + Send + Sync>;

pub(crate) struct CallControl {
    started: Instant,
    timeout: Duration,
    /// Milliseconds that are added to `timeout`.
    extra_millis: AtomicU64,
    cancellation: CancellationToken,
    steps: AtomicU64,
    announced: AtomicBool,
    access_check: OnceLock<AccessCheck>,
    /// When `access_check` last passed, in milliseconds from the start.
    access_checked_millis: AtomicU64,
    reply_early: OnceLock<ReplyEarly>,
    /// The client has its reply, so its cancellation no longer counts.
    has_replied: AtomicBool,
}

impl CallControl {
    pub(crate) fn new(timeout: Duration) -> Self {
        Self::with_cancellation(timeout, CancellationToken::new())
    }

    /// The call must stop once `cancellation` is cancelled.
    pub(crate) fn with_cancellation(timeout: Duration, cancellation: CancellationToken) -> Self {
        Self {
            started: Instant::now(),
            timeout,
            extra_millis: AtomicU64::new(0),
            cancellation,
            steps: AtomicU64::new(0),
            announced: AtomicBool::new(false),
            access_check: OnceLock::new(),
            access_checked_millis: AtomicU64::new(0),
            reply_early: OnceLock::new(),
            has_replied: AtomicBool::new(false),
        }
    }

    /// The call must stop once `check` fails.
    pub(crate) fn watch_access(&self, check: impl Fn() -> Outcome<()> + Send + Sync + 'static) {
        self.access_check.get_or_init(|| Box::new(check));
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled() && !self.has_replied.load(Relaxed)
    }

    /// Lets the call outlive its reply, which it then hands to `send`.
    pub(crate) fn allow_early_reply(&self, send: impl Fn(Outcome<Value>) + Send + Sync + 'static) {
        self.reply_early.get_or_init(|| Box::new(send));
    }

    /// Answers the client now. The call goes on, and its own result is not sent.
    pub(crate) fn reply_early(&self, result: Outcome<Value>) {
        if let Some(send) = self.reply_early.get().filter(|_| !self.is_cancelled()) {
            self.has_replied.store(true, Relaxed);
            send(result);
        }
    }

    pub(crate) fn has_replied(&self) -> bool {
        self.has_replied.load(Relaxed)
    }

    /// Starts the deadline anew. The time that a command runs does not count against its call's.
    pub(crate) fn renew(&self) {
        self.extra_millis.fetch_max(self.elapsed().as_millis() as u64, Relaxed);
    }

    /// Extends the deadline.
    pub(crate) fn extend(&self, time: Duration) {
        self.extra_millis.fetch_add(time.as_millis() as u64, Relaxed);
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// The number of folders and blocks handled so far.
    pub(crate) fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// Asks for a progress notification with the final count of steps before the reply, however short the call is.
    pub(crate) fn announce(&self) {
        self.announced.store(true, Relaxed);
    }

    pub(crate) fn is_announced(&self) -> bool {
        self.announced.load(Relaxed)
    }

    /// Counts one step of work, unless the call must stop.
    pub(crate) fn step(&self) -> Outcome<()> {
        self.steps.fetch_add(1, Relaxed);
        self.check()
    }

    pub(crate) fn check(&self) -> Outcome<()> {
        if self.is_cancelled() {
            return Err(Code::LimitExceeded.because("cancelled", "The call was cancelled."));
        }
        let elapsed = self.started.elapsed();
        if elapsed
            > self
                .timeout
                .saturating_add(Duration::from_millis(self.extra_millis.load(Relaxed)))
        {
            let message = format!(
                "The call ran past the limit of {} s (--call-timeout) and changed nothing. \
                 Ask for a smaller folder or range.",
                self.timeout.as_secs_f64()
            );
            return Err(Code::LimitExceeded.because("timeout", message));
        }
        let millis = elapsed.as_millis() as u64;
        if millis >= self.access_checked_millis.load(Relaxed) + ACCESS_CHECK_MILLIS {
            self.access_check.get().map_or(Ok(()), |check| check())?;
            self.access_checked_millis.store(millis, Relaxed);
        }
        Ok(())
    }

    /// A reader that fails once the call must stop, so that no loop over it can forget to check.
    pub(crate) fn reader<R: Read>(&self, inner: R) -> CheckedReader<'_, R> {
        CheckedReader { inner, control: self }
    }
}

pub(crate) struct CheckedReader<'a, R> {
    pub inner: R,
    control: &'a CallControl,
}

impl<R: Read> Read for CheckedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.control.step()?;
        self.inner.read(buffer)
    }
}
