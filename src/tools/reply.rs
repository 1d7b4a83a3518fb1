//! The shapes that tool sets give to results and failures. Only the gateway's exit can make a reply of one.

use serde_json::{Map, Value, json};

use super::settings::Executors;
use crate::base::failure::Failure;
use crate::base::json::{self, escaped_length};
use crate::base::limits::Replies;

pub(crate) enum Body {
    Text(String),
    /// Both as JSON text and as structured content, since hosts show the model one or the other.
    Json(Value),
    /// As JSON text alone.
    JsonText(Value),
    /// Text that is repeated as the structured field `content`.
    RepeatedText(String),
    /// An array of content blocks as MCP spells them, repeated as that field.
    RepeatedBlocks(Value),
    /// Such an array alone. A host that prefers structured content would show the model that in place of an image.
    Blocks(Value),
}

impl Body {
    /// As text alone: a string as it is, and anything else as JSON.
    pub(super) fn plain(value: Value) -> Self {
        Self::Text(match value {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }

    /// A string or an array of content blocks, repeated as the structured field `content`.
    pub(super) fn content(value: Value) -> Self {
        match value {
            Value::String(text) => Self::RepeatedText(text),
            blocks => Self::RepeatedBlocks(blocks),
        }
    }

    pub(crate) fn in_form(self, replies: Replies) -> Self {
        match (replies, self) {
            (Replies::Text, Self::Json(value)) => Self::JsonText(value),
            (Replies::Text, Self::RepeatedText(text)) => Self::Text(text),
            (Replies::Text, Self::RepeatedBlocks(blocks)) => Self::Blocks(blocks),
            (_, body) => body,
        }
    }

    /// Roughly its bytes on the wire.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Text(text) => escaped_length(text),
            Self::Json(value) => json::Length::of(value).twice(),
            Self::JsonText(value) => json::Length::of(value).in_string,
            Self::RepeatedText(text) => 2 * escaped_length(text),
            Self::RepeatedBlocks(blocks) => 2 * json::to_text(blocks).len(),
            Self::Blocks(blocks) => json::to_text(blocks).len(),
        }
    }

    /// Those of a body that is a JSON object, in either form.
    pub(crate) fn fields(&self) -> Map<String, Value> {
        match self {
            Self::Json(Value::Object(fields)) | Self::JsonText(Value::Object(fields)) => fields.clone(),
            Self::Text(text) => serde_json::from_str(text).unwrap_or_default(),
            _ => Map::new(),
        }
    }

    pub(crate) fn into_text(self) -> String {
        match self {
            Self::Text(text) | Self::RepeatedText(text) => text,
            Self::Json(value) | Self::JsonText(value) | Self::RepeatedBlocks(value) | Self::Blocks(value) => {
                json::to_text(&value)
            }
        }
    }
}

pub(crate) struct Failed<'a> {
    pub failure: &'a Failure,
    pub call_id: &'a str,
    pub approval_id: Option<&'a str>,
    pub tool: &'a str,
    /// As sent, so perhaps not valid.
    pub arguments: &'a Value,
    pub executors: &'a Executors,
}

impl Failed<'_> {
    pub(super) fn json(&self) -> Value {
        let failure = self.failure;
        self.with_ids(json!({ "code": failure.code.as_str(), "reason": failure.reason, "message": failure.message }))
    }

    pub(super) fn plain_text(&self) -> String {
        let approval = self
            .approval_id
            .map(|id| format!(", approval_id {id}"))
            .unwrap_or_default();
        format!(
            "{}\n({}, call {}{approval})",
            self.failure.message,
            self.failure.code.as_str(),
            self.call_id
        )
    }

    /// Adds the ids that a failure carries to a JSON object.
    pub(super) fn with_ids(&self, mut body: Value) -> Value {
        let ids = [("call_id", Some(self.call_id)), ("approval_id", self.approval_id)];
        let ids = ids
            .into_iter()
            .filter_map(|(name, id)| Some((name.to_owned(), id?.into())));
        if let Some(body) = body.as_object_mut() {
            body.extend(ids);
        }
        body
    }
}
