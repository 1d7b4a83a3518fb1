//! The direct calls of Streamable HTTP, each answered with one JSON body.

use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;

use super::queue::Queue;
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::gateway::Core;
use crate::transport::channel::Ticket;
use crate::transport::direct::{self, Envelope, PlainCall};
use crate::transport::running::Running;

/// `None` for a call that needs a stream: for progress, a question, or pings during a long command.
pub(super) fn envelope(core: &Core, caller: &Caller, call: &PlainCall, headers: &HeaderMap) -> Option<Envelope> {
    let is_plain = call.progress_token.is_none() && !core.may_elicit(caller) && !core.runs_commands(&call.tool)?;
    let is_judged = |name: &str| name.starts_with("mcp-") || name == "accept" || name == "content-type";
    let headers = headers.iter().filter(|(name, _)| is_judged(name.as_str()));
    let parts = headers.flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
    is_plain.then(|| call.envelope([call.tool.as_bytes()].into_iter().chain(parts)))
}

struct CancelOnDrop(Arc<CallControl>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Starts the call. `None` if it has to wait, or to be refused, which is left to rmcp's side.
pub(super) fn start<'a>(
    (core, queue, caller): (&'a Arc<Core>, &Arc<Queue>, Arc<Caller>),
    (call, is_typed): (PlainCall, bool),
    session: Option<Arc<Running>>,
    ticket: Ticket,
) -> Option<impl Future<Output = Response> + use<'a>> {
    let slot = Arc::clone(&core.slots).try_acquire_owned().ok()?;
    let control = Arc::new(CallControl::new(core.limits.call_time));
    // Without a session, hanging up is how a client cancels.
    let hung_up = match &session {
        Some(running) => running.begin(&call.id, &control, ()).map(|()| None)?,
        None => Some(CancelOnDrop(Arc::clone(&control))),
    };
    let own_core = Arc::clone(core);
    let own_control = Arc::clone(&control);
    let mut running = queue.run(move || {
        let _held = (slot, ticket);
        let reply = own_core.call(&caller, &*call.tool, &call.arguments, &own_control);
        session.map_or(Some(()), |running| running.end(&call.id, &own_control))?;
        reply.map(|reply| direct::response(&call.id, &reply, is_typed))
    });
    Some(async move {
        let _hung_up = hung_up;
        let finished = tokio::select! {
            biased;
            finished = &mut running => finished,
            () = core.shutdown.finished().cancelled() => {
                control.cancel();
                running.await
            }
        };
        match finished.ok().flatten() {
            Some(json) => response("application/json", json.into()),
            // As on a stream that closes without an answer.
            None => response("text/event-stream", Body::empty()),
        }
    })
}

fn response(content_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
