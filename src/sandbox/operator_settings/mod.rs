//! The operator's settings for git and for package managers, as a command gets them: listed keys only, and no credential.
//!
//! `git`, `files` and `variables` each say which settings pass. `formats` filters a file, `sanitizer` cleans each value,
//! and `copies` keeps the filtered files in the agent's home. The operator's edits count from the next command on.

mod copies;
mod files;
mod formats;
mod git;
mod keys;
mod operator;
mod sanitizer;
mod variables;

pub(super) use git::GitSettingsCache;
pub(super) use operator::OperatorSettings;
pub(super) use sanitizer::Sanitizer;
