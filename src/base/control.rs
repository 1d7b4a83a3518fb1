//! A call's clock: long work reports progress here and learns that it must stop.

use std::io::{self, Read};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::base::failure::{Code, Outcome};

/// How often a call under way is asked whether it still has its access.
const ACCESS_CHECK_MILLIS: u64 = 100;

type AccessCheck = Box<dyn Fn() -> Outcome<()> + Send + Sync>;

pub(crate) struct CallControl {
    started: Instant,
    allowed: Duration,
    /// Milliseconds on top of that.
    extra: AtomicU64,
    cancellation: CancellationToken,
    steps: AtomicU64,
    announced: AtomicBool,
    access_check: OnceLock<AccessCheck>,
    /// Milliseconds from the start to the last time that it passed.
    access_checked: AtomicU64,
}

impl CallControl {
    pub(crate) fn new(allowed: Duration) -> Self {
        Self::with_cancellation(allowed, CancellationToken::new())
    }

    /// The call must stop once `cancellation` is cancelled.
    pub(crate) fn with_cancellation(allowed: Duration, cancellation: CancellationToken) -> Self {
        Self {
            started: Instant::now(),
            allowed,
            extra: AtomicU64::new(0),
            cancellation,
            steps: AtomicU64::new(0),
            announced: AtomicBool::new(false),
            access_check: OnceLock::new(),
            access_checked: AtomicU64::new(0),
        }
    }

    /// The call must stop once `check` fails.
    pub(crate) fn watch_access(&self, check: impl Fn() -> Outcome<()> + Send + Sync + 'static) {
        self.access_check.get_or_init(|| Box::new(check));
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    /// A command has a timeout of its own, which does not count against the call's.
    pub(crate) fn extend(&self, time: Duration) {
        self.extra.fetch_add(time.as_millis() as u64, Relaxed);
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// Folders and blocks handled so far.
    pub(crate) fn steps(&self) -> u64 {
        self.steps.load(Relaxed)
    }

    /// Has the final count of steps sent as progress before the reply, however short the call.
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
                .allowed
                .saturating_add(Duration::from_millis(self.extra.load(Relaxed)))
        {
            let message = format!(
                "The call ran past the limit of {} s (--call-timeout) and changed nothing. \
                 Ask for a smaller folder or range.",
                self.allowed.as_secs_f64()
            );
            return Err(Code::LimitExceeded.because("timeout", message));
        }
        let millis = elapsed.as_millis() as u64;
        if millis >= self.access_checked.load(Relaxed) + ACCESS_CHECK_MILLIS {
            self.access_check.get().map_or(Ok(()), |check| check())?;
            self.access_checked.store(millis, Relaxed);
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
