//! An orderly stop: accept nothing new, answer what was accepted, then end the streams.

use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub(crate) struct Shutdown {
    /// Whether it has begun. Each receiver stands for a request not yet answered.
    begun: watch::Sender<bool>,
    finished: CancellationToken,
}

impl Shutdown {
    pub(crate) fn has_begun(&self) -> bool {
        *self.begun.borrow()
    }

    /// Holds the shutdown off until the result is dropped.
    pub(crate) fn hold(&self) -> impl Send + Sync + use<> {
        self.begun.subscribe()
    }

    /// Fires when whatever is still open must end.
    pub(crate) fn finished(&self) -> &CancellationToken {
        &self.finished
    }

    pub(super) async fn drain(&self, timeout: Duration) {
        self.begun.send_replace(true);
        if self.begun.receiver_count() > 0 && tokio::time::timeout(timeout, self.begun.closed()).await.is_err() {
            tracing::warn!("cancelling the calls that outlasted --drain-timeout");
        }
        self.finished.cancel();
    }
}
