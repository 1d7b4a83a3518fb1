//! Holds every tool result to the shape that clients rely on, whatever carried it.

use std::collections::HashMap;

use jsonschema::Validator;
use serde_json::Value;

use super::{Call, code, exec};

/// The answer to `tools/list`.
pub struct Catalog {
    pub tools: Vec<Value>,
    validators: HashMap<String, Validator>,
}

/// A tool's answer, known to be well formed.
pub struct Reply {
    /// The JSON text that a model would see.
    pub text: String,
    /// The `info` of a success, or all of it for a command.
    pub outcome: Result<Value, Failure>,
    call: String,
}

#[derive(Debug)]
pub struct Failure {
    pub code: String,
    pub reason: String,
    pub message: String,
    pub call_id: String,
}

impl Catalog {
    pub fn new(listing: &Value) -> Self {
        Self {
            tools: listing["tools"].as_array().unwrap().clone(),
            validators: HashMap::new(),
        }
    }

    /// The tools' names, sorted.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
        names.sort_unstable();
        names
    }

    /// Checks the JSON-RPC `response` to `call`.
    #[track_caller]
    pub fn check(&mut self, call: &Call, response: &Value) -> Reply {
        let result = &response["result"];
        if ["fs_view_image", "read_media_file"].contains(&&*call.tool) && result["isError"] == false {
            return Reply::of_any_shape(call, result);
        }
        let Some([block]) = result["content"].as_array().map(Vec::as_slice) else {
            panic!("{call}: expected one content block, got {response}");
        };
        if !call.tool.starts_with("fs_") && !exec::TOOLS.contains(&&*call.tool) {
            return Reply::of_any_shape(call, result);
        }
        assert_eq!(block["type"], "text", "{call}");
        let text = block["text"].as_str().unwrap().to_owned();
        let body: Value = serde_json::from_str(&text).unwrap();
        let failed = result["isError"] == true;
        let (success, info, message_field) = match call.tool.as_str() {
            tool if exec::TOOLS.contains(&tool) => (&body["success"], &body, "error"),
            _ => (&body["res"]["success"], &body["res"]["info"], "message"),
        };
        // A job that failed is reported by a call that did not.
        let is_of_job = call.tool != exec::TOOL && exec::TOOLS.contains(&&*call.tool) && !failed;
        assert!(*success == !failed || is_of_job, "{call}: {text}");

        let outcome = if failed {
            assert_eq!(result.get("structuredContent"), None, "{call}: failures are text only");
            Err(Failure::parse(call, info, message_field))
        } else {
            assert_eq!(result["structuredContent"], body, "{call}: the copies differ");
            if let Err(error) = self.output_schema(&call.tool).validate(&body) {
                panic!("{call}: {text:.400} breaks the output schema: {error}");
            }
            Ok(info.clone())
        };
        Reply {
            text,
            outcome,
            call: call.to_string(),
        }
    }

    fn output_schema(&mut self, name: &str) -> &Validator {
        self.validators.entry(name.to_owned()).or_insert_with(|| {
            let tool = self.tools.iter().find(|tool| tool["name"] == name);
            let tool = tool.unwrap_or_else(|| panic!("{name} ran, but is not listed"));
            jsonschema::draft202012::new(&tool["outputSchema"]).unwrap()
        })
    }
}

impl Failure {
    #[track_caller]
    fn parse(call: &Call, info: &Value, message_field: &str) -> Self {
        let [code, reason, message, call_id] =
            ["code", "reason", message_field, "call_id"].map(|field| match info[field].as_str() {
                Some(text) if !text.is_empty() => text.to_owned(),
                _ => panic!("{call}: no {field} in {info}"),
            });
        assert_ne!(code, code::INTERNAL, "{call}: {message}");
        Self {
            code,
            reason,
            message,
            call_id,
        }
    }
}

impl Reply {
    /// For the sets that keep their predecessors' shapes: all that a host could show, and whether it failed.
    fn of_any_shape(call: &Call, result: &Value) -> Self {
        let texts = result["content"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str());
        let (message, [code, reason, call_id]) = (texts.collect::<String>(), Default::default());
        assert!(!message.contains("bug of its own"), "{call}: {message}");
        let text = format!("{message}\n{result}");
        let outcome = if result["isError"] == true {
            Err(Failure {
                code,
                reason,
                message,
                call_id,
            })
        } else {
            Ok(Value::Null)
        };
        Self {
            text,
            outcome,
            call: call.to_string(),
        }
    }

    /// The `approval_id` of a call that must be waiting for a person, whatever its set's shape.
    #[track_caller]
    pub fn approval_id(&self) -> String {
        let pattern = regex::Regex::new(r#"approval_id[ ":\\]+([0-9a-f]{12})"#).unwrap();
        let found = pattern
            .captures(&self.text)
            .filter(|_| self.outcome.is_err() && self.text.contains(code::APPROVAL));
        found.unwrap_or_else(|| panic!("{}: expected a request, got {:.600}", self.call, self.text))[1].to_owned()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        match self.outcome {
            Ok(info) => info,
            Err(failure) => panic!("{}: expected success, got {failure:?}", self.call),
        }
    }

    #[track_caller]
    pub fn refused(self, code: &str) -> Failure {
        match self.outcome {
            Err(failure) if failure.code == code => failure,
            _ => panic!("{}: expected {code}, got {:.600}", self.call, self.text),
        }
    }
}

/// The result in a JSON-RPC `response`, which must be no error.
#[track_caller]
pub(super) fn result_of(method: &str, mut response: Value) -> Value {
    assert!(response["result"].is_object(), "{method}: {response}");
    response["result"].take()
}

/// The items of a JSON array of strings.
/// The result of a change, less the `call_id` that it must have.
#[track_caller]
pub fn without_call_id(mut result: Value) -> Value {
    assert!(
        result
            .as_object_mut()
            .unwrap()
            .shift_remove("call_id")
            .is_some_and(|id| id.is_string()),
        "{result}"
    );
    result
}

#[track_caller]
pub fn strings(array: &Value) -> Vec<String> {
    serde_json::from_value(array.clone()).unwrap()
}
