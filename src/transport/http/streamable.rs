//! Streamable HTTP at `/mcp`: rmcp's service, behind the gateway's own checks.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::Response;
use axum::routing::any;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{SessionManager, StreamableHttpServerConfig, StreamableHttpService};

use super::admit::{Admitted, Received, holding};
use super::calls;
use super::queue::Queue;
use super::refusal::Refusal;
use super::sessions::{InUse, SESSION_HEADER, Sessions};
use super::{Flavour, Site};
use crate::transport::direct::{Accepted, Envelope, PlainCall, Voucher};
use crate::transport::handler::Handler;
use crate::transport::message;
use crate::transport::running::Running;

struct Streamable {
    site: Arc<Site>,
    service: StreamableHttpService<Handler, LocalSessionManager>,
    workers: Arc<LocalSessionManager>,
    sessions: Sessions<Arc<Running>>,
    accepted: Arc<Accepted>,
    queue: Arc<Queue>,
}

pub(super) fn routes(site: &Arc<Site>) -> Router {
    let core = Arc::clone(&site.core);
    let mut workers = LocalSessionManager::default();
    // `Sessions` ends them, since it knows which are in use.
    workers.session_config.keep_alive = None;
    // Replies kept for resuming would let one agent fill the memory with megabytes a call.
    workers.session_config.sse_retry = None;
    workers.session_config.completed_cache_ttl = Duration::ZERO;
    let config = StreamableHttpServerConfig::default()
        // The guard has checked Host and Origin, and `admit` the size.
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_legacy_session_mode(!site.entrance.stateless)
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
        accepted: Arc::default(),
        queue: Queue::new(),
    });
    Router::new()
        .route(Flavour::Streamable.path(), any(serve))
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

/// The session that a request names.
struct Entered {
    id: String,
    running: Arc<Running>,
    _in_use: InUse,
}

impl Streamable {
    async fn answer(&self, mut request: Admitted) -> Result<Response, Refusal> {
        let core = &self.site.core;
        let caller = Arc::clone(&request.caller);
        let enter = |id: String| {
            self.sessions
                .enter(&id, &caller.agent, &core.limits)
                .map(|(_in_use, running)| Entered { id, running, _in_use })
        };
        let session = session_id(&request.head.headers)
            .filter(|_| !self.site.entrance.stateless)
            .map(enter)
            .transpose()?;
        let received = if request.head.method == Method::POST {
            Some(request.receive().await?)
        } else {
            None
        };

        let call = received
            .as_ref()
            .and_then(|received| PlainCall::parse(&received.bytes, &core.limits));
        let envelope = call
            .as_ref()
            .and_then(|call| calls::envelope(core, &caller, call, &request.head.headers));
        if let Some(call) = call.zip(envelope.and_then(|envelope| self.accepted.get(&envelope)))
            && let Some(Ok(ticket)) = received.as_ref().map(|received| &received.slot)
            && let running = session.as_ref().map(|session| Arc::clone(&session.running))
            && let Some(started) = calls::start((core, &self.queue, caller), call, running, Arc::clone(ticket))
        {
            return Ok(holding(started.await, (session, Arc::clone(ticket))));
        }
        // Boxed, or every direct call would carry this large future about.
        Box::pin(self.through_rmcp(request, received, session, envelope)).await
    }

    async fn through_rmcp(
        &self,
        request: Admitted,
        received: Option<Received>,
        session: Option<Entered>,
        envelope: Option<Envelope>,
    ) -> Result<Response, Refusal> {
        let caller = Arc::clone(&request.caller);
        let method = request.head.method.clone();
        let stream = (method == Method::GET).then(|| request.stream()).transpose()?;
        let posted = received.map(|received| request.message(received)).transpose()?;
        if let (Some(id), Some(session)) = (
            posted.as_ref().and_then(|posted| message::cancels(&posted.message)),
            &session,
        ) {
            session.running.withdraw(id);
        }
        let (body, ticket) = posted.map_or((Body::empty(), None), |posted| (posted.bytes.into(), posted.ticket));

        let mut request = Request::from_parts(request.head, body);
        request.extensions_mut().insert(Arc::clone(&caller));
        // A call outlives a client that hangs up on a session, and must go on counting.
        request.extensions_mut().insert(ticket.clone());
        if let Some(envelope) = envelope {
            request.extensions_mut().insert(Voucher {
                accepted: Arc::clone(&self.accepted),
                envelope,
            });
        }
        let response = self.service.handle(request).await.map(Body::new);
        // Clients ask for a stream or an end of session just to learn whether there is such a thing.
        if response.status().is_client_error() && response.status() != StatusCode::METHOD_NOT_ALLOWED {
            self.site
                .record_refusal(caller.peer, Some(&caller.agent), response.status(), "against_protocol");
        }

        let opened = match (&session, session_id(response.headers())) {
            (None, Some(new)) => Some(self.register(&new, &caller.agent).await?),
            _ => None,
        };
        if let Some(ended) = session
            .as_ref()
            .filter(|_| method == Method::DELETE && response.status().is_success())
        {
            self.sessions.close(&ended.id);
            ended.running.withdraw_all();
        }
        let response = holding(response, (session, opened, ticket));
        Ok(match stream {
            Some(stream) if response.status().is_success() => stream(response),
            _ => response,
        })
    }

    async fn register(&self, id: &str, owner: &str) -> Result<InUse, Refusal> {
        let (opened, mut ended) = self.sessions.open(id, owner, Arc::default(), &self.site.core.limits);
        ended.extend(opened.is_err().then(|| id.into()));
        for id in ended {
            let _ = self.workers.close_session(&id.into()).await;
        }
        opened
    }
}
