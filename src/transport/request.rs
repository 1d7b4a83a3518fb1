//! Picks out the requests that are calls: `tools/call`, `resources/list` and `resources/read`.
//!
//! A call that breaks a rule of the protocol is not picked. It goes to rmcp like any other request, and rmcp, which
//! cannot run it, answers with the protocol's error.

use std::borrow::Cow;
use std::mem::take;

use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, GetMeta, InputResponses, JsonRpcMessage, JsonRpcRequest, ProtocolVersion,
    RequestId, RequestMetaObject,
};
use serde_json::{Value, json};

use crate::gateway::{Core, Target};
use crate::tools::ResourceMethod;

pub(super) struct CallRequest {
    pub id: RequestId,
    pub meta: RequestMetaObject,
    /// Whether the revision is one without a handshake: 2026-07-28 or later.
    pub is_stateless: bool,
    pub params: Params,
}

#[derive(Default)]
pub(super) struct Params {
    /// Empty in a resource request.
    pub tool: Cow<'static, str>,
    pub resource_method: Option<ResourceMethod>,
    pub arguments: Value,
    /// If the call was answered with a question and is sent again: the id of that approval request.
    pub request_state: Option<String>,
    /// The answer to that question.
    pub input_responses: Option<InputResponses>,
}

impl CallRequest {
    /// Moves the call out of `message`. If that is not a valid call, it is left as it was.
    ///
    /// `is_initialized` says that the client has made its handshake, or that the server asks for none.
    pub(super) fn take(message: &mut ClientJsonRpcMessage, core: &Core, is_initialized: bool) -> Option<Self> {
        let JsonRpcMessage::Request(JsonRpcRequest { id, request, .. }) = message else {
            return None;
        };
        let revision = request.get_meta().protocol_version();
        let is_stateless = revision.as_ref().is_some_and(|revision| !revision.has_initialize());
        if revision.is_some_and(|revision| !ProtocolVersion::KNOWN_VERSIONS.contains(&revision)) {
            return None;
        }
        // Without a handshake, each request must itself say what the handshake would have said.
        if (is_stateless || !is_initialized) && !is_self_contained(request.get_meta()) {
            return None;
        }
        Some(Self {
            params: Params::take(request, core)?,
            id: id.clone(),
            meta: take(request.get_meta_mut()),
            is_stateless,
        })
    }

    pub(super) fn target(&self) -> Target<'_> {
        match self.params.resource_method {
            Some(method) => Target::Resources(method),
            None => Target::Tool(&self.params.tool),
        }
    }
}

/// Whether a request is of a known revision that has no handshake, and says all that this revision demands.
pub(super) fn is_valid_without_handshake(meta: &RequestMetaObject) -> bool {
    let is_such =
        |revision: ProtocolVersion| ProtocolVersion::KNOWN_VERSIONS.contains(&revision) && !revision.has_initialize();
    meta.protocol_version().is_some_and(is_such) && is_self_contained(meta)
}

fn is_self_contained(meta: &RequestMetaObject) -> bool {
    meta.missing_required_keys(&ProtocolVersion::V_2026_07_28).is_empty()
}

impl Params {
    fn take(request: &mut ClientRequest, core: &Core) -> Option<Self> {
        match request {
            ClientRequest::CallToolRequest(call) => Some(Self {
                tool: take(&mut call.params.name),
                resource_method: None,
                arguments: call.params.arguments.take().unwrap_or_default().into(),
                request_state: call.params.request_state.take(),
                input_responses: call.params.input_responses.take(),
            }),
            ClientRequest::ReadResourceRequest(read) if core.has_resources() => Some(Self {
                resource_method: Some(ResourceMethod::Read),
                arguments: json!({ "uri": read.params.uri }),
                request_state: read.params.request_state.take(),
                input_responses: read.params.input_responses.take(),
                ..Self::default()
            }),
            ClientRequest::ListResourcesRequest(list) if core.has_resources() => Some(Self {
                resource_method: Some(ResourceMethod::List),
                arguments: json!({ "cursor": list.params.take().and_then(|page| page.cursor) }),
                ..Self::default()
            }),
            _ => None,
        }
    }
}
