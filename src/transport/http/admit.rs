//! Lets a request in: who is calling, whether they are within their quota, and what they sent.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use tokio::time::timeout;

use super::Site;
use super::guard::Arrival;
use super::refusal::Refusal;
use super::status::METADATA_PATH;
use crate::base::caller::Caller;
use crate::transport::auth::{Denial, Identity};
use crate::transport::channel::Ticket;
use crate::transport::message::{self, Rejection};

/// A body this small is read even at the limit on calls: it may be a cancellation.
const NOTIFICATION_BYTES: u64 = 4096;
const PIECE_BYTES: usize = 64 << 10;
const LINGER: Duration = Duration::from_secs(5);

/// A request from a known caller within their rate.
pub(super) struct Admitted {
    site: Arc<Site>,
    pub caller: Arc<Caller>,
    pub head: Parts,
    body: Unread,
}

/// A JSON-RPC message. A request comes with a ticket: the agent's slot, which also holds off shutdown.
pub(super) struct Posted {
    pub message: ClientJsonRpcMessage,
    pub bytes: Bytes,
    pub ticket: Option<Ticket>,
}

impl Site {
    /// Admits `request` and runs `serve` on it. Any refusal is put on record.
    pub(super) async fn admit<F>(self: &Arc<Self>, request: Request, serve: impl FnOnce(Admitted) -> F) -> Response
    where
        F: Future<Output = Result<Response, Refusal>>,
    {
        let (head, body) = request.into_parts();
        let body = Unread(body);
        let arrival = head.extensions.get::<Arrival>();
        let peer = arrival.and_then(|arrival| arrival.peer);
        let identity = match self.entrance.logins.identify(bearer(&head.headers)).await {
            Ok(identity) => identity,
            Err(denial) => return self.refuse(peer, self.challenge(denial, arrival)),
        };
        let transport = self.entrance.flavour.name();
        let Identity {
            agent,
            groups,
            token_id,
        } = identity;
        let caller = Arc::new(Caller {
            agent,
            groups,
            transport,
            peer,
            token_id,
            undoable: true,
        });
        let admitted = Admitted {
            site: Arc::clone(self),
            caller: Arc::clone(&caller),
            head,
            body,
        };
        let served = async {
            if self.core.shutdown.has_begun() {
                let message = "The gateway is shutting down. Try again.";
                return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "stopping", message).retry_after(LINGER));
            }
            self.quotas.request(&caller.agent)?;
            serve(admitted).await
        };
        served
            .await
            .unwrap_or_else(|refusal| self.refuse(peer, refusal.of_agent(Some(caller.agent.clone()))))
    }

    fn challenge(&self, Denial { reason, message, agent }: Denial, arrival: Option<&Arrival>) -> Refusal {
        if reason == Denial::UNAVAILABLE {
            return Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason, message).retry_after(LINGER);
        }
        let mut challenge = match (self.entrance.logins.issuer(), arrival) {
            (Some(_), Some(Arrival { base_url, .. })) => {
                format!(
                    r#"Bearer resource_metadata="{base_url}{METADATA_PATH}{}""#,
                    self.entrance.flavour.path()
                )
            }
            _ => r#"Bearer realm="fsgate""#.to_owned(),
        };
        if reason != Denial::MISSING {
            challenge.push_str(r#", error="invalid_token""#);
        }
        Refusal::new(StatusCode::UNAUTHORIZED, reason, message)
            .with_header(header::WWW_AUTHENTICATE, challenge)
            .of_agent(agent)
    }
}

/// Credentials in any other form count as a bad token, never as none.
fn bearer(headers: &HeaderMap) -> Option<&str> {
    let mut given = headers.get_all(header::AUTHORIZATION).iter();
    let parts = given.next()?.to_str().ok().and_then(|text| text.trim().split_once(' '));
    let parts = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer") && given.next().is_none());
    Some(parts.map_or("", |(_, token)| token.trim()))
}

/// A request's body, and the ticket for it unless the agent has too many calls in flight.
pub(super) struct Received {
    pub bytes: Bytes,
    pub slot: Result<Ticket, Refusal>,
}

