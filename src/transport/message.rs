//! Parses one incoming JSON-RPC message within the limits, or gives the error that answers it.

use std::borrow::Cow;
use std::io::Read;

use rmcp::ErrorData;
use rmcp::model::{CallToolRequest, ClientJsonRpcMessage, ClientRequest, JsonRpcMessage, JsonRpcRequest, RequestId};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::json::without_bom;
use crate::base::limits::Limits;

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

pub(super) fn parse(bytes: &[u8], limits: &Limits) -> Result<ClientJsonRpcMessage, Box<Rejection>> {
    let bytes = without_bom(bytes);
    let mut value: Value = serde_json::from_slice(bytes).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            return Rejection::too_deep(id_in(bytes), limits);
        }
        Rejection {
            id: id_in(bytes),
            error: ErrorData::parse_error(format!("The message is not valid JSON: {error}."), None),
            reason: "malformed_json",
        }
    })?;
    let id = value.get("id").and_then(|id| RequestId::deserialize(id).ok());
    if is_deeper(&value, limits.json_depth) {
        return Err(Rejection::too_deep(id, limits).into());
    }
    if value.is_array() {
        let message = "Batches are not supported. Send each message on its own.";
        return Err(Rejection::invalid(None, "batch", message).into());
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
