//! Tool sets: thin adapters from arguments to executors, and from results to each set's shape.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod arguments;
mod exec;
mod fs;
mod markdown;
mod reference;
mod reply;
mod settings;
mod vs;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use arguments::{Arguments, from_base64};
pub(crate) use markdown::{RESOURCES, ResourceMethod};
pub(crate) use reply::{Body, Question, Reply};
pub(crate) use settings::{MarkdownSettings, SetSettings, VsSettings};

use crate::base::failure::{Failure, Outcome};
use crate::policy::lint::ToolNames;
use crate::sandbox::Sandbox;
use crate::workspace::Access;

pub(crate) struct ToolSet {
    pub name: &'static str,
    pub tools: &'static [Tool],
    pub runs_commands: bool,
    /// These put a tool's result, or its failure, in this set's shape.
    pub success: fn(Value) -> Reply,
    pub failure: fn(&Failed) -> String,
}

/// What tools have besides their call's access to the workspace.
pub(crate) struct Executors {
    pub sandbox: Sandbox,
    pub settings: SetSettings,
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

pub(crate) struct Tool {
    /// Its file in `schemas/tools`.
    pub definition: &'static str,
    /// The arguments that hold or quote a file's contents, and so stay out of the log.
    pub contents: &'static [&'static str],
    pub run: fn(&Access, &Arguments, &Executors) -> Outcome<Value>,
}

/// `tool!("fs_", write_text, "text")` is the function `write_text`, with the definition in
/// `fs_write_text.json` and the contents `text`. With `+ executors`, the function takes the [`Executors`] too.
macro_rules! tool {
    ($prefix:literal, $name:ident $(, $content:literal)*) => {
        tool!(@ $prefix, $name, [$($content),*], |access, args, _| $name(access, args))
    };
    ($prefix:literal, $name:ident + executors) => {
        tool!(@ $prefix, $name, [], $name)
    };
    (@ $prefix:literal, $name:ident, $contents:expr, $run:expr) => {
        $crate::tools::Tool {
            definition: include_str!(concat!(
                env!("CARGO_MANIFEST_DIR"), "/schemas/tools/", $prefix, stringify!($name), ".json"
            )),
            contents: &$contents,
            run: $run,
        }
    };
}
use tool;

pub(crate) static TOOL_SETS: [&ToolSet; 5] = [&fs::SET, &vs::SET, &markdown::SET, &reference::SET, &exec::SET];

pub(crate) fn tool_names() -> ToolNames {
    #[derive(Deserialize)]
    struct Named {
        name: String,
    }
    let tools = TOOL_SETS.iter().flat_map(|set| set.tools);
    ToolNames(
        tools
            .filter_map(|tool| serde_json::from_str(tool.definition).ok())
            .map(|Named { name }| name)
            .collect(),
    )
}
