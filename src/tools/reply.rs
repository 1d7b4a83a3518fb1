//! A call's answer, in the forms that the tool sets give it.

use serde_json::{Value, json};

use super::settings::Executors;
use crate::base::failure::Failure;
use crate::json::{self, escaped_length};

pub(crate) enum Body {
    Text(String),
    /// Both as JSON text and as structured content, since hosts show the model one or the other.
    Json(Value),
    /// Text that is repeated as the structured field `content`.
    RepeatedText(String),
    /// An image, audio or resource block as MCP spells it, repeated in an array as that field.
    RepeatedBlock(Value),
}

pub(crate) struct Reply {
    pub body: Body,
    pub is_error: bool,
    /// Roughly its bytes on the wire.
    pub size: usize,
    pub question: Option<Question>,
    /// Of a change whose result is text. It goes beside the text, which stays as other servers word it.
    pub call_id: Option<String>,
}

/// What a person would have to approve for the call to go through.
pub(crate) struct Question {
    pub approval_id: String,
    pub text: String,
}

impl Reply {
    fn new(size: usize, body: Body) -> Self {
        Self {
            body,
            is_error: false,
            size,
            question: None,
            call_id: None,
        }
    }

    /// `shape` makes the reply of the `result` of a call that changed something.
    pub(crate) fn of_change(mut result: Value, call_id: &str, shape: fn(Value) -> Self) -> Self {
        let fields = result
            .as_object_mut()
            .map(|fields| fields.insert("call_id".into(), call_id.into()));
        Self {
            call_id: fields.is_none().then(|| call_id.into()),
            ..shape(result)
        }
    }

    fn text(text: String) -> Self {
        Self::new(escaped_length(&text), Body::Text(text))
    }

    /// As text alone: a string as it is, and anything else as JSON.
    pub(super) fn plain(value: Value) -> Self {
        Self::text(match value {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }

    pub(super) fn json(value: Value) -> Self {
        Self::new(json::length_twice(&value), Body::Json(value))
    }

    /// A string or a content block, repeated as the structured field `content`.
    pub(super) fn content(value: Value) -> Self {
        match value {
            Value::String(text) => Self::new(2 * escaped_length(&text), Body::RepeatedText(text)),
            block => Self::new(2 * json::to_text(&block).len(), Body::RepeatedBlock(block)),
        }
    }

    pub(crate) fn into_text(self) -> String {
        match self.body {
            Body::Text(text) | Body::RepeatedText(text) => text,
            Body::Json(value) | Body::RepeatedBlock(value) => json::to_text(&value),
        }
    }

    /// A failure is text only: clients would hold a structured one to the tool's output schema.
    pub(crate) fn error(text: String) -> Self {
        Self {
            is_error: true,
            ..Self::text(text)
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
