//! Knows the names under which secrets are kept.
//!
//! The last word of a name says what its value is: `db_password` is a secret, and `password_file` is not.

use super::text::{Cursor, words};
use crate::secrets::format::is_listed;

/// What a name promises, from the most to the least.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Promise {
    /// A value that a person may have chosen, so that any word will do.
    Password,
    /// A secret that is usually generated, such as an `api_key`.
    Secret,
    /// A word with other meanings too, such as `token`.
    Token,
    /// Some key, which is a secret only if it is long and random.
    Key,
}

/// These follow the word that matters, and say only which one it is or how it is written.
const SUFFIXES: &str = "prod production dev development staging stage test live local old new current primary secondary \
    value val string str raw plain plaintext base b hex data v";
/// These make of a secret's name that of something public, or of a reference to one.
const PUBLIC: &str = "public pub publishable anon hashed existing";
const SECRET_KEYS: &str = "api secret access private priv auth app account master signing sign encryption encrypt crypt \
    client license licence admin service shared subscription consumer hmac jwt session webhook deploy";
const SECRET_TOKENS: &str = "api access auth oauth refresh bearer bot secret private session admin personal deploy";
const OTHER_KEYS: &str = "cache sort partition foreign primary unique idempotency host gpg pgp site object row routing \
    storage lookup index group map hash translation message search query state meta project ssh websocket";
const OTHER_TOKENS: &str = "next page prev previous continuation pagination sync cancel cancellation start end first last \
    eos bos pad unk sep cls mask stop max design color resume change request idempotency creation client action";
const OTHER_PASSES: &str = "first second third last next render low high band multi single one two proxy fastcgi uwsgi \
    scgi grpc must should by all any for num tests";
const ACTIONS: &str = "change confirm edit enter forgot forgotten generate hide invalid recover repeat reset retype show toggle \
    update validate verify wrong";
const OTHER_SECRETS: &str = "pull tls ssl cert ca is has use";

/// Whether `name` sounds like that of a secret.
pub(in crate::secrets) fn is_secret_name(name: &[u8]) -> bool {
    promise_of(name).is_some() || name.eq_ignore_ascii_case(b"key")
}

/// Whether it is likely the name of a label, a route or a script, as `reset_password` is.
pub(super) fn is_action(name: &[u8]) -> bool {
    words(name).any(|word| is_listed(ACTIONS, word))
}

/// For a name such as `api_keys`. What stands under it may be the names of secrets, so it promises little.
pub(super) fn promise_of_plural(name: &[u8]) -> Option<Promise> {
    let singular = name.strip_suffix(b"s").or(name.strip_suffix(b"S"))?;
    promise_of(singular)
        .filter(|promise| *promise != Promise::Key)
        .and(Some(Promise::Key))
}

pub(super) fn promise_of(name: &[u8]) -> Option<Promise> {
    let mut before: &[u8] = b"";
    let mut last: &[u8] = b"";
    for word in words(name) {
        if is_listed(PUBLIC, word) {
            return None;
        }
        if !word.iter().all(u8::is_ascii_digit) && !is_listed(SUFFIXES, word) {
            before = last;
            last = word;
        }
    }
    let end = Cursor::new(last, last.len());
    let ending = [
        "password",
        "passwd",
        "passphrase",
        "pass",
        "pwd",
        "psk",
        "secret",
        "token",
        "key",
    ];
    let Some(ending) = ending.into_iter().find(|ending| end.follows(ending)) else {
        return is_listed(
            "auth authorization credential credentials creds bearer masterauth",
            last,
        )
        .then_some(Promise::Token);
    };
    // A name such as `APIKEY` has no break between its words.
    let joined = last.split_at(last.len() - ending.len()).0;
    let qualifier = if joined.is_empty() { before } else { joined };
    let is_variable = !name.iter().any(u8::is_ascii_lowercase);
    match ending {
        _ if is_listed(PUBLIC, joined) => None,
        "pass" if !joined.is_empty() => {
            is_listed("db ssh store key require smtp mail admin user root bind", joined).then_some(Promise::Password)
        }
        "pass" if is_listed(OTHER_PASSES, qualifier) => None,
        "secret" if is_listed(OTHER_SECRETS, qualifier) => None,
        "secret" => Some(Promise::Secret),
        "token" if is_listed(OTHER_TOKENS, qualifier) => None,
        "token" if is_listed(SECRET_TOKENS, qualifier) || is_variable && !qualifier.is_empty() => Some(Promise::Secret),
        "token" => Some(Promise::Token),
        "key" if is_listed(SECRET_KEYS, qualifier) => Some(Promise::Secret),
        "key" if qualifier.is_empty() || is_listed(OTHER_KEYS, qualifier) => None,
        "key" => Some(Promise::Key),
        _ => Some(Promise::Password),
    }
}
