//! A call's answer, in the forms that the tool sets give it.

use serde_json::Value;

use super::Failed;

pub(crate) enum Content {
    Text(String),
    /// An image, audio or resource block, as MCP spells it.
    Block(Value),
}

pub(crate) struct Reply {
    pub content: Content,
    pub structured: Option<Value>,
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
    pub(super) fn text(text: String) -> Self {
        Self {
            size: escaped_length(&text),
            content: Content::Text(text),
            structured: None,
            is_error: false,
            question: None,
        }
    }

    /// Both as JSON text and as structured content, since hosts show the model one or the other.
    pub(super) fn json(value: Value) -> Self {
        let text = serde_json::to_string(&value).unwrap_or_default();
        let structured_size = text.len();
        let reply = Self::text(text);
        Self { size: reply.size + structured_size, structured: Some(value), ..reply }
    }

    /// A string or a content block, repeated as the structured field `content`.
    pub(super) fn content(value: Value) -> Self {
        let (reply, copy) = match value {
            Value::String(text) => (Self::text(text.clone()), Value::String(text)),
            block => {
                let (size, content) = (block.to_string().len(), Content::Block(block.clone()));
                (Self { size, content, structured: None, is_error: false, question: None }, Value::Array(vec![block]))
            }
        };
        Self { size: 2 * reply.size, structured: Some(Value::from_iter([("content", copy)])), ..reply }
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

pub(super) fn escaped_length(text: &str) -> usize {
    let extra = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => 1,
        0..0x20 => 5,
        _ => 0,
    };
    text.len() + text.bytes().map(extra).sum::<usize>()
}
