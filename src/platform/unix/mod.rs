//! Linux, macOS and their like.

mod attributes;
mod errors;
mod files;
mod overlay;
mod paths;
mod process;
mod sharing;
mod sync;

pub(crate) use attributes::*;
pub(crate) use cap_std::fs::Dir;
pub(crate) use errors::*;
pub(crate) use files::*;
pub(crate) use overlay::*;
pub(crate) use paths::*;
pub(crate) use process::*;
pub(crate) use sharing::*;
pub(crate) use sync::*;
