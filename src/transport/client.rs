//! What the server keeps about one client between messages: its handshake, its running calls and its open questions.
//!
//! A client lasts as long as a stdio connection or an HTTP session. Without a session it lasts for one request.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use parking_lot::Mutex;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ClientResult, InitializeRequestParams, JsonRpcError,
    JsonRpcMessage, JsonRpcNotification, JsonRpcRequest, RequestId,
};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::message::BATCH_REVISION;

pub(super) struct Client {
    /// Cancels every call of the client. Those calls are still answered.
    pub stop: CancellationToken,
    handshake: Mutex<Option<Arc<InitializeRequestParams>>>,
    /// The calls that are owed a response, oldest first. A client may use an id again after it cancels.
    running: Mutex<Vec<(RequestId, CancellationToken)>>,
    /// The server's own requests that await an answer. `None` once the client's input has ended.
    questions: Mutex<Option<HashMap<RequestId, oneshot::Sender<ClientResult>>>>,
    next_question_id: AtomicI64,
}

/// The id that `message` names, if it is a cancellation.
pub(super) fn cancelled_id(message: &ClientJsonRpcMessage) -> Option<&RequestId> {
    match message {
        JsonRpcMessage::Notification(JsonRpcNotification {
            notification: ClientNotification::CancelledNotification(cancelled),
            ..
        }) => cancelled.params.request_id.as_ref(),
        _ => None,
    }
}

impl Client {
    pub(super) fn new(stop: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            stop,
            handshake: Mutex::default(),
            running: Mutex::default(),
            questions: Mutex::new(Some(HashMap::new())),
            next_question_id: AtomicI64::new(0),
        })
    }

    /// Acts on a handshake, a cancellation or the answer to a question. Other messages change nothing.
    pub(super) fn observe(&self, message: &ClientJsonRpcMessage) {
        match message {
            JsonRpcMessage::Request(JsonRpcRequest {
                request: ClientRequest::InitializeRequest(initialize),
                ..
            }) => *self.handshake.lock() = Some(Arc::new(initialize.params.clone())),
            JsonRpcMessage::Notification(_) => {
                if let Some(id) = cancelled_id(message) {
                    self.cancel_call(id);
                }
            }
            JsonRpcMessage::Response(response) => {
                if let Some(waiter) = self.close_question(&response.id) {
                    let _ = waiter.send(response.result.clone());
                }
            }
            JsonRpcMessage::Error(JsonRpcError { id: Some(id), .. }) => drop(self.close_question(id)),
            _ => {}
        }
    }

    pub(super) fn handshake(&self) -> Option<Arc<InitializeRequestParams>> {
        self.handshake.lock().clone()
    }

    pub(super) fn may_send_batches(&self) -> bool {
        self.handshake()
            .is_some_and(|handshake| handshake.protocol_version == BATCH_REVISION)
    }

    /// Registers a call, and returns the token that cancels it.
    pub(super) fn begin_call(&self, id: &RequestId) -> CancellationToken {
        let call = self.stop.child_token();
        self.running.lock().push((id.clone(), call.clone()));
        call
    }

    /// Returns whether the call is still owed a response.
    pub(super) fn end_call(&self, call: &CancellationToken) -> bool {
        self.take_oldest(|(_, running)| running == call).is_some()
    }

    pub(super) fn is_running(&self, id: &RequestId) -> bool {
        self.running.lock().iter().any(|(running, _)| running == id)
    }

    /// Cancels a call at the client's own wish, so it gets no response.
    ///
    /// Over HTTP, a call that takes the id again can overtake the cancellation. So only the oldest with this id is meant.
    pub(super) fn cancel_call(&self, id: &RequestId) {
        if let Some(call) = self.take_oldest(|(running, _)| running == id) {
            call.cancel();
        }
    }

    /// None of the calls gets a response.
    pub(super) fn cancel_all_calls(&self) {
        for (_, call) in self.running.lock().drain(..) {
            call.cancel();
        }
    }

    fn take_oldest(&self, is_chosen: impl Fn(&(RequestId, CancellationToken)) -> bool) -> Option<CancellationToken> {
        let mut running = self.running.lock();
        let index = running.iter().position(is_chosen)?;
        Some(running.remove(index).1)
    }

    /// Returns the id for a new question, and where its answer will arrive. `None` if no answer can come.
    pub(super) fn open_question(&self) -> Option<(RequestId, oneshot::Receiver<ClientResult>)> {
        let id = RequestId::Number(self.next_question_id.fetch_add(1, Relaxed));
        let (waiter, answer) = oneshot::channel();
        self.questions.lock().as_mut()?.insert(id.clone(), waiter);
        Some((id, answer))
    }

    pub(super) fn close_question(&self, id: &RequestId) -> Option<oneshot::Sender<ClientResult>> {
        self.questions.lock().as_mut()?.remove(id)
    }

    /// The client can send nothing more, so no call may wait for its answer.
    pub(super) fn end_input(&self) {
        *self.questions.lock() = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancelled_call_cannot_end_the_one_that_took_its_id() {
        let client = Client::new(CancellationToken::new());
        let id = RequestId::Number(1);
        let first = client.begin_call(&id);
        client.cancel_call(&id);
        let second = client.begin_call(&id);

        assert!(first.is_cancelled() && !client.end_call(&first));
        assert!(!second.is_cancelled() && client.end_call(&second));
    }
}
