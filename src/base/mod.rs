//! What every other folder uses: errors, limits, the caller, digests, cancellation and JSON writing.
//! Nothing here opens a file.

pub(crate) mod addresses;
pub(crate) mod any_path;
pub(crate) mod base64;
pub(crate) mod caller;
pub(crate) mod control;
pub(crate) mod digest;
pub(crate) mod failure;
pub(crate) mod file_uri;
pub(crate) mod folding;
pub(crate) mod hosts;
pub(crate) mod json;
pub(crate) mod limits;
pub(crate) mod spelling;
pub(crate) mod times;
