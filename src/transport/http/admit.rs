//! Lets a request in: who is calling, whether they are within their quota, and what they sent.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use jiff::Timestamp;
use rmcp::model::JsonRpcMessage;
use tokio::time::timeout;

use super::body::{DrainOnDrop, ending};
use super::console::AdmitApprover;
use super::guard::{Origins, RequestInfo};
use super::refusal::Refusal;
use super::site::Site;
use super::status::METADATA_PATH;
use crate::authz::tokens::Role;
use crate::base::caller::Caller;
use crate::transport::auth::{Denial, Identity};
use crate::transport::message::{self, Incoming, Rejection};
use crate::transport::outbox::InFlight;

/// A body this small is read even at the limit on calls: it may be a cancellation.
const NOTIFICATION_BYTES: u64 = 4096;
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// The middleware on every route. It lets no request past that the guard refuses.
pub(super) async fn check_guard(
    State((site, origins)): State<(Arc<Site>, Origins)>,
    mut request: Request,
    next: Next,
) -> Response {
    let mut peer = request
        .extensions()
        .get::<ConnectInfo<SocketAddr>>()
        .map(|socket| socket.ip().to_canonical());
    match site.http.guard.inspect(&request, origins, &mut peer) {
        Ok(info) => {
            request.extensions_mut().insert(info);
            next.run(request).await
        }
        Err(refusal) => {
            drop(DrainOnDrop(request.into_body()));
            site.refuse(peer, refusal)
        }
    }
}

/// A request from a known caller within their rate.
pub(super) struct Admitted {
    site: Arc<Site>,
    pub caller: Arc<Caller>,
    pub jwt_expires: Option<Timestamp>,
    pub head: Parts,
    body: DrainOnDrop,
}

/// The JSON-RPC message or batch in the body of a POST.
pub(super) struct Posted {
    pub incoming: Incoming,
    /// Present if that needs a response. It counts against the agent's limit on calls, and holds off shutdown.
    pub in_flight: Option<InFlight>,
}

