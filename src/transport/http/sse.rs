//! The HTTP+SSE transport of 2024-11-05: answers on the stream at `/sse`, requests to `/messages`.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::StatusCode;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::admit::{Admitted, Posted, holding};
use super::refusal::Refusal;
use super::sessions::Sessions;
use super::{Flavour, Site};
use crate::base::digest::random;
use crate::transport::channel::{self, Inlet};

const MESSAGES: &str = "/messages";

struct Sse {
    site: Arc<Site>,
    sessions: Sessions<Inlet>,
}

pub(super) fn routes(site: &Arc<Site>) -> Router {
    let state = Arc::new(Sse {
        site: Arc::clone(site),
        sessions: Sessions::new(),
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
        .route(Flavour::Sse.path(), get(open))
        .route(MESSAGES, post(deliver))
        .with_state(state)
}

impl Sse {
    fn open(self: &Arc<Self>, request: &Admitted) -> Result<Response, Refusal> {
        let id = hex::encode(random::<16>());
        let core = &self.site.core;
        let as_stream = request.stream()?;
        let (inlet, channel, outlet) = channel::open();
        let in_use = self.sessions.open(&id, &request.caller.agent, inlet, &core.limits).0?;
        let stop = core.shutdown.finished().child_token();
        let endpoint = Event::default()
            .event("endpoint")
            .data(format!("{MESSAGES}?sessionId={id}"));

        let this = Arc::clone(self);
        let serving = channel.serve(Arc::clone(core), stop.clone());
        tokio::spawn(async move {
            if let Err(error) = serving.await {
                tracing::debug!("an SSE session failed: {error:.200}");
            }
            this.sessions.close(&id);
        });
        // A message keeps its ticket until the next is asked for, which waits on the client reading.
        let messages = UnboundedReceiverStream::new(outlet).flat_map(|out| {
            stream::iter([()]).map(move |()| {
                let with_ticket = &out;
                Event::default().event("message").data(&with_ticket.json)
            })
        });
        let events = stream::iter([endpoint]).chain(messages).map(Ok::<_, Infallible>);
        let events = axum::response::Sse::new(events).keep_alive(KeepAlive::default());
        // The header keeps nginx from holding events back. The session ends with its stream.
        let response = ([("x-accel-buffering", "no")], events).into_response();
        Ok(as_stream(holding(response, (in_use, stop.drop_guard()))))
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
        let (_in_use, inlet) = self
            .sessions
            .enter(&session_id, &request.caller.agent, &self.site.core.limits)?;
        let received = request.receive().await?;
        let Posted { message, ticket, .. } = request.message(received)?;
        let passed = inlet.pass_on(message, &request.caller, ticket).await;
        passed.map_err(|rejection| Refusal::of_message(StatusCode::BAD_REQUEST, &rejection))?;
        Ok((StatusCode::ACCEPTED, "Accepted").into_response())
    }
}
