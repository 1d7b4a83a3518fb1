//! HTTP bodies that count against their agent until they are written, event streams, and bodies that nobody reads.

use std::convert::Infallible;
use std::task::{Poll, ready};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::header;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::time::timeout;

use crate::transport::outbox::Outgoing;

/// How long an event stream may be silent. Proxies close a connection after 30 s of silence or more, by default.
pub(super) const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
const PIECE_BYTES: usize = 64 << 10;
/// How long the rest of a refused request's body is read for.
const MAX_DISCARD_TIME: Duration = Duration::from_secs(5);

/// Makes each message the data of an event, which `blank` begins from the message's number.
///
/// A message is kept until the next one is asked for. That waits on the client's reading, so a response that is not read
/// goes on counting as in flight.
pub(super) fn events(
    messages: impl Stream<Item = Outgoing>,
    blank: impl Fn(usize) -> Event,
) -> impl Stream<Item = Event> {
    messages.enumerate().flat_map(move |(number, message)| {
        stream::iter([blank(number)]).map(move |event| {
            let whole_message = &message;
            event.data(&whole_message.json)
        })
    })
}

/// A response of server-sent events, with keep-alive comments.
pub(super) fn event_stream(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE_INTERVAL));
    // The header keeps nginx from holding events back.
    ([("x-accel-buffering", "no")], events).into_response()
}

/// Puts `messages` between the events of `response`, for as long as it lasts. Each frame of its body must be whole events.
pub(super) fn with_more_events(response: Response, messages: impl Stream<Item = Value> + Send + 'static) -> Response {
    let more = messages.map(|message| Some(Ok(Bytes::from(format!("data: {message}\n\n")))));
    response.map(|body| {
        let own_then_end = body.into_data_stream().map(Some).chain(stream::iter([None]));
        let merged = stream::select(own_then_end, more);
        Body::from_stream(tokio_stream::StreamExt::map_while(merged, |frame| frame))
    })
}

/// Cuts the event stream off when `end` resolves. What `end` gives is sent last.
pub(super) fn ending(response: Response, end: impl Future<Output = Option<Bytes>> + Send + 'static) -> Response {
    response.map(|body| {
        let mut frames = body.into_data_stream().take_until(Box::pin(end));
        Body::from_stream(stream::poll_fn(move |context| {
            let frame = ready!(frames.poll_next_unpin(context));
            Poll::Ready(frame.or_else(|| frames.take_result().flatten().map(Ok)))
        }))
    })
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
/// as written at once. The pieces are copies, or the last would keep the whole in memory.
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
pub(super) struct DrainOnDrop(pub Body);

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        if !self.0.is_end_stream()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let mut body = std::mem::take(&mut self.0);
            runtime.spawn(async {
                timeout(MAX_DISCARD_TIME, async move {
                    while let Some(Ok(_)) = body.frame().await {}
                })
                .await
            });
        }
    }
}
