//! The HTTP+SSE transport of 2024-11-05: responses on the stream at `/sse`, requests to `/messages`.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::admit::Admitted;
use super::body::{event_stream, events, holding};
use super::refusal::Refusal;
use super::sessions::Sessions;
use super::settings::HttpTransport;
use super::site::Site;
use crate::base::digest::random;
use crate::transport::connection::Connection;
use crate::transport::outbox::Outbox;
use crate::transport::pool::Pool;

const MESSAGES: &str = "/messages";

struct Sse {
    site: Arc<Site>,
    sessions: Sessions<Arc<Connection>>,
    pool: Pool,
}

pub(super) fn routes(site: &Arc<Site>) -> Router {
    let state = Arc::new(Sse {
        site: Arc::clone(site),
        sessions: Sessions::new(),
        pool: Pool::default(),
    });
    let open = |State(sse): State<Arc<Sse>>, request: Request| async move {
        sse.site
            .admit(request, |admitted| std::future::ready(sse.open(&admitted)))
            .await
    };
    let deliver = |State(sse): State<Arc<Sse>>, request: Request| async move {
        sse.site.admit(request, |admitted| sse.deliver(admitted)).await
    };
    Router::new()
        .route(HttpTransport::Sse.path(), get(open))
        .route(MESSAGES, post(deliver))
        .with_state(state)
}

impl Sse {
    fn open(self: &Arc<Self>, request: &Admitted) -> Result<Response, Refusal> {
        let id = hex::encode(random::<16>());
        let core = &self.site.core;
        let as_stream = request.stream()?;
        let stop = core.shutdown.finished().child_token();
        let (outbox, messages) = Outbox::new();
        let connection = Arc::new(Connection::open(core, outbox, &stop));
        let in_use = self
            .sessions
            .open(&id, &request.caller.agent, connection, &core.limits)
            .0?;
        let endpoint = Event::default()
            .event("endpoint")
            .data(format!("{MESSAGES}?sessionId={id}"));
        let messages = events(UnboundedReceiverStream::new(messages), |_| {
            Event::default().event("message")
        });
        let response = event_stream(stream::iter([endpoint]).chain(messages));

        // The session and its calls end with its stream.
        let response = holding(response, (in_use, stop.clone().drop_guard()));
        let this = Arc::clone(self);
        tokio::spawn(async move {
            stop.cancelled().await;
            this.sessions.close(&id);
        });
        Ok(as_stream(response))
    }

    async fn deliver(&self, mut request: Admitted) -> Result<Response, Refusal> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Address {
            session_id: String,
        }
        let Ok(Query(Address { session_id })) = Query::try_from_uri(&request.head.uri) else {
            let message = "Post to the URL in the `endpoint` event of GET /sse, which has a sessionId.";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, "missing_session", message));
        };
        let (_in_use, connection) = self
            .sessions
            .enter(&session_id, &request.caller.agent, &self.site.core.limits)?;
        let posted = request.receive().await?;
        match connection
            .receive(posted.incoming, &request.caller, posted.in_flight)
            .await
        {
            Ok(Some(call)) => drop(call.spawn(self.pool.clone())),
            Ok(None) => {}
            Err(rejection) => return Err(Refusal::of_message(StatusCode::BAD_REQUEST, &rejection)),
        }
        Ok((StatusCode::ACCEPTED, "Accepted").into_response())
    }
}
