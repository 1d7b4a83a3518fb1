//! Streamable HTTP at `/mcp`. Calls, batches, cancellations and subscriptions are served here, and any other message goes
//! to rmcp's service.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use futures_util::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use rmcp::model::{ClientJsonRpcMessage, RequestId};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionManager, StreamableHttpServerConfig, StreamableHttpService};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::DropGuard;

use super::admit::{Admitted, Posted};
use super::body::{KEEP_ALIVE_INTERVAL, ending, event_stream, events, holding, with_more_events};
use super::headers;
use super::refusal::Refusal;
use super::resume::CallStreams;
use super::sessionless::Sessionless;
use super::sessions::{InUse, SESSION_HEADER, Sessions};
use super::settings::HttpTransport;
use super::site::Site;
use crate::base::caller::Caller;
use crate::gateway::ToolWatch;
use crate::transport::auth::until_expired;
use crate::transport::batch::{self, Batch};
use crate::transport::call::Call;
use crate::transport::client::{Client, cancelled_id};
use crate::transport::handler::Handler;
use crate::transport::message::{Incoming, Parsed, Rejection};
use crate::transport::outbox::{InFlight, Outbox, Outgoing};
use crate::transport::pool::Pool;
use crate::transport::request::CallRequest;
use crate::transport::tool_changes::{self, Subscription};

/// A call that has sent nothing for this long gets an event stream, whose keep-alive comments stop a proxy from closing
/// the connection.
const MAX_SILENCE: Duration = Duration::from_secs(1);

struct Streamable {
    site: Arc<Site>,
    service: StreamableHttpService<Handler, LocalSessionManager>,
    /// rmcp's side of each session.
    workers: Arc<LocalSessionManager>,
    sessions: Sessions<SessionState>,
    sessionless: Sessionless,
    streams: CallStreams,
    pool: Pool,
}

#[derive(Clone)]
struct SessionState {
    client: Arc<Client>,
    tools: Arc<ToolWatch>,
    /// Cancels the calls of a session that expires or is evicted after its client has hung up on them.
    _stop: Arc<DropGuard>,
}

pub(super) fn routes(site: &Arc<Site>) -> Router {
    let core = Arc::clone(&site.core);
    let has_sessions = !site.http.stateless;
    let mut workers = LocalSessionManager::default();
    // `Sessions` ends them, since it knows which are in use.
    workers.session_config.keep_alive = None;
    // Responses kept for resuming would let one agent fill the memory.
    workers.session_config.sse_retry = None;
    workers.session_config.completed_cache_ttl = Duration::ZERO;
    let config = StreamableHttpServerConfig::default()
        // The guard has checked Host and Origin, and `admit` the size.
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_legacy_session_mode(has_sessions)
        .with_json_response(true)
        .with_sse_retry(None)
        .with_sse_keep_alive(Some(KEEP_ALIVE_INTERVAL))
        .with_cancellation_token(core.shutdown.finished().child_token());
    let workers = Arc::new(workers);
    let service = StreamableHttpService::new(
        move || Ok(Handler::new(&core, has_sessions)),
        Arc::clone(&workers),
        config,
    );
    let state = Arc::new(Streamable {
        site: Arc::clone(site),
        service,
        workers,
        sessions: Sessions::new(),
        sessionless: Sessionless::default(),
        streams: CallStreams::default(),
        pool: Pool::default(),
    });
    Router::new()
        .route(HttpTransport::Streamable.path(), any(serve))
        .with_state(state)
}

async fn serve(State(state): State<Arc<Streamable>>, request: Request) -> Response {
    state.site.admit(request, |admitted| state.answer(admitted)).await
}

fn session_id(headers: &HeaderMap) -> Option<String> {
    headers
        .get(SESSION_HEADER)
        .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned())
}

/// The session that a request names, once its owner has been checked.
struct Session {
    id: String,
    state: SessionState,
    _in_use: InUse,
}

