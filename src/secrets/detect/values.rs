//! Judges whether a value under a secret's name is a secret, by its own look.

use super::names::Promise;
use super::placeholder::{is_placeholder, is_sample};
use super::random::{has_random_part, looks_random};
use super::text::{Cursor, contains, is_base64, is_name_byte, mentions, slice, words};
use crate::secrets::format::{Format, is_listed};

/// How sure it is that a value is a literal which sets its name.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Certainty {
    /// It stands in code, and may have nothing to do with the name.
    Remote,
    /// It stands in code or in a sentence.
    Doubtful,
    /// It looks like a setting, in a text of unknown format.
    Likely,
    Setting,
}

pub(super) fn is_secret(value: &[u8], name: &[u8], promise: Promise, certainty: Certainty) -> bool {
    if value.len() < 4 || value.iter().any(u8::is_ascii_control) && certainty != Certainty::Setting {
        return false;
    }
    let is_setting = certainty == Certainty::Setting;
    if is_placeholder(value) || is_something_else(value) || (!is_setting && is_joined(value)) {
        return false;
    }
    // Some scripts put no spaces between words.
    let is_one_word = !value.contains(&b' ') && value.iter().filter(|byte| !byte.is_ascii()).count() <= 8;
    let is_generated = |length| value.len() >= length && is_one_word && has_random_part(value) && !is_escaped(value);
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let is_mixed = is_one_word && has_digit && value.iter().any(u8::is_ascii_alphabetic) && !is_escaped(value);
    match (promise, certainty) {
        (Promise::Key, _) => is_generated(20) && is_encoded(value) && !is_sample(value),
        (_, Certainty::Remote) => is_generated(16) && !is_sample(value),
        (Promise::Password, Certainty::Doubtful) => {
            (is_generated(8)
                || value.len() >= 6 && is_mixed && !echoes(value, name) && !mentions(value, &["secret", "passw"]))
                && !is_sample(value)
        }
        (_, Certainty::Doubtful) => is_generated(16) && !is_sample(value),
        (Promise::Token, _) => {
            is_generated(12) || value.len() >= 8 && is_mixed && is_encoded(value) && !is_sample(value)
        }
        _ if is_generated(8) => true,
        _ if value.iter().all(u8::is_ascii_digit) => {
            promise == Promise::Password && !name.eq_ignore_ascii_case(b"pass")
        }
        (Promise::Password, Certainty::Setting) => !is_label(value, name),
        (Promise::Password, _) => value.len() >= 6 && is_one_word && !is_label(value, name),
        (_, Certainty::Setting) => value.len() >= 6 && !is_label(value, name) && (has_digit || !is_name(value, name)),
        _ => value.len() >= 8 && is_mixed && !is_sample(value),
    }
}

/// Whether it is a path, a URL, a version or an armoured key. The last has its own finding, and a URL may have.
fn is_something_else(value: &[u8]) -> bool {
    let start = Cursor::new(value, 0);
    let is_rooted = ["/", "./", "../", "~/", "C:\\", ".\\"]
        .iter()
        .any(|root| start.sees(root));
    let extension = value
        .rsplit(|byte| *byte == b'.')
        .next()
        .filter(|last| last.len() < value.len());
    let is_file = extension.is_some_and(|extension| {
        is_listed("pem key crt pub p8 p12 pfx jks gpg asc png svg", extension)
            || str::from_utf8(extension).is_ok_and(|name| name.len() > 1 && Format::of_extension(name).is_some())
    });
    let is_path_like = value
        .iter()
        .all(|byte| is_name_byte(*byte) || b"/\\:~@* ".contains(byte));
    let has_plain_part = || {
        value
            .split(|byte| b"/\\".contains(byte))
            .any(|part| is_listed("tmp home var usr etc run", part))
    };
    let is_path = is_path_like
        && (is_rooted && (!looks_random(value) || has_plain_part())
            || is_file && value.len() < 200 && !looks_random(value));
    let mut version = start;
    version.eat_while(3, |byte| b"^~<>=v ".contains(&byte));
    let is_version = !version.eat_while(4, |byte| byte.is_ascii_digit()).is_empty()
        && version.eat(".")
        && (version.peek().is_ascii_digit() || version.sees("x"))
        && !has_random_part(value);
    let is_package = ["workspace:", "npm:", "link:", "catalog:"]
        .iter()
        .any(|origin| start.sees(origin));
    is_path || is_version || is_package || contains(value, "://") || contains(value, "-----")
}

