//! The notes as MCP resources. Each method runs under the name of the matching tool, so
//! that a rule on the tool binds both. Replies hold MCP's own result or error, as JSON text.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::folder::notes;
use crate::base::failure::{Code, Outcome};
use crate::ops::list::Cursor;
use crate::ops::notes::Note;
use crate::tools::reply::{Body, Failed};
use crate::tools::set::{ToolSet, tool};
use crate::tools::settings::Executors;
use crate::workspace::Access;

const PAGE_NOTES: usize = 1000;
const SCHEME: &str = "file://";
const MIME_TYPE: &str = "text/markdown";
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ResourceMethod {
    List,
    Read,
}

impl ResourceMethod {
    /// In the order of the tools of [`RESOURCES`].
    pub(crate) const ALL: [Self; 2] = [Self::List, Self::Read];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::List => "resources/list",
            Self::Read => "resources/read",
        }
    }
}

pub(crate) static RESOURCES: ToolSet = ToolSet {
    name: "markdown",
    tools: &[
        tool!(
            definition: r#"{"name": "list_{name}_markdown_files", "inputSchema": {"type": "object",
                "properties": {"cursor": {"type": ["string", "null"]}}, "additionalProperties": false}}"#,
            list
        ),
        tool!(
            definition: r#"{"name": "read_{name}_markdown_file", "inputSchema": {"type": "object",
                "properties": {"uri": {"type": "string"}}, "required": ["uri"], "additionalProperties": false}}"#,
            read
        ),
    ],
    runs_commands: false,
    success: Body::plain,
    failure: error,
};

fn error(failed @ Failed { failure, arguments, .. }: &Failed) -> String {
    let number = match (failure.code, failure.reason) {
        // rmcp replaces this code for the protocol revisions that no longer have it.
        (Code::Escape, _) | (_, "not_found" | "not_markdown" | "is_a_directory" | "bad_uri") => -32002,
        (Code::Validation | Code::PolicyDenied | Code::ApprovalRequired, _) => -32602,
        _ => -32603,
    };
    let mut data = Vec::from([("code", failure.code.as_str()), ("reason", failure.reason)]);
    data.extend(
        arguments
            .get("uri")
            .and_then(Value::as_str)
            .filter(|uri| uri.len() < 16 << 10)
            .map(|uri| ("uri", uri)),
    );
    json!({ "code": number, "message": failure.message, "data": failed.with_ids(Value::from_iter(data)) }).to_string()
}

fn describe(note: Note) -> String {
    let description = match note.frontmatter {
        Ok(fields) => Value::from(fields),
        Err(broken) => json!({ "frontmatter_error": broken.to_string() }),
    };
    let resource = json!({
        // Without the third slash, a client that parses URLs takes the first name for a host, and rejects or lowercases it.
        "uri": format!("{SCHEME}/{}", utf8_percent_encode(&note.path, ENCODED)),
        "name": note.path.rsplit('/').next(),
        "description": description.to_string(),
        "mimeType": MIME_TYPE,
        "size": note.size,
    });
    resource.to_string()
}

#[derive(Deserialize, Serialize)]
struct List<'a> {
    cursor: Option<&'a str>,
}

fn list(access: &Access, args: List, executors: &Executors) -> Outcome<Value> {
    let page = notes(access, executors).list(&Cursor::parse(args.cursor)?, PAGE_NOTES, describe)?;
    let too_deep = page.truncated && page.next.is_none();
    let left_out = (page.skipped > 0 || too_deep).then(|| json!({ "skipped": page.skipped, "truncated": too_deep }));
    let next = Value::from(page.next.map(|cursor| cursor.text()));
    Ok(format!(
        r#"{{"resources":[{}],"nextCursor":{next},"_meta":{}}}"#,
        page.items.join(","),
        Value::from(left_out)
    )
    .into())
}

#[derive(Deserialize, Serialize)]
struct Read<'a> {
    uri: &'a str,
}

fn read(access: &Access, Read { uri }: Read, executors: &Executors) -> Outcome<Value> {
    let notes = notes(access, executors);
    let Some(raw) = uri.strip_prefix(SCHEME) else {
        let message = format!("'{uri}' does not start with {SCHEME}. Use a URI from resources/list.");
        return Err(Code::Validation.because("bad_uri", message));
    };
    let decoded = percent_decode_str(raw).decode_utf8().unwrap_or(raw.into());
    let mut read = notes.read(in_folder(&decoded));
    // A URI that was not listed may hold an absolute path, or a name with what only looks like an escape.
    let absolute = Some(&*decoded).filter(|path| Path::new(path).starts_with(notes.folder));
    let unescaped = (decoded != raw).then(|| in_folder(raw));
    for path in absolute.into_iter().chain(unescaped) {
        if read.as_ref().is_err_and(|failure| failure.reason == "not_found") {
            read = notes.read(path);
        }
    }
    let (_, text) = read?;
    Ok(json!({ "contents": [{ "uri": uri, "mimeType": MIME_TYPE, "text": text }] }))
}

/// `file:///a.md` and `file://a.md` name the same note.
fn in_folder(path: &str) -> &str {
    path.strip_prefix('/').unwrap_or(path)
}
