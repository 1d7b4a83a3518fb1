//! Executors that all tool sets share. They work on permits and never see a root or a handle.
//!
//! They act on an agent's arguments and on untrusted files, so ambient access is forbidden here without exception.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

mod binary;
pub(crate) mod blocks;
pub(crate) mod charset;
mod decode;
pub(crate) mod edit;
pub(crate) mod excerpt;
pub(crate) mod frontmatter;
pub(crate) mod glob;
pub(crate) mod image;
pub(crate) mod include;
pub(crate) mod list;
pub(crate) mod notes;
pub(crate) mod ocr;
pub(crate) mod parallel;
mod pattern;
mod prefilter;
pub(crate) mod read;
pub(crate) mod replace;
mod required_words;
mod resume;
pub(crate) mod scan;
pub(crate) mod search;
