//! Tells a client that sent a `progressToken` how many steps its call has made.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::ProgressToken;
use serde_json::json;

use super::outbox::Outbox;
use super::request::CallRequest;
use crate::base::control::CallControl;

const INTERVAL: Duration = Duration::from_millis(100);

/// Sends progress until it is dropped. Nothing is queued after that, so no progress follows the response.
pub(super) struct Progress(Arc<Mutex<Option<Reporter>>>);

struct Reporter {
    token: ProgressToken,
    control: Arc<CallControl>,
    outbox: Arc<Outbox>,
    last_sent: Option<u64>,
}

impl Progress {
    /// `None` if the client did not ask for progress.
    pub(super) fn start(request: &CallRequest, control: &Arc<CallControl>, outbox: &Arc<Outbox>) -> Option<Self> {
        let reporter = Arc::new(Mutex::new(Some(Reporter {
            token: request.meta.get_progress_token()?,
            control: Arc::clone(control),
            outbox: Arc::clone(outbox),
            last_sent: None,
        })));
        tokio::spawn(report_at_intervals(Arc::clone(&reporter)));
        Some(Self(reporter))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(mut reporter) = self.0.lock().take()
            && reporter.control.is_announced()
        {
            reporter.report();
        }
    }
}

async fn report_at_intervals(reporter: Arc<Mutex<Option<Reporter>>>) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        match &mut *reporter.lock() {
            Some(reporter) if reporter.control.steps() > 0 => reporter.report(),
            Some(_) => {}
            None => return,
        }
    }
}

impl Reporter {
    /// The protocol demands that progress rise each time that it is sent.
    fn report(&mut self) {
        let steps = self.control.steps();
        if self.last_sent < Some(steps) && !self.control.is_cancelled() {
            self.last_sent = Some(steps);
            self.outbox.send(&json!({
                "jsonrpc": "2.0",
                "method": "notifications/progress",
                "params": { "progressToken": self.token, "progress": steps as f64 },
            }));
        }
    }
}
