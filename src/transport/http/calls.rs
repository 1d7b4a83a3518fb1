//! The direct calls of Streamable HTTP, each answered with one JSON body.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::model::RequestId;

use super::queue::Queue;
use crate::caller::Caller;
use crate::gateway::Core;
use crate::pace::Pace;
use crate::transport::channel::Ticket;
use crate::transport::direct::{self, Envelope, PlainCall};

/// The direct calls under way in one session.
#[derive(Default)]
pub(super) struct Running(Mutex<HashMap<RequestId, Arc<Pace>>>);

impl Running {
    pub(super) fn has(&self, id: &RequestId) -> bool {
        self.0.lock().contains_key(id)
    }

    pub(super) fn cancel(&self, id: &RequestId) {
        self.0.lock().remove(id).iter().for_each(|pace| pace.cancel());
    }

    pub(super) fn cancel_all(&self) {
        self.0.lock().drain().for_each(|(_, pace)| pace.cancel());
    }
}

/// `None` for a call that needs a stream: for progress, a question, or pings during a long command.
pub(super) fn envelope(core: &Core, caller: &Caller, call: &PlainCall, headers: &HeaderMap) -> Option<Envelope> {
    let is_plain = call.progress_token.is_none() && !core.may_elicit(caller) && !core.runs_commands(&call.tool)?;
    let is_judged = |name: &str| name.starts_with("mcp-") || name == "accept" || name == "content-type";
    let headers = headers.iter().filter(|(name, _)| is_judged(name.as_str()));
    let parts = headers.flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
    is_plain.then(|| call.envelope([call.tool.as_bytes()].into_iter().chain(parts)))
}

struct CancelOnDrop(Arc<Pace>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(super) async fn answer(
    (core, queue, caller): (&Arc<Core>, &Arc<Queue>, Arc<Caller>),
    (call, is_typed): (PlainCall, bool),
    session: Option<Arc<Running>>,
    ticket: Ticket,
) -> Response {
    // As on a stream that closes without an answer.
    let unanswered = || ([(header::CONTENT_TYPE, "text/event-stream")], "").into_response();
    let Ok(slot) = Arc::clone(&core.slots).acquire_owned().await else { return unanswered() };
    let pace = Arc::new(Pace::new(core.limits.call_time));
    // Without a session, hanging up is how a client cancels.
    let _hung_up = match &session {
        Some(running) => running.0.lock().insert(call.id.clone(), Arc::clone(&pace)).and(None),
        None => Some(CancelOnDrop(Arc::clone(&pace))),
    };
    let (own_core, own_pace) = (Arc::clone(core), Arc::clone(&pace));
    let mut running = std::pin::pin!(queue.run(move || {
        let _held = (slot, ticket);
        let reply = own_core.call(&caller, &*call.tool, &call.arguments, &own_pace);
        let is_wanted = session.is_none_or(|running| running.0.lock().remove(&call.id).is_some());
        reply.filter(|_| is_wanted).map(|reply| direct::response(&call.id, &reply, is_typed))
    }));
    let finished = tokio::select! {
        biased;
        finished = &mut running => finished,
        () = core.shutdown.finished().cancelled() => {
            pace.cancel();
            running.await
        }
    };
    finished
        .flatten()
        .map_or_else(unanswered, |json| ([(header::CONTENT_TYPE, "application/json")], json).into_response())
}