impl Admitted {
    pub(super) async fn receive(&mut self) -> Result<Received, Refusal> {
        let core = &self.site.core;
        let size = self.body.0.size_hint();
        let limits = &core.limits;
        let too_large = || Refusal::of_message(StatusCode::PAYLOAD_TOO_LARGE, &Rejection::too_large(None, limits));
        if size.lower() > limits.request_bytes as u64 {
            return Err(too_large());
        }
        let slot = match self.site.quotas.call(&self.caller.agent) {
            Err(busy) if size.upper().is_none_or(|most| most > NOTIFICATION_BYTES) => return Err(busy),
            slot => slot.map(|slot| Arc::new((slot, core.shutdown.hold())) as Ticket),
        };
        let read = Limited::new(&mut self.body.0, limits.request_bytes).collect();
        let bytes = match timeout(limits.client_time, read).await {
            Ok(Ok(whole)) => whole.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => return Err(too_large()),
            Ok(Err(_)) => {
                return Err(Refusal::new(
                    StatusCode::BAD_REQUEST,
                    "broken_body",
                    "The body broke off. Send it again.",
                ));
            }
            Err(_) => {
                let seconds = limits.client_time.as_secs_f64();
                let message = format!("The body took over {seconds} s (--client-timeout). Send it in smaller parts.");
                return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "slow_body", message));
            }
        };
        Ok(Received { bytes, slot })
    }

    pub(super) fn message(&self, Received { bytes, slot }: Received) -> Result<Posted, Refusal> {
        let limits = &self.site.core.limits;
        let bad = |rejection: Box<Rejection>| Refusal::of_message(StatusCode::BAD_REQUEST, &rejection);
        let (message, mended) = message::parse_mending(&bytes, limits).map_err(bad)?;
        let ticket = match &message {
            JsonRpcMessage::Request(request) => Some(slot.map_err(|busy| busy.answering(&request.id))?),
            _ => None,
        };
        Ok(Posted {
            message,
            bytes: mended.map_or(bytes, Into::into),
            ticket,
        })
    }

    /// Makes `response` a long-lived stream: one of the agent's few, and ended with their token.
    pub(super) fn stream(&self) -> Result<impl FnOnce(Response) -> Response + use<>, Refusal> {
        let site = Arc::clone(&self.site);
        let slot = self.site.quotas.stream(&self.caller.agent)?;
        let token = bearer(&self.head.headers).map(str::to_owned);
        let end = async move {
            let _slot = slot;
            site.core
                .shutdown
                .finished()
                .run_until_cancelled(site.entrance.logins.withdrawn(token.as_deref()))
                .await;
        };
        Ok(|response: Response| response.map(|body| Body::from_stream(body.into_data_stream().take_until(end))))
    }
}

/// Keeps `held` until `response` is written or abandoned.
pub(super) fn holding(response: Response, held: impl Send + 'static) -> Response {
    in_pieces(response).map(|body| {
        Body::new(body.map_err(move |error| {
            let _ = &held;
            error
        }))
    })
}

/// hyper drops a body once it has queued the last piece, so a large one in one piece would count
/// as written at once. The pieces are copies, lest the last keep the whole in memory.
fn in_pieces(mut response: Response) -> Response {
    let Some(size) = response
        .body()
        .size_hint()
        .exact()
        .filter(|size| *size > PIECE_BYTES as u64)
    else {
        return response;
    };
    response.headers_mut().insert(header::CONTENT_LENGTH, size.into());
    let cut = |mut rest: Bytes| {
        stream::iter(std::iter::from_fn(move || {
            let piece = rest.split_to(rest.len().min(PIECE_BYTES));
            (!piece.is_empty()).then(|| Ok::<_, axum::Error>(Bytes::copy_from_slice(&piece)))
        }))
    };
    response.map(|body| Body::from_stream(body.into_data_stream().map_ok(cut).try_flatten()))
}

/// A body that is read to its end even if nobody wants it. Closing a socket with unread bytes
/// resets it, and the client would see that instead of why it was refused.
pub(super) struct Unread(pub Body);

impl Drop for Unread {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.0.is_end_stream(), tokio::runtime::Handle::try_current()) {
            let mut body = std::mem::take(&mut self.0);
            runtime
                .spawn(async { timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }).await });
        }
    }
}
