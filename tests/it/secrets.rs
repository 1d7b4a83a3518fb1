//! Secrets known by their content: found, closed, masked, and used without being seen.

mod closing;
mod commands;
mod detect;
mod history;
mod masking;
mod policy;
mod records;

use std::cell::Cell;

use sha2::{Digest, Sha256};

/// Letters and digits that are made up at run time. A test gets the same ones on every run, so that it cannot fail by chance.
pub fn random_word(length: usize) -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    thread_local!(static DRAWN: Cell<u64> = const { Cell::new(0) });
    let thread = std::thread::current();
    let letter = |_| {
        DRAWN.set(DRAWN.get() + 1);
        let digest = Sha256::digest(format!("{:?} {}", thread.name(), DRAWN.get()));
        char::from(ALPHABET[usize::from(digest[0]) % ALPHABET.len()])
    };
    (0..length).map(letter).collect()
}

pub fn github_token() -> String {
    format!("ghp_{}", random_word(36))
}

/// A PEM block of several lines, as a private key is saved.
pub fn private_key() -> String {
    let label = "PRIVATE KEY-----";
    let body: String = (0..6).map(|_| random_word(64) + "\n").collect();
    format!("-----BEGIN {label}\n{body}-----END {label}\n")
}

/// The masks in `text`, in order.
pub fn masks(text: &str) -> Vec<String> {
    let mask = regex::Regex::new(r"\[secret:[a-z0-9-]+:[0-9a-f]{16}\]").unwrap();
    mask.find_iter(text).map(|found| found.as_str().into()).collect()
}

#[track_caller]
pub fn approve(fx: &crate::harness::Fixture, id: &str) {
    let output = fx.run(&["approvals", "approve", id]);
    assert!(output.status.success(), "{output:?}");
}
