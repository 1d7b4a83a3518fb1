//! Puts a request for approval to the client's user, in the style of the protocol in use.
//!
//! Up to 2025-11-25 the server sends `elicitation/create` and waits. Later revisions answer the
//! call with the question, and the client sends the call again with the answer.

use std::time::Duration;

use jiff::Timestamp;
use rmcp::model::{
    ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, InputRequest,
    InputRequiredResult, InputResponses, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{ErrorData, RoleServer};
use serde_json::json;

use super::handler::internal;
use crate::approval::Question;
use crate::audit::{Answer, Via};

const KEY: &str = "approval";

/// A yes or a no to the request `approval_id`.
pub(super) struct Said {
    pub approval_id: String,
    pub approves: bool,
    pub answer: Answer,
}

pub(super) fn is_offered(context: &RequestContext<RoleServer>) -> bool {
    let offer = context
        .client_capabilities()
        .and_then(|capabilities| capabilities.elicitation);
    offer.is_some_and(|offer| offer.form.is_some() || offer.url.is_none())
}

/// Some hosts accept an empty form unseen, so the yes is a field, and it has no default.
fn form(question: &Question) -> Result<ElicitRequest, ErrorData> {
    let field = json!({ "type": "boolean", "title": "Approve", "description": "Let this call go through, once." });
    let schema = json!({ "type": "object", "properties": { "approve": field }, "required": ["approve"] });
    let requested_schema = serde_json::from_value(schema).map_err(internal)?;
    let message = question.text.clone();
    Ok(ElicitRequest::new(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message,
        requested_schema,
    }))
}

/// Other hosts decline unseen, so declining is no answer, and `fsgate approvals` can still give one.
fn heard(context: &RequestContext<RoleServer>, approval_id: &str, result: ElicitResult) -> Option<Said> {
    let content = result.content.filter(|_| result.action == ElicitationAction::Accept)?;
    let client = context.client_info().map_or("the client".into(), |client| client.name);
    let answer = Answer {
        by: format!("the user of {client:.64}"),
        via: Via::Elicitation,
        time: Timestamp::now(),
    };
    Some(Said {
        approval_id: approval_id.into(),
        approves: content.get("approve")?.as_bool()?,
        answer,
    })
}

pub(super) fn as_result(question: &Question) -> Result<InputRequiredResult, ErrorData> {
    let requests = [(KEY.into(), InputRequest::Elicitation(form(question)?))].into();
    // The id needs no signature: it counts only with the call that it was made for, and only once.
    Ok(InputRequiredResult::new(
        Some(requests),
        Some(question.approval_id.clone()),
    ))
}

pub(super) fn brought(
    context: &RequestContext<RoleServer>,
    state: &str,
    mut responses: InputResponses,
) -> Option<Said> {
    heard(context, state, serde_json::from_value(responses.remove(KEY)?).ok()?)
}

pub(super) async fn ask(context: &RequestContext<RoleServer>, question: &Question, patience: Duration) -> Option<Said> {
    let request = ServerRequest::ElicitRequest(form(question).ok()?);
    let mut asked = context
        .peer
        .send_cancellable_request(request, PeerRequestOptions::no_options())
        .await
        .ok()?;
    match context
        .ct
        .run_until_cancelled(tokio::time::timeout(patience, &mut asked.rx))
        .await
    {
        Some(Ok(Ok(Ok(ClientResult::ElicitResult(result))))) => heard(context, &question.approval_id, result),
        Some(Ok(_)) => None,
        // This takes the dialog off the user's screen.
        Some(Err(_)) | None => asked.cancel(None).await.ok().and(None),
    }
}
