//! Lets a client in a session resume the event stream of a running call, with `Last-Event-ID`.
//!
//! Without this, a lost connection would lose the response, and a client that retried would run its command twice.
//! Nothing is kept once the call has ended, or one agent could fill the memory with responses.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Poll;

use axum::response::Response;
use axum::response::sse::Event;
use futures_util::{FutureExt, Stream, StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::JoinHandle;

use super::body::{ending, event_stream, events};
use crate::base::digest::random_id;
use crate::transport::outbox::Outgoing;

/// By the ids of the session and of the stream. An event's id is `STREAM/READER/NUMBER`.
#[derive(Clone, Default)]
pub(super) struct CallStreams(Arc<Mutex<HashMap<(String, String), SharedQueue>>>);

type SharedQueue = Arc<Mutex<Queue>>;

struct Queue {
    messages: UnboundedReceiver<Outgoing>,
    /// The number of the latest connection to read the queue. The streams of earlier ones end.
    reader: u64,
}

impl CallStreams {
    /// The events for `first` and `messages`. The stream can be resumed until `call` has ended.
    ///
    /// It is cut off at `end`, after an event with an id, without which a client would not try to resume it.
    pub(super) fn open(
        &self,
        session_id: &str,
        first: Option<Outgoing>,
        messages: UnboundedReceiver<Outgoing>,
        call: JoinHandle<()>,
        end: impl Future<Output = ()> + Send + 'static,
    ) -> Response {
        let key = (session_id.to_owned(), random_id());
        let queue = Arc::new(Mutex::new(Queue { messages, reader: 0 }));
        self.0.lock().insert(key.clone(), Arc::clone(&queue));
        let events = read(key.1.clone(), first, queue);
        // axum's `Event` cannot have empty data, and clients skip an event that has no data at all.
        let last_event = format!("id: {}/0/0\ndata:\n\n", key.1);
        let streams = self.clone();
        tokio::spawn(async move {
            let _ = call.await;
            streams.0.lock().remove(&key);
        });
        ending(event_stream(events), end.map(|()| Some(last_event.into())))
    }

    /// The events that are still to be sent. `None` unless `last_event_id` is of a call that runs in this session.
    pub(super) fn resume(&self, session_id: &str, last_event_id: &str) -> Option<impl Stream<Item = Event> + use<>> {
        let (stream_id, _) = last_event_id.split_once('/')?;
        let queue = self.0.lock().get(&(session_id.into(), stream_id.into())).cloned()?;
        Some(read(stream_id.into(), None, queue))
    }
}

fn read(stream_id: String, first: Option<Outgoing>, queue: SharedQueue) -> impl Stream<Item = Event> {
    let reader = {
        let mut queue = queue.lock();
        queue.reader += 1;
        queue.reader
    };
    let rest = stream::poll_fn(move |context| match &mut *queue.lock() {
        queue if queue.reader == reader => queue.messages.poll_recv(context),
        _ => Poll::Ready(None),
    });
    events(stream::iter(first).chain(rest), move |number| {
        Event::default().id(format!("{stream_id}/{reader}/{number}"))
    })
}
