//! Plain tool calls, answered without rmcp, whose parsing and task switches cost more than a small read.
//!
//! None of rmcp's checks is done anew here. They depend only on a call's envelope, so a call goes
//! direct only once rmcp has let the very same envelope through to the handler.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use rmcp::model::RequestId;
use serde::Deserialize;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::message::is_deeper;
use crate::json;
use crate::limits::Limits;
use crate::tools::{Content, Reply, Structured};

const MOST_ENVELOPES: usize = 4096;
/// A long reply leaves in pieces of about this size, so that the client can take one while the next is made.
const PIECE: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    params: Params,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    name: String,
    arguments: Option<Map<String, Value>>,
    #[serde(rename = "_meta", default)]
    meta: Map<String, Value>,
}

/// A `tools/call` with nothing in it but a name, arguments and `_meta`.
pub(super) struct PlainCall {
    pub id: RequestId,
    pub tool: String,
    pub arguments: Value,
    pub progress_token: Option<Value>,
    meta: Map<String, Value>,
}

/// A digest of all that rmcp judges a call by.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Envelope([u8; 32]);

/// The envelopes that rmcp has accepted, each with whether its results say their `resultType`.
#[derive(Default)]
pub(super) struct Accepted(RwLock<HashMap<Envelope, bool>>);

/// Goes through rmcp with a call, for the handler to confirm.
#[derive(Clone)]
pub(super) struct Voucher {
    pub accepted: Arc<Accepted>,
    pub envelope: Envelope,
}

/// The reply to a call that has run already, and goes through rmcp only to ask the user a question.
#[derive(Clone)]
pub(super) struct Answered(pub Arc<Mutex<Option<Reply>>>);

impl PlainCall {
    /// `None` for anything else, and for whatever needs an error worded.
    pub(super) fn parse(bytes: &[u8], limits: &Limits) -> Option<Self> {
        let Message { jsonrpc: "2.0", id, method: "tools/call", params } = serde_json::from_slice(bytes).ok()? else {
            return None;
        };
        let Params { name, arguments, mut meta } = params;
        let arguments = Value::Object(arguments.unwrap_or_default());
        let is_too_deep = is_deeper(&arguments, limits.json_depth - 2)
            || meta.values().any(|value| is_deeper(value, limits.json_depth - 3));
        let progress_token = meta.remove("progressToken");
        let is_token = progress_token.as_ref().is_none_or(|token| token.is_string() || token.is_i64());
        (is_token && !is_too_deep).then_some(Self { id, tool: name, arguments, progress_token, meta })
    }

    /// `more` is what the transport adds, such as headers.
    pub(super) fn envelope<'a>(&self, more: impl IntoIterator<Item = &'a [u8]>) -> Envelope {
        // The other keys are the client's own, such as a trace id, and differ from call to call.
        let mut meta = Vec::new();
        for (key, value) in self.meta.iter().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/")) {
            json::push_string(key, &mut meta);
            json::push(value, &mut meta);
        }
        let add = |digest: Sha256, part: &[u8]| digest.chain_update(part.len().to_le_bytes()).chain_update(part);
        Envelope(more.into_iter().fold(add(Sha256::new(), &meta), add).finalize().into())
    }

    /// The call as a message again, for rmcp.
    pub(super) fn into_json(mut self) -> Vec<u8> {
        self.meta.extend(self.progress_token.map(|token| ("progressToken".into(), token)));
        let params = serde_json::json!({ "name": self.tool, "arguments": self.arguments, "_meta": self.meta });
        serde_json::json!({ "jsonrpc": "2.0", "id": self.id, "method": "tools/call", "params": params })
            .to_string()
            .into()
    }
}

impl Accepted {
    /// Whether results are typed, if rmcp has accepted `envelope`.
    pub(super) fn get(&self, envelope: &Envelope) -> Option<bool> {
        self.0.read().get(envelope).copied()
    }
}

impl Voucher {
    pub(super) fn confirm(&self, is_typed: bool) {
        let mut accepted = self.accepted.0.write();
        if accepted.len() >= MOST_ENVELOPES {
            accepted.clear();
        }
        accepted.insert(self.envelope, is_typed);
    }
}

/// Appends the response to `out`. `spill` may empty that whenever it has grown long.
pub(super) fn write_response(
    (id, reply, is_typed): (&RequestId, &Reply, bool),
    out: &mut Vec<u8>,
    mut spill: impl FnMut(&mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    let mut push_long = |text: &str, out: &mut Vec<u8>, push: fn(&[u8], &mut Vec<u8>)| {
        text.as_bytes().chunks(PIECE).try_for_each(|piece| {
            push(piece, out);
            if piece.len() == PIECE { spill(out) } else { Ok(()) }
        })
    };
    out.extend(br#"{"jsonrpc":"2.0","id":"#);
    json::push(&id.clone().into_json_value(), out);
    out.extend(br#","result":{"#);
    if is_typed {
        out.extend(br#""resultType":"complete","#);
    }
    out.extend(br#""content":["#);
    match &reply.content {
        Content::Block(block) => json::push(block, out),
        Content::Text(text) => {
            out.extend(br#"{"type":"text","text":""#);
            push_long(text, out, json::push_escaped)?;
            out.extend(br#""}"#);
        }
    }
    out.push(b']');
    if !matches!(reply.structured, Structured::None) {
        out.extend(br#","structuredContent":"#);
    }
    match (&reply.structured, &reply.content) {
        (Structured::None, _) => {}
        (Structured::AsText(_), Content::Text(text)) => push_long(text, out, |piece, out| out.extend(piece))?,
        (Structured::AsText(value), Content::Block(_)) => json::push(value, out),
        (Structured::Content, Content::Text(text)) => {
            out.extend(br#"{"content":""#);
            push_long(text, out, json::push_escaped)?;
            out.extend(br#""}"#);
        }
        (Structured::Content, Content::Block(block)) => {
            out.extend(br#"{"content":["#);
            json::push(block, out);
            out.extend(b"]}");
        }
    }
    out.extend(if reply.is_error { r#","isError":true}}"# } else { r#","isError":false}}"# }.as_bytes());
    Ok(())
}

pub(super) fn response(id: &RequestId, reply: &Reply, is_typed: bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(reply.size + 256);
    let _ = write_response((id, reply, is_typed), &mut out, |_| Ok(()));
    out
}
