//! Secrets known by their content: found, closed, masked, and used without being seen.

mod closing;
mod commands;
mod detect;
mod history;
mod masking;
mod policy;
mod records;

/// Letters and digits that are made up for this run.
pub fn random_word(length: usize) -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
    let mut bytes = vec![0; length];
    getrandom::fill(&mut bytes).unwrap();
    let letter = |byte: &u8| char::from(ALPHABET[usize::from(*byte) % ALPHABET.len()]);
    bytes.iter().map(letter).collect()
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
