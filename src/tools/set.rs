//! What a tool and a set of tools consist of.

use rmcp::model::ToolAnnotations;
use serde::Deserialize;
use serde_json::Value;

use super::arguments::Arguments;
use super::reply::{Body, Failed};
use super::settings::Executors;
use crate::base::failure::Outcome;
use crate::workspace::Access;

pub(crate) struct ToolSet {
    pub name: &'static str,
    pub tools: &'static [Tool],
    pub runs_commands: bool,
    /// These put a tool's result, or its failure, in this set's shape.
    pub success: fn(Value) -> Body,
    pub failure: fn(&Failed) -> String,
}

pub(crate) struct Tool {
    /// The text of its file in `schemas/tools`.
    pub definition: &'static str,
    pub run: fn(&Access, &Arguments, &Executors) -> Outcome<Value>,
    /// Parses the arguments into the tool's struct, and writes that out again.
    #[cfg(test)]
    pub round_trip: fn(&Arguments) -> Option<Value>,
}

/// The part of a tool's definition that the gateway itself acts on.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub name: String,
    #[serde(default)]
    pub annotations: ToolAnnotations,
    /// The arguments that hold or quote a file's contents. The log gets only their size and digest.
    /// This key is not MCP's, and is not sent to clients.
    #[serde(default)]
    pub content_arguments: Vec<String>,
}

impl Tool {
    pub(crate) fn summary(&self) -> serde_json::Result<Summary> {
        serde_json::from_str(self.definition)
    }
}

/// `tool!("fs_write_text", write_text)` joins `schemas/tools/fs_write_text.json` to a function that takes the `Access`
/// and a struct of arguments. With `+ executors`, the function takes the [`Executors`] too.
macro_rules! tool {
    ($file:literal, $($function:ident)::+) => {
        tool!(@file $file, |access, arguments, _| $($function)::+(access, arguments))
    };
    ($file:literal, $($function:ident)::+ + executors) => {
        tool!(@file $file, $($function)::+)
    };
    (@file $file:literal, $function:expr) => {
        tool!(
            definition: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/schemas/tools/", $file, ".json")),
            $function
        )
    };
    (definition: $definition:expr, $function:expr) => {
        $crate::tools::set::Tool {
            definition: $definition,
            run: |access, arguments, executors| arguments.pass_to($function, access, executors),
            #[cfg(test)]
            round_trip: |arguments| arguments.round_trip($function),
        }
    };
}
pub(super) use tool;
