//! Tells a client that a reload has changed its tools.
//!
//! After a handshake the server sends this unasked. From 2026-07-28 on, the client subscribes with `subscriptions/listen`.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, GetMeta, JsonRpcMessage, JsonRpcRequest, RequestId};
use serde_json::{Value, json};

use super::request::is_valid_without_handshake;
use crate::base::caller::Caller;
use crate::gateway::{Core, ToolWatch};

const LIST_CHANGED: &str = "notifications/tools/list_changed";

/// The notifications for a client that has made a handshake.
pub(super) fn notifications(watch: Arc<ToolWatch>, caller: Arc<Caller>) -> impl Stream<Item = Value> {
    watch
        .changes(caller)
        .map(|()| json!({ "jsonrpc": "2.0", "method": LIST_CHANGED }))
}

/// A `subscriptions/listen` request. It gets no response, and lasts until the client cancels it.
pub(super) struct Subscription {
    pub id: RequestId,
    /// `None` if the client asked only for other notifications, which the server never sends.
    watch: Option<Arc<ToolWatch>>,
}

impl Subscription {
    /// `None` unless `message` is a valid request to subscribe. rmcp answers an invalid one with its error.
    pub(super) fn begin(message: &ClientJsonRpcMessage, core: &Arc<Core>) -> Option<Self> {
        let JsonRpcMessage::Request(JsonRpcRequest { id, request, .. }) = message else {
            return None;
        };
        let ClientRequest::SubscriptionsListenRequest(listen) = request else {
            return None;
        };
        let wants_tools = listen.params.notifications.tools_list_changed == Some(true);
        is_valid_without_handshake(request.get_meta()).then(|| Self {
            id: id.clone(),
            watch: wants_tools.then(|| ToolWatch::new(core)),
        })
    }

    /// The first message, which says what will be sent.
    pub(super) fn acknowledgement(&self) -> Value {
        let accepted = Value::from_iter(self.watch.as_ref().map(|_| ("toolsListChanged", true)));
        json!({
            "jsonrpc": "2.0",
            "method": "notifications/subscriptions/acknowledged",
            "params": { "_meta": self.tag(), "notifications": accepted },
        })
    }

    /// The later messages. This never ends.
    pub(super) fn notifications(self, caller: Arc<Caller>) -> impl Stream<Item = Value> {
        let notification = json!({ "jsonrpc": "2.0", "method": LIST_CHANGED, "params": { "_meta": self.tag() } });
        stream::iter(self.watch.map(|watch| watch.changes(caller)))
            .flatten()
            .map(move |()| notification.clone())
            .chain(stream::pending())
    }

    fn tag(&self) -> Value {
        json!({ "io.modelcontextprotocol/subscriptionId": self.id })
    }
}
