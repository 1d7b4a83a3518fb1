//! The forms in which a program may print a secret that it read.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;

use super::judge::{secrets_in, url_passwords};
use super::words::is_random;

/// Adds `secret` and the secrets in it. Docker and Kubernetes store theirs in base64, so it adds what that stands for too.
pub(super) fn add_forms(secret: &str, values: &mut BTreeSet<String>) {
    add_parts(secret, values);
    let decoded = STANDARD
        .decode(secret)
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok());
    let is_text = |text: &String| {
        text.chars()
            .all(|character| character.is_ascii_graphic() || " \r\n".contains(character))
    };
    if let Some(decoded) = decoded.filter(is_text) {
        add_parts(&decoded, values);
        if let Some((_, password)) = decoded.split_once(':').filter(|_| !decoded.contains([' ', '/'])) {
            add_parts(password, values);
        }
    }
}

/// A mask never spans lines, so each line is a value. The lines around a key's body are the same in every key.
fn add_parts(secret: &str, values: &mut BTreeSet<String>) {
    for line in secret.split("\\n").flat_map(str::lines).map(str::trim) {
        if !line.is_empty() && !line.starts_with("-----") {
            values.insert(line.into());
            values.extend(secrets_in(line));
            // A shell that loads the file takes what follows such a sign for a command, and names it in an error.
            let commands = line.split(['&', '|', ';']).skip(1);
            values.extend(commands.filter(|command| is_random(command)).map(Into::into));
        }
    }
    // A password may hold a backslash and an `n`.
    if !secret.contains(['\n', ' ']) && !secret.is_empty() {
        values.insert(secret.into());
    }
    for password in url_passwords(secret) {
        values.insert(password.into());
        values.insert(percent_decode_str(password).decode_utf8_lossy().into());
    }
}