impl Streamable {
    async fn answer(&self, mut request: Admitted) -> Result<Response, Refusal> {
        let stateless = self.site.http.stateless;
        let session = match session_id(&request.head.headers) {
            Some(id) if !stateless => Some(self.enter_session(id, &request.caller)?),
            _ => None,
        };
        if request.head.method == Method::GET
            && let Some(Session { id, .. }) = &session
            && let Some(Ok(last_event_id)) = request.head.headers.get("last-event-id").map(HeaderValue::to_str)
            && let as_stream = request.stream()?
            && let Some(events) = self.streams.resume(id, last_event_id)
        {
            return Ok(as_stream(holding(event_stream(events), session)));
        }
        if request.head.method != Method::POST {
            return Box::pin(self.forward_to_rmcp(request, None, None, session)).await;
        }
        let Posted {
            incoming,
            mut in_flight,
        } = request.receive().await?;
        let mut message = match incoming {
            Incoming::Single(message) => message,
            Incoming::Batch(members) => {
                self.check_batch(&request.head.headers, session.as_ref())?;
                return Ok(self
                    .run_batch(members, &request.caller, request.jwt_expires, session, in_flight)
                    .await);
            }
        };
        let core = &self.site.core;
        let caller = &request.caller;
        let is_initialized = stateless || session.is_some();
        // rmcp is not told, or it might drop the response to a later request that takes the id again.
        if let Some(id) = cancelled_id(&message)
            && headers::suit_cancellation(&request.head.headers, is_initialized)
        {
            self.cancel(id, caller, session.as_ref());
            return Ok(StatusCode::ACCEPTED.into_response());
        }
        if headers::suit(&request.head.headers, &message) {
            if let Some(call) = CallRequest::take(&mut message, core, is_initialized)
                && let Some(in_flight) = in_flight.take()
            {
                let start = |client: &_, outbox| {
                    Call::register(core, caller, client, call, outbox, in_flight).spawn(self.pool.clone())
                };
                return Ok(self.respond(caller, request.jwt_expires, session, start).await);
            }
            // It counts as one of the agent's streams, and not as a call.
            if let Some(subscription) = Subscription::begin(&message, core) {
                let messages = stream::iter([subscription.acknowledgement()]);
                let messages = messages.chain(subscription.notifications(Arc::clone(caller)));
                let events = messages.map(|message| Event::default().data(message.to_string()));
                return Ok(request.stream()?(event_stream(events)));
            }
        }
        // Boxed, or every call would carry this large future about.
        Box::pin(self.forward_to_rmcp(request, Some(message), in_flight, session)).await
    }

    fn cancel(&self, id: &RequestId, caller: &Caller, session: Option<&Session>) {
        match session {
            Some(session) => session.state.client.cancel_call(id),
            None => self.sessionless.cancel(caller, id),
        }
    }

