//! A client whose responses all leave on one stream, as on stdio and SSE. This sorts its messages into calls, batches,
//! subscriptions, requests for rmcp, and the rest.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::serve_server_with_ct;
use serde_json::{Value, json};
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, PollSender};

use super::batch::{self, Batch};
use super::call::Call;
use super::client::Client;
use super::handler::Handler;
use super::message::{Incoming, Parsed, Rejection};
use super::outbox::{InFlight, Outbox};
use super::request::CallRequest;
use super::tool_changes::{self, Subscription};
use crate::base::caller::Caller;
use crate::gateway::{Core, ToolWatch};

const MAX_SUBSCRIPTIONS: usize = 16;

pub(super) struct Connection {
    core: Arc<Core>,
    pub client: Arc<Client>,
    pub outbox: Arc<Outbox>,
    rmcp: Arc<Mutex<Rmcp>>,
    /// Each subscription holds a permit.
    subscriptions: Arc<Semaphore>,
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
        let server = serve_server_with_ct(Handler::new(core, true), transport, stop.child_token());
        tokio::spawn(async move { server.await.ok()?.waiting().await.ok() });
        Self {
            core: Arc::clone(core),
            client: Client::new(stop.clone()),
            outbox,
            rmcp: Arc::new(Mutex::new(Rmcp { requests, responses })),
            subscriptions: Arc::new(Semaphore::new(MAX_SUBSCRIPTIONS)),
        }
    }

    /// Returns the call for the transport to run, if `incoming` is one. Anything else is dealt with here.
    ///
    /// What needs a response comes with `in_flight`, and nothing else does.
    pub(super) async fn receive(
        &self,
        incoming: Incoming,
        caller: &Arc<Caller>,
        in_flight: Option<InFlight>,
    ) -> Result<Option<Call>, Box<Rejection>> {
        let mut message = match incoming {
            Incoming::Single(message) => message,
            Incoming::Batch(members) => return self.receive_batch(members, caller, in_flight).map(|()| None),
        };
        if let JsonRpcMessage::Request(request) = &message
            && self.client.is_running(&request.id)
        {
            return Err(Rejection::id_in_use(request.id.clone()).into());
        }
        let had_handshake = self.client.handshake().is_some();
        self.client.observe(&message);
        let Some(in_flight) = in_flight else {
            return Ok(None);
        };
        if let Some(request) = CallRequest::take(&mut message, &self.core, had_handshake) {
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
        if let Some(subscription) = Subscription::begin(&message, &self.core) {
            return self.subscribe(subscription, caller, in_flight).map(|()| None);
        }
        let watch = (!had_handshake && self.client.handshake().is_some()).then(|| ToolWatch::new(&self.core));
        message.insert_extension(Arc::clone(caller));
        self.forward_to_rmcp(message, in_flight).await;
        if let Some(watch) = watch {
            let notifications = tool_changes::notifications(watch, Arc::clone(caller));
            tokio::spawn(self.send_until(self.client.stop.clone(), notifications));
        }
        Ok(None)
    }

    fn receive_batch(
        &self,
        members: Vec<Parsed>,
        caller: &Arc<Caller>,
        in_flight: Option<InFlight>,
    ) -> Result<(), Box<Rejection>> {
        if !self.client.may_send_batches() {
            return Err(Rejection::batch_in_other_revision().into());
        }
        for message in batch::needing_no_response(&members) {
            self.client.observe(message);
        }
        if let Some(in_flight) = in_flight {
            Batch::register(&self.core, caller, &self.client, members, Arc::clone(&self.outbox)).spawn(in_flight);
        }
        Ok(())
    }

    /// A subscription counts as in flight only until it is acknowledged, so it holds up neither calls nor the shutdown.
    fn subscribe(
        &self,
        subscription: Subscription,
        caller: &Arc<Caller>,
        in_flight: InFlight,
    ) -> Result<(), Box<Rejection>> {
        let Ok(permit) = Arc::clone(&self.subscriptions).try_acquire_owned() else {
            return Err(Rejection::too_many_subscriptions(subscription.id, MAX_SUBSCRIPTIONS).into());
        };
        let cancellation = self.client.begin_call(&subscription.id);
        self.outbox
            .respond(subscription.acknowledgement().to_string(), in_flight);
        let sending = self.send_until(cancellation, subscription.notifications(Arc::clone(caller)));
        tokio::spawn(async move {
            sending.await;
            drop(permit);
        });
        Ok(())
    }

    fn send_until<S: Stream<Item = Value>>(
        &self,
        end: CancellationToken,
        messages: S,
    ) -> impl Future<Output = ()> + use<S> {
        let outbox = Arc::clone(&self.outbox);
        messages.take_until(end.cancelled_owned()).for_each(move |message| {
            outbox.send(&message);
            std::future::ready(())
        })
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