/// Whether it is the code between two strings, as in `"password=" + value + "&"`.
fn is_joined(value: &[u8]) -> bool {
    match value {
        [b' ' | b',' | b')' | b';', ..] | [b'.', .., b'.'] => !looks_random(value) || value.contains(&b' '),
        [b'+', .., b'+' | b'('] => value.len() < 32 || !looks_random(value),
        _ => false,
    }
}

/// Whether it is bytes or a regular expression written with backslashes.
fn is_escaped(value: &[u8]) -> bool {
    memchr::memchr_iter(b'\\', value).count() > 2
        || value.ends_with(br"\n")
        || mentions(value, &["a-z]", "0-9]", "(?:"])
}

/// Whether it has only the characters of hex, base64 and the like.
fn is_encoded(value: &[u8]) -> bool {
    value.iter().all(|byte| is_base64(*byte) || b"=.:~,".contains(byte))
}

/// Whether it repeats a word of its name, as the name of a field or a message does.
fn echoes(value: &[u8], name: &[u8]) -> bool {
    let last = words(name).filter(|word| word.len() > 2).last().unwrap_or_default();
    words(value).any(|word| word.eq_ignore_ascii_case(last))
}

/// Whether it is text for people to read, such as the translation of a form's field.
fn is_label(value: &[u8], name: &[u8]) -> bool {
    let is_phrase = value.contains(&b' ');
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let is_sentence = value.first().is_some_and(u8::is_ascii_uppercase) || b".?:".contains(value.last().unwrap_or(&0));
    let is_translation = !has_digit && mentions(value, &["passw", "contrase", "kennwort", "senha", "wachtwoord"]);
    let is_own_name = words(value)
        .map(<[u8]>::to_ascii_lowercase)
        .eq(words(name).map(<[u8]>::to_ascii_lowercase));
    let is_command = contains(value, " -") || contains(value, " && ");
    // Each change of case in a generated password would count as a word.
    let prose = value.split(|byte| *byte == b' ').filter(|part| !looks_random(part));
    is_own_name
        || is_command
        || is_phrase && (echoes(value, name) || is_sentence && !has_digit || prose.flat_map(words).count() > 8)
        || is_translation && is_sentence
}

/// Whether it names a secret that is kept elsewhere, or a kind of token.
fn is_name(value: &[u8], name: &[u8]) -> bool {
    let is_constant = value.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    let last = words(value).last().unwrap_or_default();
    is_constant
        || value.contains(&b'.')
        || value.contains(&b' ') && echoes(value, name)
        || is_listed("creds credentials secrets", last)
        || words(value).any(|word| is_listed("tls cert registry", word))
        // In a Helm chart, this is the name of a key in a Kubernetes Secret.
        || name == b"secretKey" && is_listed("password key token", last)
        || name == b"secret" && value.ends_with(b"-secret")
}

/// Whether a value without quotes is a variable, a type or a call.
pub(super) fn looks_like_code(value: &[u8]) -> bool {
    let is_number = value.starts_with(b"0x") && value.len() <= "0x12345678".len();
    // Minifiers write `true` and `false` in this way.
    if is_number || value.starts_with(b"!0,") || value.starts_with(b"!1,") {
        return true;
    }
    let mut cursor = Cursor::new(value, 0);
    cursor.eat_while(2, |byte| b"&*!@:".contains(&byte));
    let path = cursor.eat_while(value.len(), |byte| {
        byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'.'
    });
    let path = slice(value, path);
    if path.first().is_none_or(u8::is_ascii_digit) {
        return b"([{".contains(&cursor.peek()) && path.is_empty() && !looks_random(value);
    }
    if path.len() >= 8 && looks_random(path) && !path.contains(&b'.') {
        return false;
    }
    if cursor.at < value.len() {
        let is_call = b"([<".contains(&cursor.peek()) && b")]>([{".contains(value.last().unwrap_or(&0));
        let is_function = path.len() >= 4 && !path.iter().any(u8::is_ascii_uppercase) && !looks_random(path);
        let is_open_call = cursor.peek() == b'('
            && (is_function && !value.iter().any(|byte| b"@#$%".contains(byte)) || !looks_random(value));
        return is_call || is_open_call || ["::", "->", "?."].iter().any(|sign| cursor.sees(sign));
    }
    let is_plain_word = value.iter().all(u8::is_ascii_lowercase);
    let is_numbered = path.iter().any(u8::is_ascii_digit)
        && !is_listed(
            "8 16 32 64 256",
            words(path)
                .find(|word| word.iter().all(u8::is_ascii_digit))
                .unwrap_or_default(),
        );
    !has_random_part(value) && (path.contains(&b'.') || !is_plain_word && !is_numbered)
}
