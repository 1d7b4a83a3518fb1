//! Writes the page at `/metrics` in Prometheus's text format. Labels hold only the gateway's own words, so none needs escaping.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use super::core::Core;
use super::metrics::BUCKETS;
use crate::base::failure::Code;

const DENIALS: [Code; 3] = [Code::PolicyDenied, Code::ApprovalRequired, Code::Escape];

/// A page of metrics being written.
#[derive(Default)]
struct Page {
    text: String,
    /// The metric that the next samples belong to.
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP fsgate_{name} {help}\n# TYPE fsgate_{name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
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
    /// `http_rejections` counts the refused HTTP requests by reason.
    pub(crate) fn metrics_page(&self, http_rejections: &BTreeMap<&str, u64>) -> String {
        let mut page = Page::default();
        let tools = self.metrics.by_tool();
        page.family("calls_total", "counter", "Tool calls, by outcome.");
        for (name, tool) in &tools {
            for (outcome, count) in &tool.outcomes {
                page.sample("", &[("tool", name), ("outcome", outcome)], count);
            }
        }
        page.family(
            "denials_total",
            "counter",
            "Calls refused by the policy, held for approval, or refused for leaving the roots.",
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
            for (count, bound) in tool.buckets.iter().zip(BUCKETS) {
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
        page.family(
            "http_rejections_total",
            "counter",
            "Requests turned away before they became a call.",
        );
        for (reason, count) in http_rejections {
            page.sample("", &[("reason", reason)], count);
        }
        page.text
    }
}
