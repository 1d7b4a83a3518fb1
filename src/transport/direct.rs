//! Plain tool calls, answered without rmcp, whose parsing and task switches cost more than a small read.
//!
//! None of rmcp's checks is done anew here. They depend only on a call's envelope, so a call goes
//! direct only once rmcp has let the very same envelope through to the handler.

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;
use std::sync::Arc;
use std::{fmt, io};

use parking_lot::{Mutex, RwLock};
use rmcp::model::RequestId;
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::message::is_deeper;
use crate::base::limits::Limits;
use crate::gateway::Reply;
use crate::json::Writer;
use crate::tools::Body;

const MAX_ENVELOPES: usize = 4096;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Message<'a> {
    jsonrpc: &'a str,
    id: RequestId,
    method: &'a str,
    #[serde(borrow)]
    params: Object<Params<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params<'a> {
    name: String,
    arguments: Option<Map<String, Value>>,
    #[serde(rename = "_meta", default, borrow)]
    meta: BTreeMap<&'a str, &'a RawValue>,
}

/// By itself, a struct would also be read from an array.
struct Object<T>(T);

impl<'a, T: Deserialize<'a>> Deserialize<'a> for Object<T> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Object(PhantomData)).map(Self)
    }
}

impl<'a, T: Deserialize<'a>> Visitor<'a> for Object<PhantomData<T>> {
    type Value = T;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, fields: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields))
    }
}

/// A `tools/call` with nothing in it but a name, arguments and `_meta`.
pub(super) struct PlainCall {
    pub id: RequestId,
    pub tool: String,
    pub arguments: Value,
    pub progress_token: Option<Value>,
    /// The protocol's own part of `_meta`, as JSON.
    meta: Vec<u8>,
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
        let Object(message) = serde_json::from_slice(bytes).ok()?;
        let Message {
            jsonrpc: "2.0",
            id,
            method: "tools/call",
            params: Object(params),
        } = message
        else {
            return None;
        };
        let Params {
            name,
            arguments,
            mut meta,
        } = params;
        let arguments = Value::Object(arguments.unwrap_or_default());
        let mut progress_token = None;
        // These keys are the client's own, such as a trace id, and differ from call to call.
        for (key, value) in meta.extract_if(.., |key, _| !key.starts_with("io.modelcontextprotocol/")) {
            let value = Value::deserialize(value)
                .ok()
                .filter(|value| !is_deeper(value, limits.json_depth - 3))?;
            if key == "progressToken" {
                progress_token = Some((value.is_string() || value.is_i64()).then_some(value)?);
            }
        }
        let mut judged = Vec::with_capacity(256);
        serde_json::to_writer(&mut judged, &meta).ok()?;
        (!is_deeper(&arguments, limits.json_depth - 2)).then_some(Self {
            id,
            tool: name,
            arguments,
            progress_token,
            meta: judged,
        })
    }

    /// `more` is what the transport adds, such as headers.
    pub(super) fn envelope<'a>(&self, more: impl IntoIterator<Item = &'a [u8]>) -> Envelope {
        let mut digest = Sha256::new();
        let mut add = |part: &[u8]| {
            digest.update(part.len().to_le_bytes());
            digest.update(part);
        };
        add(&self.meta);
        more.into_iter().for_each(add);
        Envelope(digest.finalize().into())
    }

    /// The call as a message again, for rmcp.
    pub(super) fn into_json(self) -> Vec<u8> {
        let mut meta: Map<String, Value> = serde_json::from_slice(&self.meta).unwrap_or_default();
        meta.extend(self.progress_token.map(|token| ("progressToken".into(), token)));
        let params = serde_json::json!({ "name": self.tool, "arguments": self.arguments, "_meta": meta });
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
        if accepted.len() >= MAX_ENVELOPES {
            accepted.clear();
        }
        accepted.insert(self.envelope, is_typed);
    }
}

/// Appends the response to `out`. `spill` may empty that whenever it has grown long.
pub(super) fn write_response(
    (id, reply, is_typed): (&RequestId, &Reply, bool),
    out: &mut Vec<u8>,
    spill: impl FnMut(&mut Vec<u8>) -> io::Result<()>,
) -> io::Result<()> {
    const TEXT: &str = r#"{"type":"text","text":"#;
    let mut out = Writer { buffer: out, spill };
    out.raw(r#"{"jsonrpc":"2.0","id":"#);
    serde_json::to_writer(&mut *out.buffer, id)?;
    out.raw(if is_typed {
        r#","result":{"resultType":"complete","content":["#
    } else {
        r#","result":{"content":["#
    });
    match &reply.body {
        Body::Text(text) => {
            out.raw(TEXT);
            out.string(text)?;
            out.raw("}]");
            if let Some(id) = &reply.call_id {
                out.raw(&format!(r#","_meta":{{"call_id":"{id}"}}"#));
            }
        }
        Body::Json(value) => {
            out.raw(TEXT);
            out.twice(value, r#"}],"structuredContent":"#)?;
        }
        Body::RepeatedText(text) => {
            out.raw(TEXT);
            out.string(text)?;
            out.raw(r#"}],"structuredContent":{"content":"#);
            out.string(text)?;
            out.raw(
                &reply
                    .call_id
                    .as_ref()
                    .map_or_else(|| "}".into(), |id| format!(r#","call_id":"{id}"}}"#)),
            );
        }
        Body::RepeatedBlock(block) => {
            out.value(block)?;
            out.raw(r#"],"structuredContent":{"content":["#);
            out.value(block)?;
            out.raw("]}");
        }
    }
    out.raw(if reply.is_error {
        r#","isError":true}}"#
    } else {
        r#","isError":false}}"#
    });
    Ok(())
}

pub(super) fn response(id: &RequestId, reply: &Reply, is_typed: bool) -> Vec<u8> {
    let mut out = Vec::with_capacity(reply.size + 256);
    let _ = write_response((id, reply, is_typed), &mut out, |_| Ok(()));
    out
}
