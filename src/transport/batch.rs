//! Answers the requests of a JSON-RPC batch, which only revision 2025-03-26 has.
//!
//! They run one after the other, each call by way of `call.rs`. So a batch needs only one request's share of the server,
//! however long it is.

use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, Implementation, InitializeRequestParams, JsonRpcMessage, RequestId};
use rmcp::service::serve_directly;
use rmcp::transport::OneshotTransport;
use serde_json::json;
use tokio::task::JoinHandle;

use super::call::{Call, Thread};
use super::client::Client;
use super::handler::Handler;
use super::message::{BATCH_REVISION, Parsed, Rejection};
use super::outbox::{InFlight, Outbox};
use super::pool::Pool;
use super::request::CallRequest;
use crate::audit::Record;
use crate::base::caller::Caller;
use crate::gateway::Core;

pub(super) struct Batch {
    core: Arc<Core>,
    caller: Arc<Caller>,
    outbox: Arc<Outbox>,
    members: Vec<Member>,
}

enum Member {
    Call(RequestId, Call),
    ForRmcp(RequestId, Box<ClientJsonRpcMessage>),
    Rejected(Box<Rejection>),
}

/// The notifications and responses among `members`. The transport acts on these before it registers the batch.
pub(super) fn needing_no_response(members: &[Parsed]) -> impl Iterator<Item = &ClientJsonRpcMessage> {
    let messages = members.iter().flatten();
    messages.filter(|message| !matches!(message, JsonRpcMessage::Request(_)))
}

impl Batch {
    /// Registers all the calls at once, so that one can be cancelled while it waits for its turn.
    pub(super) fn register(
        core: &Arc<Core>,
        caller: &Arc<Caller>,
        client: &Arc<Client>,
        members: Vec<Parsed>,
        outbox: Arc<Outbox>,
    ) -> Self {
        let sort = |member: Parsed| {
            let mut message = match member {
                Ok(message) => message,
                Err(rejection) => return Some(Member::Rejected(rejection)),
            };
            let JsonRpcMessage::Request(request) = &message else {
                return None;
            };
            let id = request.id.clone();
            if client.is_running(&id) {
                return Some(Member::Rejected(Rejection::id_in_use(id).into()));
            }
            Some(match CallRequest::take(&mut message, core, true) {
                Some(request) => {
                    // It is the batch that counts as in flight.
                    let call = Call::register(core, caller, client, request, Arc::clone(&outbox), Box::new(()));
                    Member::Call(id, call)
                }
                None => Member::ForRmcp(id, message.into()),
            })
        };
        Self {
            core: Arc::clone(core),
            caller: Arc::clone(caller),
            members: members.into_iter().filter_map(sort).collect(),
            outbox,
        }
    }

    /// Runs the batch in the background, and queues its responses as one array.
    pub(super) fn spawn(mut self, in_flight: InFlight) -> JoinHandle<()> {
        tokio::spawn(async move {
            let pool = Pool::default();
            let mut array = String::new();
            for member in std::mem::take(&mut self.members) {
                let has_room = array.len() < self.core.limits.reply_bytes;
                if let Some(response) = self.answer(member, has_room, &pool).await {
                    array.push(if array.is_empty() { '[' } else { ',' });
                    array.push_str(&response);
                }
            }
            if !array.is_empty() {
                self.outbox.respond(array + "]", in_flight);
            }
        })
    }

    /// `None` if the client has cancelled the request. Without room it is not run, so that no result is lost.
    async fn answer(&self, member: Member, has_room: bool, pool: &Pool) -> Option<String> {
        let rejection = match member {
            Member::Call(_, call) if has_room => return Some(call.run(Thread::Pool(pool)).await?.into_json()),
            Member::ForRmcp(_, request) if has_room => return self.ask_rmcp(*request).await,
            Member::Call(id, call) => call.give_up().then(|| Rejection::batch_full(id, &self.core.limits))?,
            Member::ForRmcp(id, _) => Rejection::batch_full(id, &self.core.limits),
            Member::Rejected(rejection) => *rejection,
        };
        self.core.record(&Record::invalid(&self.caller, rejection.reason));
        Some(rejection.to_json().to_string())
    }

    async fn ask_rmcp(&self, mut request: ClientJsonRpcMessage) -> Option<String> {
        request.insert_extension(Arc::clone(&self.caller));
        let (transport, mut responses) = OneshotTransport::new(request);
        let handshake = InitializeRequestParams::new(Default::default(), Implementation::default());
        let _server = serve_directly(
            Handler::new(&self.core, true),
            transport,
            Some(handshake.with_protocol_version(BATCH_REVISION)),
        );
        Some(json!(responses.recv().await?).to_string())
    }
}
