//! Verifying, sealing and archiving the audit log. This touches only the log's folders and the files that the operator
//! names.

mod archive;
mod folders;
mod out_file;
mod seal;
mod verify;

pub(crate) use archive::archive;
pub(crate) use folders::LogFolders;
pub(crate) use out_file::OutFile;
pub(crate) use verify::{Verification, VerifyOptions, verify};
