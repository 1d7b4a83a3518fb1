//! Parses one incoming JSON-RPC message or batch within the limits, or gives the error that answers it.

use std::borrow::Cow;
use std::io::Read;

use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequest, ClientJsonRpcMessage, ClientRequest, GetMeta, JsonRpcMessage, JsonRpcRequest, ProtocolVersion,
    RequestId,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::json::without_bom;
use crate::base::limits::Limits;

/// The only revision that has batches.
pub(super) const BATCH_REVISION: ProtocolVersion = ProtocolVersion::V_2025_03_26;
const MAX_BATCH_MESSAGES: usize = 100;

pub(super) type Parsed = Result<ClientJsonRpcMessage, Box<Rejection>>;

/// What a line of input or the body of a POST holds.
#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub(super) enum Incoming {
    Single(ClientJsonRpcMessage),
    Batch(Vec<Parsed>),
}

impl Incoming {
    pub(super) fn needs_response(&self) -> bool {
        match self {
            Self::Single(message) => matches!(message, JsonRpcMessage::Request(_)),
            Self::Batch(members) => members
                .iter()
                .any(|member| matches!(member, Ok(JsonRpcMessage::Request(_)) | Err(_))),
        }
    }
}

/// A message that gets an error in place of a result.
pub(super) struct Rejection {
    id: Option<RequestId>,
    error: ErrorData,
    /// For the audit log. It quotes nothing from the message.
    pub reason: &'static str,
}

impl Rejection {
    fn invalid(id: Option<RequestId>, reason: &'static str, message: impl Into<Cow<'static, str>>) -> Self {
        Self {
            id,
            error: ErrorData::invalid_request(message, None),
            reason,
        }
    }

    pub(super) fn too_large(id: Option<RequestId>, limits: &Limits) -> Self {
        let message = format!(
            "The request is over the limit of {} bytes (--max-request-bytes). Write a large file in parts, with append.",
            limits.request_bytes
        );
        Self::invalid(id, "request_too_large", message)
    }

    fn too_deep(id: Option<RequestId>, limits: &Limits) -> Self {
        let message = format!(
            "The request is nested more than {} deep (--max-json-depth). Flatten it.",
            limits.json_depth
        );
        Self::invalid(id, "request_nested_too_deep", message)
    }

    pub(super) fn id_in_use(id: RequestId) -> Self {
        Self::invalid(
            Some(id),
            "id_in_use",
            "A request with this id is still under way. Use a new id.",
        )
    }

    pub(super) fn batch_in_other_revision() -> Self {
        let message = format!("Batches need a handshake for revision {BATCH_REVISION}. Send each message on its own.");
        Self::invalid(None, "batch", message)
    }

    pub(super) fn batch_full(id: RequestId, limits: &Limits) -> Self {
        let message = format!(
            "This request was not run, since the batch's responses have reached {} bytes (--max-reply-bytes). Send it again.",
            limits.reply_bytes
        );
        Self::invalid(Some(id), "batch", message)
    }

    pub(super) fn too_many_subscriptions(id: RequestId, limit: usize) -> Self {
        let message = format!("This connection has {limit} subscriptions. Cancel one.");
        Self::invalid(Some(id), "too_many_subscriptions", message)
    }

    pub(super) fn to_json(&self) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.id, "error": self.error })
    }
}

/// Finds a message's id without keeping the rest, so that its sender is not left waiting.
pub(super) fn id_in(message: impl Read) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct WithId {
        id: RequestId,
    }
    serde_json::from_reader(message).ok().map(|message: WithId| message.id)
}

pub(super) fn parse(bytes: &[u8], limits: &Limits) -> Result<Incoming, Box<Rejection>> {
    let bytes = without_bom(bytes);
    let value: Value = serde_json::from_slice(bytes).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            return Rejection::too_deep(id_in(bytes), limits);
        }
        Rejection {
            id: id_in(bytes),
            error: ErrorData::parse_error(format!("The message is not valid JSON: {error}."), None),
            reason: "malformed_json",
        }
    })?;
    let Value::Array(members) = value else {
        return parse_message(value, limits).map(Incoming::Single);
    };
    if !(1..=MAX_BATCH_MESSAGES).contains(&members.len()) {
        let message = format!(
            "Batches must have 1 to {MAX_BATCH_MESSAGES} messages, and this has {}.",
            members.len()
        );
        return Err(Rejection::invalid(None, "batch", message).into());
    }
    let members = members.into_iter().map(|member| parse_member(member, limits));
    Ok(Incoming::Batch(members.collect()))
}

fn parse_member(value: Value, limits: &Limits) -> Parsed {
    let message = parse_message(value, limits)?;
    if let JsonRpcMessage::Request(JsonRpcRequest { id, request, .. }) = &message
        && (matches!(request, ClientRequest::InitializeRequest(_))
            || request
                .get_meta()
                .protocol_version()
                .is_some_and(|revision| revision != BATCH_REVISION))
    {
        let message = "A batch cannot hold `initialize`, or a request of another revision. Send it on its own.";
        return Err(Rejection::invalid(Some(id.clone()), "batch", message).into());
    }
    Ok(message)
}

fn parse_message(mut value: Value, limits: &Limits) -> Parsed {
    let id = value.get("id").and_then(|id| RequestId::deserialize(id).ok());
    if is_deeper(&value, limits.json_depth) {
        return Err(Rejection::too_deep(id, limits).into());
    }
    // Some clients send null for no arguments, which rmcp's types refuse.
    if let Some(arguments @ Value::Null) = value.get_mut("params").and_then(|params| params.get_mut("arguments")) {
        *arguments = json!({});
    }
    let Some(message) = typed(value) else {
        let message = r#"The message is not JSON-RPC 2.0. Send {"jsonrpc": "2.0", "id", "method", "params"}."#;
        return Err(Rejection::invalid(id, "not_json_rpc", message).into());
    };
    // rmcp takes a known method with bad parameters for a custom one.
    if let JsonRpcMessage::Request(request) = &message
        && let ClientRequest::CustomRequest(custom) = &request.request
        && let Some(usage) = usage(&custom.method)
    {
        return Err(Box::new(Rejection {
            id,
            error: ErrorData::invalid_params(usage, None),
            reason: "malformed_call",
        }));
    }
    Ok(message)
}

/// rmcp finds a message's type by trying each in turn, which takes several times as long as the parsing. So the most
/// common is tried first: a tool call with no fields but `jsonrpc`, `id`, `method` and `params`.
fn typed(value: Value) -> Option<ClientJsonRpcMessage> {
    if value.as_object()?.len() == 4
        && let Ok(call) = JsonRpcRequest::<CallToolRequest>::deserialize(&value)
    {
        return Some(JsonRpcMessage::request(call.request.into(), call.id));
    }
    serde_json::from_value(value).ok()
}

fn usage(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" => Some("tools/call takes a string 'name' and an object 'arguments'."),
        "resources/read" => Some("resources/read takes a string 'uri'."),
        _ => None,
    }
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| is_deeper(field, levels - 1)),
        _ => false,
    }
}
