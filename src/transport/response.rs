//! Writes the gateway's reply to a call as a JSON-RPC response.

use std::io::{self, Write};

use rmcp::ErrorData;
use rmcp::model::{ErrorCode, RequestId, ServerResult};
use serde::Serialize;
use serde_json::json;

use super::request::CallRequest;
use crate::base::json;
use crate::gateway::Reply;
use crate::tools::{Body, ResourceMethod};

pub(super) enum Response {
    /// A tool's reply may be megabytes long, so it is turned into JSON only as it is written.
    Tool {
        id: RequestId,
        reply: Reply,
        is_stateless: bool,
    },
    Json(String),
}

pub(super) fn internal_error(error: impl std::error::Error) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

impl Response {
    pub(super) fn result(id: &RequestId, result: &impl Serialize) -> Self {
        Self::Json(json!({ "jsonrpc": "2.0", "id": id, "result": result }).to_string())
    }

    pub(super) fn error(id: &RequestId, error: &ErrorData) -> Self {
        Self::Json(json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string())
    }

    pub(super) fn of_reply(request: &CallRequest, reply: Reply) -> Result<Self, ErrorData> {
        match request.params.resource_method {
            Some(method) => Ok(Self::result(
                &request.id,
                &resource_result(method, reply, request.is_stateless)?,
            )),
            None => Ok(Self::Tool {
                id: request.id.clone(),
                reply,
                is_stateless: request.is_stateless,
            }),
        }
    }

    pub(super) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Tool {
                id,
                reply,
                is_stateless,
            } => write_tool_result(out, id, reply, *is_stateless),
            Self::Json(json) => out.write_all(json.as_bytes()),
        }
    }

    pub(super) fn into_json(self) -> String {
        match self {
            Self::Tool { ref reply, .. } => json::collect(reply.size + 256, |out| self.write(out)),
            Self::Json(json) => json,
        }
    }
}

/// The reply to a resource request holds the protocol's own result or error, as JSON text.
fn resource_result(method: ResourceMethod, reply: Reply, is_stateless: bool) -> Result<ServerResult, ErrorData> {
    let text = reply.body.into_text();
    if reply.is_error {
        let mut error: ErrorData = serde_json::from_str(&text).map_err(internal_error)?;
        // The revisions without a handshake have dropped this code.
        if is_stateless && error.code == ErrorCode::RESOURCE_NOT_FOUND {
            error.code = ErrorCode::INVALID_PARAMS;
        }
        return Err(error);
    }
    let mut result = match method {
        ResourceMethod::List => serde_json::from_str(&text).map(ServerResult::ListResourcesResult),
        ResourceMethod::Read => serde_json::from_str(&text).map(ServerResult::ReadResourceResult),
    }
    .map_err(internal_error)?;
    if is_stateless {
        result.fill_missing_result_type();
        // These hints say that the result is private to the caller and must not be reused.
        result.fill_missing_cache_hints();
    }
    Ok(result)
}

fn write_tool_result(out: &mut impl Write, id: &RequestId, reply: &Reply, is_stateless: bool) -> io::Result<()> {
    const TEXT: &[u8] = br#"{"type":"text","text":"#;
    let result_type = if is_stateless {
        r#""resultType":"complete","#
    } else {
        ""
    };
    write!(
        out,
        r#"{{"jsonrpc":"2.0","id":{},"result":{{{result_type}"content":["#,
        json!(id)
    )?;
    match &reply.body {
        Body::Text(text) => {
            out.write_all(TEXT)?;
            json::write_string(out, text)?;
            out.write_all(b"}]")?;
            if let Some(call_id) = &reply.call_id {
                write!(out, r#","_meta":{{"call_id":"{call_id}"}}"#)?;
            }
        }
        Body::Json(value) => {
            out.write_all(TEXT)?;
            json::write_value_as_string(out, value)?;
            out.write_all(br#"}],"structuredContent":"#)?;
            json::write_value(out, value)?;
        }
        Body::JsonText(value) => {
            out.write_all(TEXT)?;
            json::write_value_as_string(out, value)?;
            out.write_all(b"}]")?;
        }
        Body::RepeatedText(text) => {
            out.write_all(TEXT)?;
            json::write_string(out, text)?;
            out.write_all(br#"}],"structuredContent":{"content":"#)?;
            json::write_string(out, text)?;
            if let Some(call_id) = &reply.call_id {
                write!(out, r#","call_id":"{call_id}""#)?;
            }
            out.write_all(b"}")?;
        }
        Body::RepeatedBlocks(blocks) | Body::Blocks(blocks) => {
            for (index, block) in blocks.as_array().into_iter().flatten().enumerate() {
                out.write_all(if index == 0 { b"" } else { b"," })?;
                json::write_value(out, block)?;
            }
            out.write_all(b"]")?;
            if matches!(reply.body, Body::RepeatedBlocks(_)) {
                out.write_all(br#","structuredContent":{"content":"#)?;
                json::write_value(out, blocks)?;
                out.write_all(b"}")?;
            }
        }
    }
    write!(out, r#","isError":{}}}}}"#, reply.is_error)
}
