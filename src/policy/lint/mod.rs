//! Warns of rules that are valid, but are unlikely to do what their author meant. No lint changes a verdict.
//!
//! `rules` runs the lints that need only the text. `gaps` runs those that need the loaded policy and the gateway's
//! roots, tools and tokens.

mod commands;
mod comparisons;
mod gaps;
mod patterns;
mod principals;
mod rules;
mod secrets;

pub(crate) use gaps::ToolNames;
pub(super) use rules::{check_rules, is_suppressed};
