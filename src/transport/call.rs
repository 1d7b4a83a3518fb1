//! Runs a tool call or resource request. This is the only place where a transport calls `Core::call`.
//!
//! The transports differ only in which thread does the blocking work, and in where the outbox is written.

use std::sync::Arc;

use rmcp::ErrorData;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::elicit::{Elicitation, UserAnswer, input_required};
use super::outbox::{InFlight, Outbox};
use super::pool::Pool;
use super::progress::Progress;
use super::request::CallRequest;
use super::response::{Response, internal_error};
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::gateway::{Core, Reply};
use crate::tools::ResourceMethod;

pub(super) struct Call {
    core: Arc<Core>,
    caller: Arc<Caller>,
    client: Arc<Client>,
    request: Arc<CallRequest>,
    outbox: Arc<Outbox>,
    cancellation: CancellationToken,
    in_flight: InFlight,
}

/// The thread that blocks in `Core::call`.
#[derive(Clone, Copy)]
pub(super) enum Thread<'a> {
    /// The one that polls the call. It must not be one of the async runtime's.
    Current,
    Pool(&'a Pool),
}

impl Call {
    /// Registers the call with its client, so that the client's very next message can cancel it.
    pub(super) fn register(
        core: &Arc<Core>,
        caller: &Arc<Caller>,
        client: &Arc<Client>,
        request: CallRequest,
        outbox: Arc<Outbox>,
        in_flight: InFlight,
    ) -> Self {
        Self {
            core: Arc::clone(core),
            caller: Arc::clone(caller),
            client: Arc::clone(client),
            cancellation: client.begin_call(&request.id),
            request: Arc::new(request),
            outbox,
            in_flight,
        }
    }

    /// Runs the call in the background and queues its response. It is recorded even if nobody waits for it.
    pub(super) fn spawn(self, pool: Pool) -> JoinHandle<()> {
        tokio::spawn(async move {
            if let Some(response) = self.run(Thread::Pool(&pool)).await {
                self.respond(response);
            }
        })
    }

    pub(super) fn respond(self, response: Response) {
        self.outbox.respond(response.into_json(), self.in_flight);
    }

    /// Ends the call without running it. Returns whether the client still expects a response.
    pub(super) fn give_up(self) -> bool {
        self.client.end_call(&self.cancellation)
    }

    /// Runs the call to its end. `None` if the client cancelled it, and so expects no response.
    pub(super) async fn run(&self, thread: Thread<'_>) -> Option<Response> {
        let response = self.run_until_answered(thread).await;
        let response = response.unwrap_or_else(|error| Response::error(&self.request.id, &error));
        self.client.end_call(&self.cancellation).then_some(response)
    }

    /// Runs the call, and again after each answer that the client's user gives to a request for approval.
    async fn run_until_answered(&self, thread: Thread<'_>) -> Result<Response, ErrorData> {
        let mut asked = self.request.params.request_state.clone();
        let mut answer = asked.as_ref().and_then(|id| self.elicitation()?.answer_in_request(id));
        loop {
            let reply = self.run_once(thread, answer).await?;
            // The user is asked about each approval request only once.
            if let Some(question) = &reply.question
                && asked.as_ref() != Some(&question.approval_id)
                && let Some(elicitation) = self.elicitation()
            {
                if self.request.is_stateless {
                    return Ok(Response::result(&self.request.id, &input_required(question)));
                }
                answer = elicitation
                    .ask(question, &self.core, &self.outbox, &self.cancellation)
                    .await;
                if answer.is_some() {
                    asked = Some(question.approval_id.clone());
                    continue;
                }
            }
            return Response::of_reply(&self.request, reply);
        }
    }

    /// `None` unless both the operator and the client let the client's user be asked for approval.
    fn elicitation(&self) -> Option<Elicitation<'_>> {
        let is_list = self.request.params.resource_method == Some(ResourceMethod::List);
        Elicitation::offered(&self.client, &self.request).filter(|_| self.core.may_elicit(&self.caller) && !is_list)
    }

    /// `None` if the client cancels the call first. It must then end at once, or it would go on counting as in flight,
    /// and the client's next cancellation might not be read.
    async fn wait_for_slot(&self) -> Result<Option<OwnedSemaphorePermit>, ErrorData> {
        tokio::select! {
            biased;
            slot = Arc::clone(&self.core.slots).acquire_owned() => slot.map(Some).map_err(internal_error),
            // At a stop the call keeps waiting, because the log is sealed once all slots are free.
            false = async {
                self.cancellation.cancelled().await;
                self.core.shutdown.has_begun()
            } => Ok(None),
        }
    }

    /// Waits for a slot, stores the user's answer if there is one, and has the gateway make the call.
    async fn run_once(&self, thread: Thread<'_>, answer: Option<UserAnswer>) -> Result<Reply, ErrorData> {
        let slot = self.wait_for_slot().await?;
        // A call that was cancelled while it waited still goes to the gateway, which records it and does nothing else.
        let control = CallControl::with_cancellation(self.core.limits.call_time, self.cancellation.clone());
        let control = Arc::new(control);
        let _progress = Progress::start(&self.request, &control, &self.outbox);

        let core = Arc::clone(&self.core);
        let caller = Arc::clone(&self.caller);
        let request = Arc::clone(&self.request);
        let work = move || {
            let _slot = slot;
            let arguments = &request.params.arguments;
            if let Some(user) = answer {
                core.answer(
                    &caller,
                    request.target(),
                    arguments,
                    &user.approval_id,
                    user.approves,
                    user.answer,
                );
            }
            core.call(&caller, request.target(), arguments, &control)
        };
        let reply = match thread {
            Thread::Current => work(),
            Thread::Pool(pool) => pool.run(work).await.map_err(internal_error)?,
        };
        reply.ok_or_else(|| {
            let tool = &self.request.params.tool;
            ErrorData::invalid_params(
                format!("There is no tool '{tool:.64}'. Call tools/list to see the tools."),
                None,
            )
        })
    }
}
