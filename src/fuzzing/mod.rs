//! What the targets in `fuzz/` assert. Each `check` panics on an input that breaks a property.
//!
//! Only `cargo fuzz` and the tests build this module.

#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "a check fails by panicking, and its oracles are the kernel, the shell and git"
)]

pub mod audit;
pub mod command_line;
pub mod frontmatter;
pub mod git_config;
pub mod json;
pub mod paths;
pub mod proxy;
pub mod secrets;

use std::fs;
use std::path::PathBuf;

/// A new folder. libFuzzer exits without unwinding, so `scripts/fuzz` sets `TMPDIR` and clears it.
fn scratch() -> PathBuf {
    let folder = std::env::temp_dir().join(format!(
        "fsgate-fuzz-{}",
        hex::encode(crate::base::digest::random::<8>())
    ));
    fs::create_dir(&folder).unwrap();
    folder.canonicalize().unwrap()
}

#[cfg(test)]
fn seeds(target: &str) -> Vec<Vec<u8>> {
    let files = fs::read_dir(format!("{}/src/fuzzing/seeds/{target}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let seeds: Vec<_> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    assert!(!seeds.is_empty());
    seeds
}
