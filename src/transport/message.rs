//! Parses one incoming JSON-RPC message within the limits, or words the error that answers it.

use std::io::Read;

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, ClientNotification, ClientRequest, JsonRpcMessage, RequestId};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::limits::Limits;
use crate::json::without_bom;

/// A message that gets an error in place of an answer.
pub(super) struct Rejection {
    id: Option<RequestId>,
    error: ErrorData,
    /// For the audit log. It quotes nothing from the message.
    pub reason: &'static str,
}

impl Rejection {
    fn invalid(id: Option<RequestId>, reason: &'static str, message: String) -> Self {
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
            "A request with this id is still under way. Use a new id.".into(),
        )
    }

    pub(super) fn to_json(&self) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.id, "error": self.error })
    }
}

/// Finds a message's id without keeping the rest, so that its sender is not left waiting.
pub(super) fn id_in(message: impl Read) -> Option<RequestId> {
    #[derive(Deserialize)]
    struct Envelope {
        id: RequestId,
    }
    serde_json::from_reader(message)
        .ok()
        .map(|envelope: Envelope| envelope.id)
}

pub(super) fn parse(bytes: &[u8], limits: &Limits) -> Result<ClientJsonRpcMessage, Box<Rejection>> {
    parse_mending(bytes, limits).map(|(message, _)| message)
}

/// Also returns the message written anew, if rmcp would refuse it as it was sent.
pub(super) fn parse_mending(
    sent: &[u8],
    limits: &Limits,
) -> Result<(ClientJsonRpcMessage, Option<Vec<u8>>), Box<Rejection>> {
    let bytes = without_bom(sent);
    let mut mended = (bytes.len() < sent.len()).then(|| bytes.to_vec());
    let mut value: Value = serde_json::from_slice(bytes).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            return Rejection::too_deep(id_in(bytes), limits);
        }
        let error = ErrorData::parse_error(format!("The message is not valid JSON: {error}."), None);
        Rejection {
            id: id_in(bytes),
            error,
            reason: "malformed_json",
        }
    })?;
    let id = value.get("id").and_then(|id| RequestId::deserialize(id).ok());
    if is_deeper(&value, limits.json_depth) {
        return Err(Rejection::too_deep(id, limits).into());
    }
    if value.is_array() {
        return Err(Rejection::invalid(
            None,
            "batch",
            "Batches are not supported. Send each message on its own.".into(),
        )
        .into());
    }
    if let Some(arguments @ Value::Null) = value.pointer_mut("/params/arguments") {
        *arguments = json!({});
        mended = Some(value.to_string().into());
    }
    match serde_json::from_value(value) {
        // rmcp takes a known method with bad parameters for an unknown method.
        Ok(JsonRpcMessage::Request(request)) if matches!(&request.request, ClientRequest::CustomRequest(custom) if custom.method == "tools/call") =>
        {
            let error = ErrorData::invalid_params("tools/call takes a string 'name' and an object 'arguments'.", None);
            Err(Rejection {
                id,
                error,
                reason: "malformed_call",
            }
            .into())
        }
        Ok(JsonRpcMessage::Request(request)) if matches!(&request.request, ClientRequest::CustomRequest(custom) if custom.method == "resources/read") =>
        {
            let error = ErrorData::invalid_params("resources/read takes a string 'uri'.", None);
            Err(Rejection {
                id,
                error,
                reason: "malformed_call",
            }
            .into())
        }
        Ok(message) => Ok((message, mended)),
        Err(_) => {
            let message = r#"The message is not JSON-RPC 2.0. Send {"jsonrpc": "2.0", "id", "method", "params"}."#;
            Err(Rejection::invalid(id, "not_json_rpc", message.into()).into())
        }
    }
}

/// The request that `message` cancels, if it is a cancellation.
pub(super) fn cancels(message: &ClientJsonRpcMessage) -> Option<&RequestId> {
    let JsonRpcMessage::Notification(sent) = message else {
        return None;
    };
    let ClientNotification::CancelledNotification(cancelled) = &sent.notification else {
        return None;
    };
    cancelled.params.request_id.as_ref()
}

pub(super) fn is_deeper(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| is_deeper(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| is_deeper(field, levels - 1)),
        _ => false,
    }
}
