//! Counts each tool's calls, by outcome and by duration.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::failure::Code;

/// The upper bounds of the histogram of durations, in seconds.
pub(super) const BUCKETS: [f64; 10] = [0.0002, 0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 60.0, f64::INFINITY];

#[derive(Default)]
pub(super) struct Metrics(Mutex<BTreeMap<String, ToolMetrics>>);

#[derive(Clone, Default)]
pub(super) struct ToolMetrics {
    pub outcomes: BTreeMap<&'static str, u64>,
    /// Calls that took at most each of [`BUCKETS`].
    pub buckets: [u64; BUCKETS.len()],
    pub seconds: f64,
}

impl Metrics {
    /// `tool` must be a name from the catalog.
    pub(super) fn count(&self, tool: &str, failure: Option<Code>, took: Duration) {
        let mut tools = self.0.lock();
        let tool = tools.entry(tool.into()).or_default();
        *tool.outcomes.entry(failure.map_or("ok", Code::as_str)).or_default() += 1;
        tool.seconds += took.as_secs_f64();
        for (count, bound) in tool.buckets.iter_mut().zip(BUCKETS) {
            *count += u64::from(took.as_secs_f64() <= bound);
        }
    }

    pub(super) fn by_tool(&self) -> BTreeMap<String, ToolMetrics> {
        self.0.lock().clone()
    }
}
