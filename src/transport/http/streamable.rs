//! Streamable HTTP at `/mcp`. A call is run by `transport::call`, and any other request goes to rmcp's service.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use futures_util::{StreamExt, stream};
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionManager, StreamableHttpServerConfig, StreamableHttpService};
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_util::sync::DropGuard;

use super::admit::{Admitted, Posted};
use super::body::{event_stream, events, holding};
use super::headers;
use super::refusal::Refusal;
use super::resume::CallStreams;
use super::sessions::{InUse, SESSION_HEADER, Sessions};
use super::settings::HttpTransport;
use super::site::Site;
use crate::base::caller::Caller;
use crate::transport::call::Call;
use crate::transport::client::Client;
use crate::transport::handler::Handler;
use crate::transport::outbox::{InFlight, Outbox, Outgoing};
use crate::transport::pool::Pool;
use crate::transport::request::CallRequest;

/// In a session, a call that has sent nothing for this long gets an event stream, whose keep-alive comments stop a proxy
/// from closing the connection.
const MAX_SILENCE: Duration = Duration::from_secs(1);

struct Streamable {
    site: Arc<Site>,
    service: StreamableHttpService<Handler, LocalSessionManager>,
    /// rmcp's side of each session.
    workers: Arc<LocalSessionManager>,
    /// The guard cancels the calls of a session that expires or is evicted after its client has hung up on them.
    sessions: Sessions<(Arc<Client>, Arc<DropGuard>)>,
    streams: CallStreams,
    pool: Pool,
}

pub(super) fn routes(site: &Arc<Site>) -> Router {
    let core = Arc::clone(&site.core);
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
        .with_legacy_session_mode(!site.http.stateless)
        .with_json_response(true)
        .with_sse_retry(None)
        .with_cancellation_token(core.shutdown.finished().child_token());
    let workers = Arc::new(workers);
    let service = StreamableHttpService::new(move || Ok(Handler(Arc::clone(&core))), Arc::clone(&workers), config);
    let state = Arc::new(Streamable {
        site: Arc::clone(site),
        service,
        workers,
        sessions: Sessions::new(),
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
    client: Arc<Client>,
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
        let mut posted = match request.head.method {
            Method::POST => Some(request.receive().await?),
            _ => None,
        };
        if let Some(Posted { message, in_flight, .. }) = &mut posted
            && headers::suit(&request.head.headers, message)
            && let Some(call) = CallRequest::take(message, &self.site.core, stateless || session.is_some())
            && let Some(in_flight) = in_flight.take()
        {
            drop(posted);
            return Ok(self.run_call(call, &request.caller, session, in_flight).await);
        }
        // Boxed, or every call would carry this large future about.
        Box::pin(self.forward_to_rmcp(request, posted, session)).await
    }

    /// Answers with one JSON body if the call's first message is its response, and otherwise with an event stream.
    async fn run_call(
        &self,
        request: CallRequest,
        caller: &Arc<Caller>,
        session: Option<Session>,
        in_flight: InFlight,
    ) -> Response {
        let client = session
            .as_ref()
            .map_or_else(|| self.new_client(), |session| Arc::clone(&session.client));
        // Without a session, hanging up is how a client cancels. With one, the call outlives its connection.
        let cancel_on_hangup = session.is_none().then(|| client.stop.clone().drop_guard());
        let (outbox, mut messages) = Outbox::new();
        let call =
            Call::register(&self.site.core, caller, &client, request, outbox, in_flight).spawn(self.pool.clone());
        let first = match session {
            Some(_) => timeout(MAX_SILENCE, messages.recv()).await.unwrap_or(None),
            None => messages.recv().await,
        };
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
            (first, Some(session)) => holding(
                event_stream(self.streams.open(&session.id, first, messages, call)),
                session,
            ),
            (first, None) => {
                let messages = stream::iter(first).chain(UnboundedReceiverStream::new(messages));
                holding(event_stream(events(messages, |_| Event::default())), cancel_on_hangup)
            }
        }
    }

    async fn forward_to_rmcp(
        &self,
        request: Admitted,
        posted: Option<Posted>,
        mut session: Option<Session>,
    ) -> Result<Response, Refusal> {
        let caller = Arc::clone(&request.caller);
        let method = request.head.method.clone();
        let as_stream = (method == Method::GET).then(|| request.stream()).transpose()?;
        // rmcp gets the message as it was parsed, without a byte order mark or null arguments.
        let body = posted
            .as_ref()
            .and_then(|posted| serde_json::to_vec(&posted.message).ok());
        let mut request = Request::from_parts(request.head, Body::from(body.unwrap_or_default()));
        request.extensions_mut().insert(Arc::clone(&caller));

        let response = self.service.handle(request).await.map(Body::new);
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
            if let Some(posted) = &posted {
                session.client.observe(&posted.message);
            } else if method == Method::DELETE {
                session.client.cancel_calls(|_| true);
                self.sessions.close(&session.id);
            }
        }
        let response = holding(response, (session, posted.and_then(|posted| posted.in_flight)));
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
        let (_in_use, (client, _)) = self.sessions.enter(&id, &caller.agent, &self.site.core.limits)?;
        Ok(Session { id, client, _in_use })
    }

    /// Binds the session that rmcp has begun to its caller, or ends it again if there is no room for it.
    async fn open_session(&self, id: String, caller: &Caller) -> Result<Session, Refusal> {
        let client = self.new_client();
        let entry = (Arc::clone(&client), Arc::new(client.stop.clone().drop_guard()));
        let (opened, mut ended) = self.sessions.open(&id, &caller.agent, entry, &self.site.core.limits);
        ended.extend(opened.is_err().then(|| id.clone()));
        for id in ended {
            let _ = self.workers.close_session(&id.into()).await;
        }
        opened.map(|_in_use| Session { id, client, _in_use })
    }
}