impl Site {
    /// Admits `request` and runs `serve` on it. Any refusal is recorded.
    pub(super) async fn admit<F>(self: &Arc<Self>, request: Request, serve: impl FnOnce(Admitted) -> F) -> Response
    where
        F: Future<Output = Result<Response, Refusal>>,
    {
        let (head, body) = request.into_parts();
        let body = DrainOnDrop(body);
        let peer = peer_of(&head);
        let identity = match self.log_in(&head, Role::Agent).await {
            Ok(identity) => identity,
            Err(refusal) => return self.refuse(peer, refusal),
        };
        let caller = Arc::new(Caller {
            agent: identity.agent,
            groups: identity.groups,
            transport: self.http.transport.name(),
            peer,
            token_id: identity.token_id,
        });
        let admitted = Admitted {
            site: Arc::clone(self),
            caller: Arc::clone(&caller),
            jwt_expires: identity.jwt_expires,
            head,
            body,
        };
        let served = async {
            if self.core.shutdown.has_begun() {
                let message = "The gateway is shutting down. Try again.";
                return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "stopping", message).retry_after(RETRY_AFTER));
            }
            self.quotas.request(&caller.agent)?;
            serve(admitted).await
        };
        served
            .await
            .unwrap_or_else(|refusal| self.refuse(peer, refusal.of_agent(Some(caller.agent.clone()))))
    }

    /// Who is calling, if they have this role.
    async fn log_in(&self, head: &Parts, role: Role) -> Result<Identity, Refusal> {
        let identity = match bearer(&head.headers) {
            // `--allow-anonymous` is for agents.
            None if role == Role::Approver => Err(Denial::missing()),
            token => self.http.logins.identify(token).await,
        };
        let identity = identity.map_err(|denial| self.challenge(denial, head.extensions.get()))?;
        if identity.role == role {
            return Ok(identity);
        }
        let refusal = match identity.role {
            Role::Approver => Refusal::new(
                StatusCode::FORBIDDEN,
                "approver_token",
                "This is an approver's token, which opens only the console. Ask the operator for an agent's token.",
            ),
            Role::Agent => Refusal::new(
                StatusCode::FORBIDDEN,
                "agent_token",
                "This is an agent's token, which does not open the console. Use one from \
                 `fsgate token create NAME --approver`, or a JWT with an --approver-group.",
            ),
        };
        Err(refusal.of_agent(Some(identity.agent)))
    }

    fn challenge(&self, Denial { reason, message, agent }: Denial, info: Option<&RequestInfo>) -> Refusal {
        if reason == Denial::UNAVAILABLE {
            return Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason, message).retry_after(RETRY_AFTER);
        }
        let mut challenge = match (self.http.logins.issuer(), info) {
            (Some(_), Some(RequestInfo { base_url, .. })) => {
                format!(
                    r#"Bearer resource_metadata="{base_url}{METADATA_PATH}{}""#,
                    self.http.transport.path()
                )
            }
            _ => r#"Bearer realm="fsgate""#.to_owned(),
        };
        if !self.http.scopes.is_empty() {
            challenge.push_str(&format!(r#", scope="{}""#, self.http.scopes.join(" ")));
        }
        if reason != Denial::MISSING {
            challenge.push_str(r#", error="invalid_token""#);
        }
        Refusal::new(StatusCode::UNAUTHORIZED, reason, message)
            .with_header(header::WWW_AUTHENTICATE, challenge)
            .of_agent(agent)
    }
}

impl AdmitApprover for Site {
    fn admit_approver<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<String, Response>> {
        Box::pin(async move {
            match self.log_in(request, Role::Approver).await {
                Ok(identity) => Ok(identity.agent),
                Err(refusal) => Err(self.refuse(peer_of(request), refusal)),
            }
        })
    }
}

fn peer_of(head: &Parts) -> Option<IpAddr> {
    head.extensions.get::<RequestInfo>()?.peer
}

/// Credentials in any other form count as a bad token, never as none.
fn bearer(headers: &HeaderMap) -> Option<&str> {
    let mut given = headers.get_all(header::AUTHORIZATION).iter();
    let parts = given.next()?.to_str().ok().and_then(|text| text.trim().split_once(' '));
    let parts = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer") && given.next().is_none());
    Some(parts.map_or("", |(_, token)| token.trim()))
}

impl Admitted {
    /// Reads and parses the body, within the limits on size, time and calls in flight.
    pub(super) async fn receive(&mut self) -> Result<Posted, Refusal> {
        let core = &self.site.core;
        let size = self.body.0.size_hint();
        let limits = &core.limits;
        let too_large = || Refusal::of_message(StatusCode::PAYLOAD_TOO_LARGE, &Rejection::too_large(None, limits));
        if size.lower() > limits.request_bytes as u64 {
            return Err(too_large());
        }
        let slot = match self.site.quotas.call(&self.caller.agent) {
            Err(busy) if size.upper().is_none_or(|max| max > NOTIFICATION_BYTES) => return Err(busy),
            slot => slot.map(|slot| Box::new((slot, core.shutdown.hold())) as InFlight),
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
        let incoming = message::parse(&bytes, limits)
            .map_err(|rejection| Refusal::of_message(StatusCode::BAD_REQUEST, &rejection))?;
        if let Incoming::Batch(members) = &incoming {
            let burst = self.site.quotas.burst();
            if members.len() > burst.get() as usize {
                let message = format!("A batch may have at most {burst} messages under this --rate-limit. Split it.");
                return Err(Refusal::new(StatusCode::BAD_REQUEST, "batch", message));
            }
            // The POST itself has been counted.
            (1..members.len()).try_for_each(|_| self.site.quotas.request(&self.caller.agent))?;
        }
        let in_flight = match &incoming {
            Incoming::Single(JsonRpcMessage::Request(request)) => {
                Some(slot.map_err(|busy| busy.answering(&request.id))?)
            }
            _ => incoming.needs_response().then_some(slot).transpose()?,
        };
        Ok(Posted { incoming, in_flight })
    }

    /// Takes one of the agent's streams. The result makes a response hold it, and end at shutdown or when the token stops
    /// being valid.
    pub(super) fn stream(&self) -> Result<impl FnOnce(Response) -> Response + use<>, Refusal> {
        let site = Arc::clone(&self.site);
        let slot = self.site.quotas.stream(&self.caller.agent)?;
        let token = bearer(&self.head.headers).map(str::to_owned);
        let jwt_expires = self.jwt_expires;
        let end = async move {
            let _slot = slot;
            site.core
                .shutdown
                .finished()
                .run_until_cancelled(site.http.logins.until_invalid(token.as_deref(), jwt_expires))
                .await;
            None
        };
        Ok(|response: Response| ending(response, end))
    }
}
