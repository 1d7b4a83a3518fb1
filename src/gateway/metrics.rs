//! Counts of calls, in Prometheus's text format. Labels hold only the gateway's own words.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::Core;
use crate::base::failure::Code;

const BUCKETS: [f64; 10] = [0.0002, 0.001, 0.005, 0.025, 0.1, 0.5, 2.0, 10.0, 60.0, f64::INFINITY];
const DENIALS: [Code; 3] = [Code::PolicyDenied, Code::ApprovalRequired, Code::Escape];

#[derive(Default)]
pub(super) struct Metrics(Mutex<BTreeMap<String, OfTool>>);

#[derive(Clone, Default)]
struct OfTool {
    outcomes: BTreeMap<&'static str, u64>,
    /// Calls that took at most each of [`BUCKETS`].
    within: [u64; BUCKETS.len()],
    seconds: f64,
}

impl Metrics {
    /// `tool` must be a name from the catalog.
    pub(super) fn count(&self, tool: &str, failure: Option<Code>, took: Duration) {
        let mut tools = self.0.lock();
        let tool = tools.entry(tool.into()).or_default();
        *tool.outcomes.entry(failure.map_or("ok", Code::as_str)).or_default() += 1;
        tool.seconds += took.as_secs_f64();
        for (count, bound) in tool.within.iter_mut().zip(BUCKETS) {
            *count += u64::from(took.as_secs_f64() <= bound);
        }
    }
}

/// A page of metrics being written.
#[derive(Default)]
pub(crate) struct Exposition {
    pub text: String,
    family: &'static str,
}

impl Exposition {
    pub(crate) fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP fsgate_{name} {help}\n# TYPE fsgate_{name} {kind}");
    }

    pub(crate) fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let labels: Vec<String> = labels
            .iter()
            .map(|(name, value)| format!("{name}=\"{value}\""))
            .collect();
        let labels = if labels.is_empty() {
            String::new()
        } else {
            format!("{{{}}}", labels.join(","))
        };
        let _ = writeln!(self.text, "fsgate_{}{suffix}{labels} {value}", self.family);
    }
}

impl Core {
    pub(crate) fn expose(&self, page: &mut Exposition) {
        let tools = self.metrics.0.lock().clone();
        page.family("calls_total", "counter", "Tool calls, by outcome.");
        for (name, tool) in &tools {
            for (outcome, count) in &tool.outcomes {
                page.sample("", &[("tool", name), ("outcome", outcome)], count);
            }
        }
        page.family(
            "denials_total",
            "counter",
            "Calls refused by the policy, or for leaving the roots.",
        );
        for code in DENIALS.map(Code::as_str) {
            page.sample(
                "",
                &[("code", code)],
                tools.values().filter_map(|tool| tool.outcomes.get(code)).sum::<u64>(),
            );
        }
        page.family(
            "call_duration_seconds",
            "histogram",
            "From the start of a call until its record is written.",
        );
        for (name, tool) in &tools {
            for (count, bound) in tool.within.iter().zip(BUCKETS) {
                let bound = if bound.is_finite() {
                    bound.to_string()
                } else {
                    "+Inf".into()
                };
                page.sample("_bucket", &[("tool", name), ("le", &bound)], count);
            }
            page.sample("_sum", &[("tool", name)], tool.seconds);
            page.sample("_count", &[("tool", name)], tool.outcomes.values().sum::<u64>());
        }
        page.family("calls_in_flight", "gauge", "Calls running now.");
        page.sample("", &[], self.limits.calls - self.slots.available_permits());
        page.family(
            "policy_stale",
            "gauge",
            "1 while an edit to the policy or the trial policy stands refused.",
        );
        page.sample(
            "",
            &[],
            u8::from(self.is_stale.iter().any(|is_stale| is_stale.load(Relaxed))),
        );
        page.family("audit_writable", "gauge", "1 while the audit log can be written.");
        page.sample("", &[], u8::from(self.can_record()));
        page.family(
            "audit_disk_free_bytes",
            "gauge",
            "Space left on the disk that holds the audit log.",
        );
        if let Ok(free) = self.log.free_bytes() {
            page.sample("", &[], free);
        }
    }
}
