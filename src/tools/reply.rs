//! A call's answer, in the forms that the tool sets give it.

use serde_json::Value;

use super::Failed;
use crate::json::{self, escaped_length};

pub(crate) enum Content {
    Text(String),
    /// An image, audio or resource block, as MCP spells it.
    Block(Value),
}

/// The copy of a result that programs read.
pub(crate) enum Structured {
    None,
    /// The value that the text spells.
    AsText(Value),
    /// The text, or an array of the block, as the field `content`.
    Content,
}

pub(crate) struct Reply {
    pub content: Content,
    pub structured: Structured,
    pub is_error: bool,
    /// Roughly its bytes on the wire.
    pub size: usize,
    pub question: Option<Question>,
}

/// What a person would have to approve for the call to go through.
pub(crate) struct Question {
    pub approval_id: String,
    pub text: String,
}

impl Reply {
    fn new(content: Content, structured: Structured, size: usize) -> Self {
        Self { content, structured, is_error: false, size, question: None }
    }

    fn text(text: String) -> Self {
        let size = escaped_length(&text);
        Self::new(Content::Text(text), Structured::None, size)
    }

    /// As text alone: a string as it is, and anything else as JSON.
    pub(super) fn plain(value: Value) -> Self {
        Self::text(match value {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }

    /// Both as JSON text and as structured content, since hosts show the model one or the other.
    pub(super) fn json(value: Value) -> Self {
        let text = json::to_text(&value);
        let size = escaped_length(&text) + text.len();
        Self::new(Content::Text(text), Structured::AsText(value), size)
    }

    /// A string or a content block, repeated as the structured field `content`.
    pub(super) fn content(value: Value) -> Self {
        let (size, content) = match value {
            Value::String(text) => (escaped_length(&text), Content::Text(text)),
            block => (json::to_text(&block).len(), Content::Block(block)),
        };
        Self::new(content, Structured::Content, 2 * size)
    }

    /// A failure is text only: clients would hold a structured one to the tool's output schema.
    pub(crate) fn error(text: String) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

impl Failed<'_> {
    pub(super) fn plain_text(&self) -> String {
        let approval = self.approval_id.map(|id| format!(", approval_id {id}")).unwrap_or_default();
        format!("{}\n({}, call {}{approval})", self.failure.message, self.failure.code.as_str(), self.call_id)
    }

    /// Adds the ids that a failure carries to a JSON object.
    pub(super) fn with_ids(&self, mut body: Value) -> Value {
        let ids = [("call_id", Some(self.call_id)), ("approval_id", self.approval_id)];
        let ids = ids.into_iter().filter_map(|(name, id)| Some((name.to_owned(), id?.into())));
        if let Some(body) = body.as_object_mut() {
            body.extend(ids);
        }
        body
    }
}
