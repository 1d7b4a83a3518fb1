//! Puts a request for approval to the client's user, in the style of the protocol revision in use.
//!
//! Up to 2025-11-25 the server sends `elicitation/create` and waits. Later revisions answer the
//! call with the question, and the client sends the call again with the answer.

use jiff::Timestamp;
use rmcp::model::{ClientResult, ElicitResult, ElicitationAction};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::outbox::Outbox;
use super::request::CallRequest;
use crate::approval::{Question, REMEMBER_CHOICES, remember_until};
use crate::audit::{Answer, Via};
use crate::gateway::Core;

const METHOD: &str = "elicitation/create";
/// The name of the question in `inputRequests`, and of its answer in `inputResponses`.
const KEY: &str = "approval";

/// A yes or a no to the approval request `approval_id`.
pub(super) struct UserAnswer {
    pub approval_id: String,
    pub approves: bool,
    pub answer: Answer,
}

/// The means to ask the user of a client that can show forms.
pub(super) struct Elicitation<'a> {
    client: &'a Client,
    request: &'a CallRequest,
}

impl<'a> Elicitation<'a> {
    /// `None` unless the request, or else the handshake, says that the client can show forms.
    pub(super) fn offered(client: &'a Client, request: &'a CallRequest) -> Option<Self> {
        let in_handshake = || Some(client.handshake()?.capabilities.clone());
        let offer = request.meta.client_capabilities().or_else(in_handshake)?.elicitation?;
        (offer.form.is_some() || offer.url.is_none()).then_some(Self { client, request })
    }

    /// Sends the question and waits for the answer, until `--approval-timeout` or the call's cancellation.
    pub(super) async fn ask(
        &self,
        question: &Question,
        core: &Core,
        outbox: &Outbox,
        cancellation: &CancellationToken,
    ) -> Option<UserAnswer> {
        // Waiting calls must never take up all the room in which their answers arrive.
        let _waiting = core.questions.try_acquire().ok()?;
        let (id, answer) = self.client.open_question()?;
        outbox.send(&json!({ "jsonrpc": "2.0", "id": id, "method": METHOD, "params": form(question) }));
        match cancellation
            .run_until_cancelled(timeout(core.limits.approval_time, answer))
            .await
        {
            Some(Ok(Ok(ClientResult::ElicitResult(result)))) => self.read(&question.approval_id, result),
            Some(Ok(_)) => None,
            Some(Err(_)) | None => {
                self.client.close_question(&id);
                // This takes the dialog off the user's screen.
                outbox.send(
                    &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }),
                );
                None
            }
        }
    }

    /// The answer that a client sends with a call that got an [`input_required`] result before.
    pub(super) fn answer_in_request(&self, approval_id: &str) -> Option<UserAnswer> {
        let result = self.request.params.input_responses.as_ref()?.get(KEY)?;
        self.read(approval_id, ElicitResult::deserialize(result).ok()?)
    }

    /// Some hosts decline without showing the form, so declining is no answer. `fsgate approvals` can still give one.
    fn read(&self, approval_id: &str, result: ElicitResult) -> Option<UserAnswer> {
        let content = result.content.filter(|_| result.action == ElicitationAction::Accept)?;
        let in_handshake = || Some(self.client.handshake()?.client_info.clone());
        let info = self.request.meta.client_info().or_else(in_handshake);
        let name = info.as_ref().map_or("the client", |info| &info.name);
        Some(UserAnswer {
            approval_id: approval_id.into(),
            approves: content.get("approve")?.as_bool()?,
            answer: Answer {
                by: format!("the user of {name:.64}"),
                via: Via::Elicitation,
                time: Timestamp::now(),
                remembered_until: content.get("remember").and_then(Value::as_str).and_then(remember_until),
                reason: None,
            },
        })
    }
}

/// The result that asks the question in a revision without a handshake.
pub(super) fn input_required(question: &Question) -> Value {
    json!({
        "resultType": "input_required",
        "inputRequests": { KEY: { "method": METHOD, "params": form(question) } },
        // The id needs no signature: it counts only with the call that it was made for, and only once.
        "requestState": question.approval_id,
    })
}

/// Some hosts accept an empty form without showing it, so the yes is a field, and it has no default.
fn form(question: &Question) -> Value {
    let approve = json!({ "type": "boolean", "title": "Approve", "description": "Let this call go through, once." });
    let mut fields = serde_json::Map::from_iter([("approve".into(), approve)]);
    if question.can_remember {
        let remember = json!({
            "type": "string",
            "title": "Remember",
            "description": "For how long not to ask again for what is listed above.",
            "enum": Vec::from_iter(["no"].into_iter().chain(REMEMBER_CHOICES.map(|(choice, _)| choice))),
            "default": "no",
        });
        fields.insert("remember".into(), remember);
    }
    json!({
        "mode": "form",
        "message": question.text,
        "requestedSchema": { "type": "object", "properties": fields, "required": ["approve"] },
    })
}
