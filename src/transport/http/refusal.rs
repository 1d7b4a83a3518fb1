//! Requests turned away before they became a call: the answer, the record and the count.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::num::NonZero;
use std::time::Duration;

use axum::Json;
use axum::http::header::{self, HeaderName};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde_json::{Value, json};

use super::Site;
use crate::audit::Record;
use crate::transport::message::Rejection;

/// Strangers must not be able to fill the audit disk. For each address and reason, this many
/// refusals are recorded at once and one a second after that; the next record counts the rest.
const RECORDS: Quota = Quota::per_second(NonZero::<u32>::MIN).allow_burst(NonZero::<u32>::MIN.saturating_add(99));
const MAX_SOURCES: usize = 1024;

pub(super) struct Refusal(Box<Details>);

struct Details {
    status: StatusCode,
    reason: &'static str,
    body: Value,
    header: Option<(HeaderName, String)>,
    agent: Option<String>,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, reason: &'static str, message: impl Into<String>) -> Self {
        let error = json!({ "code": -32000, "message": message.into() });
        let body = json!({ "jsonrpc": "2.0", "id": null, "error": error });
        Self(Box::new(Details {
            status,
            reason,
            body,
            header: None,
            agent: None,
        }))
    }

    pub(super) fn of_message(status: StatusCode, rejection: &Rejection) -> Self {
        let body = rejection.to_json();
        Self(Box::new(Details {
            status,
            reason: rejection.reason,
            body,
            header: None,
            agent: None,
        }))
    }

    /// 429: the agent is over one of its limits.
    pub(super) fn busy(reason: &'static str, message: String, wait: Duration) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, reason, message).retry_after(wait)
    }

    pub(super) fn retry_after(self, wait: Duration) -> Self {
        self.with_header(header::RETRY_AFTER, wait.as_secs_f64().ceil().max(1.0).to_string())
    }

    pub(super) fn with_header(mut self, name: HeaderName, value: String) -> Self {
        self.0.header = Some((name, value));
        self
    }

    pub(super) fn answering(mut self, id: &RequestId) -> Self {
        self.0
            .body
            .as_object_mut()
            .map(|body| body.insert("id".into(), json!(id)));
        self
    }

    pub(super) fn of_agent(mut self, agent: Option<String>) -> Self {
        self.0.agent = agent;
        self
    }
}

#[derive(Default)]
pub(super) struct Ledger(Mutex<Books>);

#[derive(Default)]
struct Books {
    totals: BTreeMap<&'static str, u64>,
    sources: HashMap<(Option<IpAddr>, &'static str), Source>,
}

struct Source {
    allowance: DefaultDirectRateLimiter,
    unrecorded: u64,
    last_seen: std::time::Instant,
}

impl Ledger {
    pub(super) fn totals(&self) -> BTreeMap<&'static str, u64> {
        self.0.lock().totals.clone()
    }

    /// Counts a refusal. If it is to be recorded, returns how many like it were not.
    fn note(&self, peer: Option<IpAddr>, reason: &'static str) -> Option<u64> {
        let Books { totals, sources } = &mut *self.0.lock();
        *totals.entry(reason).or_default() += 1;
        if sources.len() >= MAX_SOURCES {
            sources.retain(|_, source| source.last_seen.elapsed() < Duration::from_secs(600));
        }
        // In a flood from many addresses, the newcomers share one allowance.
        let has_room = sources.len() < MAX_SOURCES || sources.contains_key(&(peer, reason));
        let last_seen = std::time::Instant::now();
        let fresh = || Source {
            allowance: RateLimiter::direct(RECORDS),
            unrecorded: 0,
            last_seen,
        };
        let source = sources.entry((peer.filter(|_| has_room), reason)).or_insert_with(fresh);
        source.last_seen = last_seen;
        if source.allowance.check().is_ok() {
            return Some(std::mem::take(&mut source.unrecorded));
        }
        source.unrecorded += 1;
        None
    }
}

impl Site {
    pub(super) fn record_refusal(
        &self,
        peer: Option<IpAddr>,
        agent: Option<&str>,
        status: StatusCode,
        reason: &'static str,
    ) {
        if let Some(unrecorded) = self.refusals.note(peer, reason) {
            let transport = self.entrance.flavour.name();
            let status = status.as_u16();
            self.core.record(&Record::Rejected {
                agent,
                transport,
                peer,
                status,
                reason,
                unrecorded,
            });
        }
    }

    pub(super) fn refuse(&self, peer: Option<IpAddr>, Refusal(refusal): Refusal) -> Response {
        let Details {
            status,
            reason,
            body,
            header,
            agent,
        } = *refusal;
        self.record_refusal(peer, agent.as_deref(), status, reason);
        let mut response = (status, Json(body)).into_response();
        let header = header.and_then(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?)));
        response.headers_mut().extend(header);
        response
    }
}
