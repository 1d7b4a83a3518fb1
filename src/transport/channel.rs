//! An rmcp transport made of two queues, for stdio and SSE.
//!
//! A request brings a ticket, which is given up only once its answer is written. Whoever hands
//! out tickets thus bounds what a client that floods or never reads can make the server hold.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, GetExtensions, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::service::{ServerInitializeError, serve_server_with_ct};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::handler::Handler;
use super::message::{self, Rejection};
use crate::base::caller::Caller;
use crate::gateway::Core;

pub(super) type Ticket = Arc<dyn Send + Sync>;

/// One message as JSON, to be dropped once it is written.
pub(super) struct Outgoing {
    pub json: String,
    _ticket: Option<Ticket>,
}

/// Where the client's messages go in. Dropping the last one ends the input.
#[derive(Clone)]
pub(super) struct Inlet {
    messages: mpsc::Sender<ClientJsonRpcMessage>,
    shared: Arc<Shared>,
}

pub(super) struct Channel {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    shared: Arc<Shared>,
}

struct Shared {
    outgoing: mpsc::UnboundedSender<Outgoing>,
    unanswered: Mutex<HashMap<RequestId, Ticket>>,
    /// The server's own requests that await an answer. `None` once none can come.
    asked: Mutex<Option<HashSet<RequestId>>>,
}

pub(super) fn open() -> (Inlet, Channel, mpsc::UnboundedReceiver<Outgoing>) {
    let (sender, receiver) = mpsc::channel(1);
    let (outgoing, outlet) = mpsc::unbounded_channel();
    let shared = Arc::new(Shared {
        outgoing,
        unanswered: Mutex::default(),
        asked: Some(HashSet::new()).into(),
    });
    (
        Inlet {
            messages: sender,
            shared: Arc::clone(&shared),
        },
        Channel {
            messages: receiver,
            shared,
        },
        outlet,
    )
}

impl Shared {
    fn was_asked(&self, id: &RequestId) -> bool {
        self.asked.lock().as_mut().is_some_and(|asked| asked.remove(id))
    }

    fn send(&self, message: &impl serde::Serialize, ticket: Option<Ticket>) -> io::Result<()> {
        let outgoing = Outgoing {
            json: serde_json::to_string(message)?,
            _ticket: ticket,
        };
        self.outgoing
            .send(outgoing)
            .map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Inlet {
    pub(super) fn reject(&self, rejection: &Rejection, ticket: Option<Ticket>) {
        let _ = self.shared.send(&rejection.to_json(), ticket);
    }

    /// Sends a message that rmcp knows nothing of.
    pub(super) fn send(&self, json: String, ticket: Option<Ticket>) {
        let _ = self.shared.outgoing.send(Outgoing { json, _ticket: ticket });
    }

    pub(super) fn is_unanswered(&self, id: &RequestId) -> bool {
        self.shared.unanswered.lock().contains_key(id)
    }

    /// The client can say no more, so no call must wait for it to.
    pub(super) async fn hang_up(&self) {
        let asked = self.shared.asked.lock().take();
        for id in asked.into_iter().flatten() {
            let error = ErrorData::internal_error("the client has left", None);
            let _ = self.messages.send(JsonRpcMessage::error(error, Some(id))).await;
        }
    }

    /// A request needs a ticket; other messages need none.
    pub(super) async fn pass_on(
        &self,
        mut message: ClientJsonRpcMessage,
        caller: &Arc<Caller>,
        ticket: Option<Ticket>,
    ) -> Result<(), Box<Rejection>> {
        // A cancelled request gets no answer.
        if let Some(id) = message::cancels(&message) {
            self.shared.unanswered.lock().remove(id);
        }
        match (&mut message, ticket) {
            (JsonRpcMessage::Request(request), Some(ticket)) => {
                request.request.extensions_mut().insert(Arc::clone(caller));
                match self.shared.unanswered.lock().entry(request.id.clone()) {
                    Entry::Vacant(free) => drop(free.insert(ticket)),
                    Entry::Occupied(_) => return Err(Rejection::id_in_use(request.id.clone()).into()),
                }
            }
            (JsonRpcMessage::Notification(_), _) => {}
            (JsonRpcMessage::Response(response), _) if self.shared.was_asked(&response.id) => {}
            (JsonRpcMessage::Error(error), _) if error.id.as_ref().is_some_and(|id| self.shared.was_asked(id)) => {}
            // A stray answer before `initialize` would end rmcp.
            _ => return Ok(()),
        }
        let _ = self.messages.send(message).await;
        Ok(())
    }
}

impl Channel {
    /// Serves until the input ends, or `stop` cancels the calls under way.
    pub(super) async fn serve(self, core: Arc<Core>, stop: CancellationToken) -> Result<(), String> {
        match serve_server_with_ct(Handler(core), self, stop).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl Transport<RoleServer> for Channel {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            JsonRpcMessage::Request(request) => {
                if self
                    .shared
                    .asked
                    .lock()
                    .as_mut()
                    .map(|asked| asked.insert(request.id.clone()))
                    .is_none()
                {
                    return std::future::ready(Err(io::ErrorKind::BrokenPipe.into()));
                }
                None
            }
            JsonRpcMessage::Notification(_) => None,
        };
        let ticket = answered.and_then(|id| self.shared.unanswered.lock().remove(id));
        std::future::ready(self.shared.send(&message, ticket))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.messages.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
