//! Tool sets: thin adapters from typed arguments to executors, and from results to each set's shape.
//!
//! A tool acts on an agent's arguments, so it is not trusted: it gets no handle and no ambient access, only an
//! `Access` to ask for permits. It consists of its file in `schemas/tools`, its function, and its line in a set.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod arguments;
mod exec;
mod fs;
mod markdown;
mod media;
mod reference;
mod reply;
mod set;
mod settings;
#[cfg(test)]
mod tests;
mod vs;

use std::collections::BTreeSet;

pub(crate) use arguments::Arguments;
pub(crate) use markdown::{RESOURCES, ResourceMethod};
pub(crate) use reply::{Body, Failed};
pub(crate) use set::{Tool, ToolSet};
pub(crate) use settings::{Executors, MarkdownSettings, SetSettings, VsSettings};

use crate::policy::lint::ToolNames;
use set::Summary;

pub(crate) static TOOL_SETS: [&ToolSet; 5] = [&fs::SET, &vs::SET, &markdown::SET, &reference::SET, &exec::SET];

fn summaries() -> impl Iterator<Item = Summary> {
    let tools = TOOL_SETS.iter().flat_map(|set| set.tools);
    tools.filter_map(|tool| tool.summary().ok())
}

pub(crate) fn tool_names() -> ToolNames {
    ToolNames(summaries().map(|tool| tool.name).collect())
}

/// The tools of all sets whose `readOnlyHint` is not true. `--read-only` hides them.
pub(crate) fn changing_tools() -> BTreeSet<String> {
    let changing = summaries().filter(|tool| tool.annotations.read_only_hint != Some(true));
    changing.map(|tool| tool.name).collect()
}
