//! Verifying, sealing, archiving and pruning the audit log, and rotating its key. This touches only the log's folders,
//! the key, and the files that the operator names.

mod archive;
mod folders;
mod out_file;
mod prune;
mod rotate_key;
mod seal;
mod verify;

pub(crate) use archive::archive;
pub(crate) use folders::LogFolders;
pub(crate) use out_file::OutFile;
pub(crate) use prune::PrunePlan;
pub(crate) use verify::{Verification, VerifyOptions, verify};
