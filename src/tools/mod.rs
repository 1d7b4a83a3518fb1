//! Tool sets: thin adapters from arguments to executors, and from results to each set's shape.

mod arguments;
mod exec;
mod fs;

use serde_json::Value;

pub(crate) use arguments::Arguments;

use crate::failure::{Failure, Outcome};
use crate::sandbox::Sandbox;
use crate::workspace::Access;

pub(crate) struct ToolSet {
    pub name: &'static str,
    pub tools: &'static [Tool],
    pub runs_commands: bool,
    /// Wraps a tool's result, or a failure and the call's id, in this set's shape.
    pub success: fn(Value) -> Value,
    pub failure: fn(&Failure, &str, &Sandbox) -> Value,
}

pub(crate) struct Tool {
    /// Its file in `schemas/tools`.
    pub definition: &'static str,
    /// The arguments that hold or quote a file's contents, and so stay out of the log.
    pub contents: &'static [&'static str],
    pub run: fn(&Access, &Arguments, &Sandbox) -> Outcome<Value>,
}

pub(crate) static TOOL_SETS: [&ToolSet; 2] = [&fs::SET, &exec::SET];