    fn check_batch(&self, headers: &HeaderMap, session: Option<&Session>) -> Result<(), Refusal> {
        let may_send = session.map_or(self.site.http.stateless, |session| {
            session.state.client.may_send_batches()
        });
        if !(may_send && headers::allow_batches(headers)) {
            return Err(Refusal::of_message(
                StatusCode::BAD_REQUEST,
                &Rejection::batch_in_other_revision(),
            ));
        }
        if !headers::suit_any_post(headers) {
            let message = "Send `Content-Type: application/json` and `Accept: application/json, text/event-stream`.";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "against_protocol", message));
        }
        Ok(())
    }

    async fn run_batch(
        &self,
        members: Vec<Parsed>,
        caller: &Arc<Caller>,
        jwt_expires: Option<Timestamp>,
        session: Option<Session>,
        in_flight: Option<InFlight>,
    ) -> Response {
        for message in batch::needing_no_response(&members) {
            if let Some(id) = cancelled_id(message) {
                self.cancel(id, caller, session.as_ref());
            } else if let Some(session) = &session {
                session.state.client.observe(message);
            }
        }
        let Some(in_flight) = in_flight else {
            return StatusCode::ACCEPTED.into_response();
        };
        let start =
            |client: &_, outbox| Batch::register(&self.site.core, caller, client, members, outbox).spawn(in_flight);
        self.respond(caller, jwt_expires, session, start).await
    }

    /// Answers with what the call or batch that `start` begins puts in its outbox: one JSON body if the response comes
    /// first and soon, and otherwise an event stream.
    ///
    /// The stream ends with the caller's JWT. The end of one of the gateway's own tokens stops the call, which says so.
    async fn respond(
        &self,
        caller: &Arc<Caller>,
        jwt_expires: Option<Timestamp>,
        session: Option<Session>,
        start: impl FnOnce(&Arc<Client>, Arc<Outbox>) -> JoinHandle<()>,
    ) -> Response {
        let client = session
            .as_ref()
            .map_or_else(|| self.new_client(), |session| Arc::clone(&session.state.client));
        // In a session, the call outlives its connection.
        let attended = session.is_none().then(|| self.sessionless.attend(caller, &client));
        let (outbox, mut messages) = Outbox::new();
        let call = start(&client, outbox);
        let first = timeout(MAX_SILENCE, messages.recv()).await.unwrap_or(None);
        let expired = until_expired(jwt_expires);
        match (first, session) {
            (
                Some(Outgoing {
                    json,
                    in_flight: Some(in_flight),
                    ..
                }),
                session,
            ) => {
                let content_type = (header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
                holding(([content_type], json).into_response(), (session, in_flight))
            }
            (first, Some(session)) => holding(self.streams.open(&session.id, first, messages, call, expired), session),
            (first, None) => {
                let messages = stream::iter(first).chain(UnboundedReceiverStream::new(messages));
                let response = event_stream(events(messages, |_| Event::default()));
                holding(ending(response, expired.map(|()| None)), attended)
            }
        }
    }

    async fn forward_to_rmcp(
        &self,
        request: Admitted,
        message: Option<ClientJsonRpcMessage>,
        in_flight: Option<InFlight>,
        mut session: Option<Session>,
    ) -> Result<Response, Refusal> {
        let caller = Arc::clone(&request.caller);
        let method = request.head.method.clone();
        let as_stream = (method == Method::GET).then(|| request.stream()).transpose()?;
        // rmcp gets the message as it was parsed, without a byte order mark or null arguments.
        let body = message.as_ref().and_then(|message| serde_json::to_vec(message).ok());
        let mut request = Request::from_parts(request.head, Body::from(body.unwrap_or_default()));
        request.extensions_mut().insert(Arc::clone(&caller));

        let mut response = self.service.handle(request).await.map(Body::new);
        let status = response.status();
        // Clients ask for a stream or an end of session just to learn whether there is such a thing.
        if status.is_client_error() && status != StatusCode::METHOD_NOT_ALLOWED {
            self.site
                .record_refusal(caller.peer, Some(&caller.agent), status, "against_protocol");
        }
        if session.is_none()
            && let Some(id) = session_id(response.headers())
        {
            session = Some(self.open_session(id, &caller).await?);
        }
        // Only a request that rmcp has accepted acts on the session.
        if let Some(session) = session.as_ref().filter(|_| status.is_success()) {
            if let Some(message) = &message {
                session.state.client.observe(message);
            } else if method == Method::DELETE {
                session.state.client.cancel_all_calls();
                self.sessions.close(&session.id);
            } else if method == Method::GET {
                let notifications = tool_changes::notifications(Arc::clone(&session.state.tools), caller);
                response = with_more_events(response, notifications);
            }
        }
        let response = holding(response, (session, in_flight));
        Ok(match as_stream {
            Some(as_stream) if status.is_success() => as_stream(response),
            _ => response,
        })
    }

    /// Its calls are cancelled when the time to finish them at shutdown has run out.
    fn new_client(&self) -> Arc<Client> {
        Client::new(self.site.core.shutdown.finished().child_token())
    }

    fn enter_session(&self, id: String, caller: &Caller) -> Result<Session, Refusal> {
        let (_in_use, state) = self.sessions.enter(&id, &caller.agent, &self.site.core.limits)?;
        Ok(Session { id, state, _in_use })
    }

    /// Binds the session that rmcp has begun to its caller, or ends it again if there is no room for it.
    async fn open_session(&self, id: String, caller: &Caller) -> Result<Session, Refusal> {
        let client = self.new_client();
        let state = SessionState {
            _stop: Arc::new(client.stop.clone().drop_guard()),
            tools: ToolWatch::new(&self.site.core),
            client,
        };
        let (opened, mut ended) = self
            .sessions
            .open(&id, &caller.agent, state.clone(), &self.site.core.limits);
        ended.extend(opened.is_err().then(|| id.clone()));
        for id in ended {
            let _ = self.workers.close_session(&id.into()).await;
        }
        opened.map(|_in_use| Session { id, state, _in_use })
    }
}
