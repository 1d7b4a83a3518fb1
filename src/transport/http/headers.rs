//! The headers that Streamable HTTP demands of the messages that rmcp's service does not get, such as calls.
//!
//! These are the rules that it applies to every other message. It also gets the messages that break one, and answers
//! them with the error. So nothing here gives a reason.

use axum::http::{HeaderMap, header};
use base64::prelude::*;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, GetMeta, JsonRpcMessage, JsonRpcRequest, ProtocolVersion};
use rmcp::transport::common::http_header::{
    BASE64_HEADER_PREFIX, BASE64_HEADER_SUFFIX, EVENT_STREAM_MIME_TYPE, JSON_MIME_TYPE,
};

use super::sessions::SESSION_HEADER;
use crate::transport::message::BATCH_REVISION;

const REVISION_HEADER: &str = "mcp-protocol-version";

/// Whether `message` is a request, and came with the right headers.
pub(super) fn suit(headers: &HeaderMap, message: &ClientJsonRpcMessage) -> bool {
    let JsonRpcMessage::Request(JsonRpcRequest { request, .. }) = message else {
        return false;
    };
    suit_any_post(headers) && revision_matches(headers, request)
}

/// `is_initialized` says that the client is in a session, or that the server keeps none.
pub(super) fn suit_cancellation(headers: &HeaderMap, is_initialized: bool) -> bool {
    let has_revision = match known_revision(headers) {
        Some(revision) => is_initialized || !revision.has_initialize(),
        None => is_initialized && !headers.contains_key(REVISION_HEADER),
    };
    has_revision && suit_any_post(headers)
}

/// The revision that has batches is older than the header, so it is also the one that no header stands for.
pub(super) fn allow_batches(headers: &HeaderMap) -> bool {
    !headers.contains_key(REVISION_HEADER) || known_revision(headers) == Some(&BATCH_REVISION)
}

pub(super) fn suit_any_post(headers: &HeaderMap) -> bool {
    accepts(headers, JSON_MIME_TYPE)
        && accepts(headers, EVENT_STREAM_MIME_TYPE)
        && has_json_body(headers)
        && headers.get_all(SESSION_HEADER).iter().count() <= 1
}

fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    let lists = headers
        .get_all(header::ACCEPT)
        .iter()
        .filter_map(|list| list.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .any(|entry| is_media_type(entry, media_type) && !entry.split(';').any(is_zero_weight))
}

fn is_zero_weight(parameter: &str) -> bool {
    parameter.split_once('=').is_some_and(|(name, weight)| {
        name.trim().eq_ignore_ascii_case("q") && matches!(weight.trim(), "0" | "0." | "0.0" | "0.00" | "0.000")
    })
}

fn has_json_body(headers: &HeaderMap) -> bool {
    let content_type = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    content_type.is_some_and(|content_type| is_media_type(content_type, JSON_MIME_TYPE))
}

/// Parameters, such as a charset, are ignored.
fn is_media_type(text: &str, media_type: &str) -> bool {
    text.split(';')
        .next()
        .is_some_and(|name| name.trim().eq_ignore_ascii_case(media_type))
}

/// The header must name a known revision, and the same one as the body if that names any.
fn revision_matches(headers: &HeaderMap, request: &ClientRequest) -> bool {
    let in_body = request.get_meta().protocol_version();
    if !headers.contains_key(REVISION_HEADER) {
        return in_body.is_none();
    }
    match known_revision(headers) {
        Some(revision) if revision.has_initialize() => in_body.is_none_or(|in_body| in_body == *revision),
        Some(revision) => in_body.as_ref() == Some(revision) && routing_matches(headers, request),
        None => false,
    }
}

fn known_revision(headers: &HeaderMap) -> Option<&'static ProtocolVersion> {
    let named = single(headers, REVISION_HEADER)?;
    ProtocolVersion::KNOWN_VERSIONS
        .iter()
        .find(|known| known.as_str() == named)
}

/// From 2026-07-28 on, the headers repeat the method and the name. A proxy may route or filter by them, so they must
/// agree with the body.
fn routing_matches(headers: &HeaderMap, request: &ClientRequest) -> bool {
    let name_in_header = single(headers, "mcp-name").and_then(decode_name);
    let name_matches = match request {
        ClientRequest::CallToolRequest(call) => name_in_header.is_some_and(|name| name == call.params.name),
        ClientRequest::ReadResourceRequest(read) => name_in_header.is_some_and(|name| name == read.params.uri),
        _ => true,
    };
    name_matches && single(headers, "mcp-method") == Some(request.method())
}

/// A name that a header cannot carry comes in Base64.
fn decode_name(text: &str) -> Option<String> {
    let marked = text.strip_prefix(BASE64_HEADER_PREFIX);
    match marked.and_then(|rest| rest.strip_suffix(BASE64_HEADER_SUFFIX)) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(text.into()),
    }
}

/// `None` unless the header is there exactly once, and is text.
fn single<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
