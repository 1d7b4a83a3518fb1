//! HTTP requests that are refused before they become a call: the response, and the count that limits their records.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::num::NonZero;
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde_json::{Value, json};

use crate::transport::message::Rejection;

/// Strangers must not be able to fill the audit disk. For each address and reason, this many
/// refusals are recorded at once and one a second after that; the next record counts the rest.
const RECORDS: Quota = Quota::per_second(NonZero::<u32>::MIN).allow_burst(NonZero::<u32>::MIN.saturating_add(99));
const MAX_SOURCES: usize = 1024;

pub(super) struct Refusal {
    pub status: StatusCode,
    /// For the audit log and the metrics.
    pub reason: &'static str,
    body: Box<Value>,
    header: Option<Box<(HeaderName, HeaderValue)>>,
    /// Who was refused, if that is known.
    pub agent: Option<String>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, reason: &'static str, message: impl Into<String>) -> Self {
        let error = json!({ "code": -32000, "message": message.into() });
        Self::with_body(status, reason, json!({ "jsonrpc": "2.0", "id": null, "error": error }))
    }

    pub(super) fn of_message(status: StatusCode, rejection: &Rejection) -> Self {
        Self::with_body(status, rejection.reason, rejection.to_json())
    }

    fn with_body(status: StatusCode, reason: &'static str, body: Value) -> Self {
        Self {
            status,
            reason,
            body: Box::new(body),
            header: None,
            agent: None,
        }
    }

    /// 429: the agent is over one of its limits.
    pub(super) fn busy(reason: &'static str, message: String, wait: Duration) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, reason, message).retry_after(wait)
    }

    pub(super) fn retry_after(self, wait: Duration) -> Self {
        self.with_header(header::RETRY_AFTER, wait.as_secs_f64().ceil().max(1.0).to_string())
    }

    pub(super) fn with_header(self, name: HeaderName, value: String) -> Self {
        let header = HeaderValue::try_from(value).ok().map(|value| Box::new((name, value)));
        Self { header, ..self }
    }

    /// Addresses the error to the request with this id.
    pub(super) fn answering(mut self, id: &RequestId) -> Self {
        if let Some(field) = self.body.get_mut("id") {
            *field = json!(id);
        }
        self
    }

    pub(super) fn of_agent(self, agent: Option<String>) -> Self {
        Self { agent, ..self }
    }

    /// Use `Site::refuse`, which also records the refusal.
    pub(super) fn into_unrecorded_response(self) -> Response {
        let mut response = (self.status, Json(self.body)).into_response();
        response.headers_mut().extend(self.header.map(|header| *header));
        response
    }
}

#[derive(Default)]
pub(super) struct RefusalCounts(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    totals: BTreeMap<&'static str, u64>,
    sources: HashMap<(Option<IpAddr>, &'static str), Source>,
}

/// The refusals of one address for one reason.
struct Source {
    allowance: DefaultDirectRateLimiter,
    unrecorded: u64,
    last_seen: Instant,
}

impl RefusalCounts {
    pub(super) fn totals(&self) -> BTreeMap<&'static str, u64> {
        self.0.lock().totals.clone()
    }

    /// Counts a refusal. If it is to be recorded, returns how many like it were not.
    pub(super) fn count(&self, peer: Option<IpAddr>, reason: &'static str) -> Option<u64> {
        let Counts { totals, sources } = &mut *self.0.lock();
        *totals.entry(reason).or_default() += 1;
        if sources.len() >= MAX_SOURCES {
            sources.retain(|_, source| source.last_seen.elapsed() < Duration::from_secs(600));
        }
        // In a flood from many addresses, the new ones share one allowance.
        let has_room = sources.len() < MAX_SOURCES || sources.contains_key(&(peer, reason));
        let source = sources
            .entry((peer.filter(|_| has_room), reason))
            .or_insert_with(|| Source {
                allowance: RateLimiter::direct(RECORDS),
                unrecorded: 0,
                last_seen: Instant::now(),
            });
        source.last_seen = Instant::now();
        if source.allowance.check().is_ok() {
            return Some(std::mem::take(&mut source.unrecorded));
        }
        source.unrecorded += 1;
        None
    }
}
