//! Loads Cedar policies, decides requests, and analyses policies for their authors. It touches no file in a root.
//!
//! Only the engine takes part in deciding a call:
//!
//! | Step | Files |
//! |---|---|
//! | The policy's text | `source`, with the rules that `additions` and `narrowing` add |
//! | Parsing and validation | `load`, `parsed`, `folding`, `version_1`; the result is the `Policy` of `engine` |
//! | A request | `action`, `resource`, `entry`, `command`, `context`, `connection` |
//! | Its answer | `decide`, `prerequisites`, `ruling`, cached by `cache` and `classifier` |
//!
//! The rest is analysis, which changes no verdict: `lint`, `finding`, `question`, `cases`, `compare` and `ruled_out`.

mod action;
mod additions;
mod cache;
pub(in crate::trusted) mod cases;
mod classifier;
mod command;
pub(in crate::trusted) mod compare;
mod connection;
mod context;
mod decide;
mod engine;
mod entry;
mod finding;
mod folding;
pub(crate) mod lint;
mod load;
mod narrowing;
mod parsed;
mod pattern_set;
mod prerequisites;
pub(crate) mod question;
mod resource;
mod ruled_out;
mod ruling;
mod source;
mod suggest;
mod version_1;

pub(crate) use action::Action;
pub(in crate::trusted) use additions::Additions;
pub(crate) use cache::{DecisionCache, LastObserved};
pub(crate) use command::{Command, CommandLine};
pub(crate) use connection::Connection;
pub(crate) use context::{DecisionContext, is_undoable_by_default};
pub(in crate::trusted) use engine::Policy;
pub(crate) use entry::{Entry, Kind, absolute};
pub(crate) use finding::{Finding, Severity};
pub(crate) use folding::fold;
pub(crate) use load::SCHEMA;
pub(crate) use prerequisites::Step;
pub(crate) use resource::Resource;
pub(crate) use ruling::{Rule, Ruling, Verdict};
pub(in crate::trusted) use source::{Source, is_builtin};
