//! Tells certificates and public keys from all else that a key file may hold.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;

use super::field::Fields;
use super::words::{is_random, regex};

/// Removes the PEM blocks and the OpenSSH keys that are public.
pub(super) fn without_public_blocks(text: &str) -> Cow<'_, str> {
    static PUBLIC: LazyLock<Regex> = LazyLock::new(|| {
        let label = "[A-Z0-9 ]*(?:CERTIFICATE(?: REQUEST)?|PUBLIC KEY(?: BLOCK)?|PARAMETERS|CRL|PKCS7)";
        let headers = r"(?:(?:Version|Comment): .*\n)*";
        let block = format!(
            r"-{{4,5}} ?BEGIN {label} ?-{{4,5}}\n?{headers}[A-Za-z0-9+/=\\ \t\n]*-{{4,5}} ?END {label} ?-{{4,5}}"
        );
        regex(&format!(
            r"{block}|(?:sk-)?(?:ssh|ecdsa)-[a-z0-9@.-]+ AAAA[A-Za-z0-9+/=]+"
        ))
    });
    if text.contains("BEGIN ") || text.contains(" AAAA") {
        PUBLIC.replace_all(text, "")
    } else {
        text.into()
    }
}

/// Whether `text` is the base64 of public blocks alone, as a kubeconfig stores its certificates.
pub(super) fn is_encoded_public_key(text: &str) -> bool {
    let decoded = STANDARD
        .decode(text)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    decoded.is_some_and(|text| text.starts_with("-----") && without_public_blocks(&text).trim().is_empty())
}

/// Reads a file that has no names and no comments. Only the notes that tools put between certificates are harmless.
pub(super) fn read(text: &str, fields: &mut Fields) {
    let rest = without_public_blocks(text);
    let has_public_block = rest.len() < text.len();
    let has_other_block = rest.contains("BEGIN ") || rest.contains("Private-Key");
    for line in rest.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if !has_public_block || has_other_block || !is_note(line) {
            fields.unparsed(line);
        }
    }
}

/// A note may hold a serial number or a fingerprint, but is no bare token and sets no password.
fn is_note(line: &str) -> bool {
    let is_bare_token = !line.contains([' ', ':']) && line.len() >= 16 && is_random(line);
    let line = line.to_ascii_lowercase();
    !is_bare_token
        && !["password", "passphrase", "secret"]
            .iter()
            .any(|word| line.contains(word))
}
