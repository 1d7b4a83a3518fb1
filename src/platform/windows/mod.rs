//! Windows. The file of the same name in `unix` says what each function is for.

mod acl;
mod attributes;
mod dir;
mod errors;
mod files;
mod overlay;
mod paths;
mod process;
mod reopen;
mod sharing;
mod sync;
mod sys;

pub(crate) use attributes::*;
pub(crate) use dir::{Dir, listed_inode};
pub(crate) use errors::*;
pub(crate) use files::*;
pub(crate) use overlay::*;
pub(crate) use paths::*;
pub(crate) use process::*;
pub(crate) use sharing::*;
pub(crate) use sync::*;
pub(crate) use sys::Job;
