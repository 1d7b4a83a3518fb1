//! What the tests share: folders to serve, calls to make, a client, and a reader for the log.

pub mod call;
pub mod code;
pub mod exec;
mod fixture;
pub mod http;
pub mod log;
pub mod process;
mod reply;
mod stdio;
pub mod tree;
pub mod wait;
mod wire;

pub use call::Call;
pub use fixture::{BINARY, Fixture, refused_start, utf8};
pub use reply::{Catalog, Failure, Reply, strings, without_call_id};
pub use stdio::Server;

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

/// The lower-case hex SHA-256 of `bytes`.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes.as_ref()))
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
