//! Counts what one command did through the proxy. Every list is bounded. This module does no I/O.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::record::Traffic;
use crate::policy::{Connection, Verdict};

/// For each of: what failed, requests that only read, and other requests. So none can crowd out another.
const MAX_LINES: usize = 1000;
const MAX_PATH_BYTES: usize = 512;
/// Stands for the hosts, paths or methods past a limit.
pub(crate) const OTHERS: &str = "*";
const METHODS: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];

#[derive(Default)]
pub(crate) struct TrafficLog(Mutex<Vec<Line>>);

struct Line {
    traffic: Traffic,
    bytes: Arc<ByteCounts>,
    /// What the agent is told of a failure.
    advice: String,
}

#[derive(Default)]
pub(crate) struct ByteCounts {
    pub sent: AtomicU64,
    pub received: AtomicU64,
}

impl TrafficLog {
    /// Counts one connection or request, and returns where to count its bytes.
    pub(crate) fn add(&self, mut traffic: Traffic, advice: String) -> Arc<ByteCounts> {
        if let Some(path) = &mut traffic.connection.url_path {
            path.truncate(path.floor_char_boundary(MAX_PATH_BYTES));
        }
        let lines = &mut *self.0.lock();
        let alike = lines.iter().filter(|line| line.traffic.class() == traffic.class());
        if alike.count() >= MAX_LINES && !lines.iter().any(|line| line.traffic.is_same_as(&traffic)) {
            traffic.generalise();
        }
        if let Some(line) = lines.iter_mut().find(|line| line.traffic.is_same_as(&traffic)) {
            line.traffic.count += 1;
            return Arc::clone(&line.bytes);
        }
        let bytes = Arc::<ByteCounts>::default();
        lines.push(Line {
            traffic: Traffic { count: 1, ..traffic },
            bytes: Arc::clone(&bytes),
            advice,
        });
        bytes
    }

    /// Each line so far, with its advice.
    pub(crate) fn lines(&self) -> Vec<(Traffic, String)> {
        let counted = |line: &Line| Traffic {
            sent: line.bytes.sent.load(Relaxed),
            received: line.bytes.received.load(Relaxed),
            ..line.traffic.clone()
        };
        let lines = self.0.lock();
        lines.iter().map(|line| (counted(line), line.advice.clone())).collect()
    }

    pub(crate) fn has_reached_any(&self) -> bool {
        self.0.lock().iter().any(|line| line.traffic.failure.is_none())
    }
}

impl Traffic {
    /// Whether it is one of the failures that are nobody's decision.
    pub(crate) fn is_unreachable(&self) -> bool {
        matches!(self.failure.as_deref(), Some("unreachable" | "no_such_host"))
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.failure.is_some() && !self.is_unreachable()
    }

    pub(crate) fn lacks_approval(&self) -> bool {
        self.failure.as_deref() == Some("approval_required")
    }

    /// Whether the gateway itself denied it, as for a link-local address.
    pub(crate) fn is_denied_without_rule(&self) -> bool {
        self.verdict == Verdict::Deny && self.rules.is_empty() && self.failure.as_deref() != Some("not_permitted")
    }

    /// Whether it stands for several hosts or paths.
    pub(crate) fn is_general(&self) -> bool {
        self.connection.host == OTHERS || self.connection.url_path.as_deref() == Some(OTHERS)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        (&self.connection, &self.failure, &self.standing) == (&other.connection, &other.failure, &other.standing)
    }

    fn class(&self) -> Option<Option<bool>> {
        let only_reads = |method: &str| matches!(method, "GET" | "HEAD");
        let method = self.connection.method.as_deref();
        self.failure.is_none().then(|| method.map(only_reads))
    }

    /// A host that was reached is always named. The recorder limits how many there are.
    fn generalise(&mut self) {
        let connection = &mut self.connection;
        if let Some(method) = &mut connection.method {
            connection.url_path = Some(OTHERS.into());
            if !METHODS.contains(&method.as_str()) {
                *method = OTHERS.into();
            }
        }
        if self.failure.is_some() {
            *connection = Connection {
                host: OTHERS.into(),
                port: 0,
                ..connection.clone()
            };
        }
    }
}
