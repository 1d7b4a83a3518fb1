//! A client whose responses all leave on one stream, as on stdio and SSE. This sorts its messages into calls, requests
//! for rmcp, and the rest.

use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::serve_server_with_ct;
use serde_json::json;
use tokio::sync::{Mutex, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, PollSender};

use super::call::Call;
use super::client::Client;
use super::handler::Handler;
use super::message::Rejection;
use super::outbox::{InFlight, Outbox};
use super::request::CallRequest;
use crate::base::caller::Caller;
use crate::gateway::Core;

pub(super) struct Connection {
    core: Arc<Core>,
    pub client: Arc<Client>,
    pub outbox: Arc<Outbox>,
    rmcp: Arc<Mutex<Rmcp>>,
}

/// The two ends of an rmcp server. It gets one request at a time, and sends one response to each and nothing else.
struct Rmcp {
    requests: mpsc::Sender<ClientJsonRpcMessage>,
    responses: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl Connection {
    /// `stop` cancels the connection's calls and ends its rmcp server.
    pub(super) fn open(core: &Arc<Core>, outbox: Arc<Outbox>, stop: &CancellationToken) -> Self {
        let (requests, input) = mpsc::channel(1);
        let (output, responses) = mpsc::channel(1);
        let transport = (PollSender::new(output), ReceiverStream::new(input));
        let server = serve_server_with_ct(Handler(Arc::clone(core)), transport, stop.child_token());
        tokio::spawn(async move { server.await.ok()?.waiting().await.ok() });
        Self {
            core: Arc::clone(core),
            client: Client::new(stop.clone()),
            outbox,
            rmcp: Arc::new(Mutex::new(Rmcp { requests, responses })),
        }
    }

    /// Returns the call for the transport to run, if `message` is one. Any other message is dealt with here.
    ///
    /// A request comes with `in_flight`, and no other message does.
    pub(super) async fn receive(
        &self,
        mut message: ClientJsonRpcMessage,
        caller: &Arc<Caller>,
        in_flight: Option<InFlight>,
    ) -> Result<Option<Call>, Box<Rejection>> {
        if let JsonRpcMessage::Request(request) = &message
            && self.client.is_running(&request.id)
        {
            return Err(Rejection::id_in_use(request.id.clone()).into());
        }
        self.client.observe(&message);
        let Some(in_flight) = in_flight else {
            return Ok(None);
        };
        if let Some(request) = CallRequest::take(&mut message, &self.core, self.client.handshake().is_some()) {
            let outbox = Arc::clone(&self.outbox);
            return Ok(Some(Call::register(
                &self.core,
                caller,
                &self.client,
                request,
                outbox,
                in_flight,
            )));
        }
        message.insert_extension(Arc::clone(caller));
        self.forward_to_rmcp(message, in_flight).await;
        Ok(None)
    }

    /// Returns once the response is queued, so that no later call's response overtakes the handshake's.
    async fn forward_to_rmcp(&self, request: ClientJsonRpcMessage, in_flight: InFlight) {
        let mut rmcp = Arc::clone(&self.rmcp).lock_owned().await;
        let outbox = Arc::clone(&self.outbox);
        // In a task of its own, the exchange ends even if the sender hangs up. Otherwise the next one would get its response.
        let exchange = tokio::spawn(async move {
            if rmcp.requests.send(request).await.is_ok()
                && let Some(response) = rmcp.responses.recv().await
            {
                outbox.respond(json!(response).to_string(), in_flight);
            }
        });
        let _ = exchange.await;
    }
}
