//! The queue of messages that wait to be written to a client.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

/// Held from when a request is read until its response is written. Each transport hands out a limited number, which
/// bounds what a client that floods or never reads can make the server hold.
pub(super) type InFlight = Box<dyn Send + Sync>;

/// One message. The transport drops it once it is written.
pub(super) struct Outgoing {
    pub json: String,
    /// Present if the message is a response.
    pub in_flight: Option<InFlight>,
    _unwritten: Arc<()>,
}

pub(super) struct Outbox {
    queue: UnboundedSender<Outgoing>,
    /// Each message that is not yet written holds a clone.
    unwritten: Arc<()>,
}

impl Outbox {
    pub(super) fn new() -> (Arc<Self>, UnboundedReceiver<Outgoing>) {
        let (queue, messages) = mpsc::unbounded_channel();
        let unwritten = Arc::default();
        (Arc::new(Self { queue, unwritten }), messages)
    }

    /// Queues a notification, or a request of the server's own.
    pub(super) fn send(&self, message: &Value) {
        self.push(message.to_string(), None);
    }

    pub(super) fn respond(&self, json: String, in_flight: InFlight) {
        self.push(json, Some(in_flight));
    }

    /// Whether every message that was queued has been written.
    pub(super) fn is_empty(&self) -> bool {
        Arc::strong_count(&self.unwritten) == 1
    }

    /// The message is dropped if the client has left.
    fn push(&self, json: String, in_flight: Option<InFlight>) {
        let _ = self.queue.send(Outgoing {
            json,
            in_flight,
            _unwritten: Arc::clone(&self.unwritten),
        });
    }
}
