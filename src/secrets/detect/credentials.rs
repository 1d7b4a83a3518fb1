//! Finds credentials by their place in a URL, an HTTP header or a command line.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use percent_encoding::percent_decode;

use super::finding::{AUTHORIZATION, COOKIE, Finding, NAMED_SECRET, PASSWORD, URL_PASSWORD};
use super::placeholder::{is_placeholder, is_sample};
use super::random::{has_random_part, looks_random};
use super::text::{Cursor, contains, is_base64, is_break, is_name_byte, is_quote, mentions, slice, trim_end};

use crate::secrets::format::{Format, is_listed};

const MAX_USER_BYTES: usize = 256;
const MAX_PASSWORD_BYTES: usize = 2048;
const MAX_HEADER_BYTES: usize = 8 << 10;
const MIN_PASSWORD_BYTES: usize = 3;
const MIN_TOKEN_BYTES: usize = 16;

fn is_password(value: &[u8]) -> bool {
    value.len() >= MIN_PASSWORD_BYTES && !is_placeholder(value)
}

fn is_token(value: &[u8]) -> bool {
    value.len() >= MIN_TOKEN_BYTES && has_random_part(value) && !is_placeholder(value) && !is_sample(value)
}

fn is_url_byte(byte: u8) -> bool {
    byte > b' ' && !matches!(byte, b'"' | b'`' | b'<' | b'>' | b'\\')
}

/// Looks at what follows the `://` of a URL.
pub(super) fn find_in_url(mut cursor: Cursor, format: Format, findings: &mut Vec<Finding>) {
    let text = cursor.text;
    let user = cursor.eat_while(MAX_USER_BYTES, |byte| is_url_byte(byte) && !b":/?#'[,".contains(&byte));
    if !cursor.eat(":") {
        // Hosts of git repositories take a token in place of the user.
        let token = memchr::memchr(b'@', slice(text, user.clone())).map(|at| user.start..user.start + at);
        let token = token.filter(|token| is_token(slice(text, token.clone())));
        findings.extend(token.map(|token| Finding::new(token, URL_PASSWORD)));
        return;
    }
    let Some(password) = password_in_url(cursor) else {
        return;
    };
    let value = slice(text, password.clone());
    let decoded = Vec::from_iter(percent_decode(value));
    // The URLs in code and manuals are mostly samples.
    let is_sample = matches!(format, Format::Source | Format::Mixed) && is_sample_in_url(&decoded);
    let is_shown = value == slice(text, user.clone()) || value == b"x-oauth-basic";
    if is_password(value) && !is_placeholder(&decoded) && !is_sample && !is_shown {
        findings.push(Finding::new(password, URL_PASSWORD));
    } else if is_token(slice(text, user.clone())) {
        findings.push(Finding::new(user, URL_PASSWORD));
    }
}

fn is_sample_in_url(password: &[u8]) -> bool {
    let has_digit = password.iter().any(u8::is_ascii_digit);
    let has_letter = password.iter().any(u8::is_ascii_alphabetic);
    (password.len() < 6 && !(has_digit && has_letter)) || (!has_digit && is_sample(password))
}

/// From `cursor` to the `@` before the host. People leave `@`, `/` and `#` in a password unescaped.
fn password_in_url(mut cursor: Cursor) -> Option<Range<usize>> {
    let start = cursor.at;
    let mut port = cursor;
    let is_number = port.eat_while(5, |byte| byte.is_ascii_digit()).len() >= 2;
    if (is_number && b"/?,;)'".contains(&port.peek())) || cursor.sees("/") && !port.ahead(64).contains(&b'@') {
        return None;
    }
    let mut end = None;
    while cursor.at - start < MAX_PASSWORD_BYTES && is_url_byte(cursor.peek()) && !cursor.sees("://") {
        match cursor.peek() {
            b'@' => end = Some(cursor.at),
            b'/' | b'?' | b',' | b'\'' if end.is_some() => break,
            _ => {}
        }
        cursor.at += 1;
    }
    let password = start..end?;
    let value = slice(cursor.text, password.clone());
    // With a slash it may be a path that has an `@`, as that of a scoped package does.
    let is_path = value.iter().any(|byte| b"/',".contains(byte)) && !looks_random(value);
    (!is_path).then_some(password)
}

/// Looks at what comes before the `@tcp(` of a data source name for MySQL.
pub(super) fn find_in_dsn(end: Cursor, findings: &mut Vec<Finding>) {
    let start = end.start_of(MAX_USER_BYTES, |byte| {
        is_url_byte(byte) && byte != b'\'' && byte != b'('
    });
    let colon = memchr::memchr(b':', slice(end.text, start..end.at));
    let password = colon.map(|colon| start + colon + 1..end.at);
    let password = password.filter(|password| is_password(slice(end.text, password.clone())));
    findings.extend(password.map(|password| Finding::new(password, URL_PASSWORD)));
}

/// Looks at what follows the `sig=` of a URL that Azure has signed.
pub(super) fn find_signature(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    if ["?sig=", "&sig=", ";sig="].iter().any(|name| cursor.follows(name)) {
        let value = cursor.eat_while(128, |byte| is_base64(byte) || byte == b'%' || byte == b'=');
        if value.len() >= 40 && is_token(slice(cursor.text, value.clone())) {
            findings.push(Finding::new(value, NAMED_SECRET));
        }
    }
}

/// Looks at what follows the name `Authorization`. Returns whether that names a scheme.
pub(super) fn find_authorization(mut cursor: Cursor, findings: &mut Vec<Finding>) -> bool {
    cursor.eat_while(12, |byte| b" \t\"'`\\:=>,]".contains(&byte));
    let is_basic = cursor.eat("Basic ");
    let schemes = [
        "Bearer ",
        "Token token=",
        "Token ",
        "ApiKey ",
        "Api-Key ",
        "Key ",
        "Bot ",
        "OAuth ",
        "SSWS ",
        "Splunk ",
    ];
    if !is_basic && !cursor.eat_any(&schemes) {
        return false;
    }
    let range = eat_credentials(&mut cursor);
    let value = slice(cursor.text, range.clone());
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let is_secret = match basic_password(value).filter(|_| is_basic) {
        // The second is the sample of the RFC.
        Some(password) => is_password(&password) && password != b"open sesame",
        None => value.len() >= 8 && (has_digit || looks_random(value)) && !is_placeholder(value) && !is_sample(value),
    };
    if is_secret {
        findings.push(Finding::new(range, AUTHORIZATION));
    }
    true
}

/// Looks at what follows the word `Bearer`, wherever that stands.
pub(super) fn find_bearer(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    if cursor.eat(" ") {
        let value = eat_credentials(&mut cursor);
        if is_token(slice(cursor.text, value.clone())) {
            findings.push(Finding::new(value, AUTHORIZATION));
        }
    }
}

fn eat_credentials(cursor: &mut Cursor) -> Range<usize> {
    cursor.eat_blanks();
    let value = cursor.eat_while(MAX_HEADER_BYTES, |byte| is_base64(byte) || b".~=%|:!".contains(&byte));
    // One dot may end a sentence. Three show that the value is cut short.
    match cursor.follows("...") {
        true => value,
        false => trim_end(cursor.text, value, |byte| b".:!".contains(&byte)),
    }
}

/// The password in the base64 of `user:password`, or the user if there is none, as that is then a key.
fn basic_password(encoded: &[u8]) -> Option<Vec<u8>> {
    let unpadded = slice(encoded, trim_end(encoded, 0..encoded.len(), |byte| byte == b'='));
    let decoded = String::from_utf8(STANDARD_NO_PAD.decode(unpadded).ok()?).ok()?;
    let (user, password) = decoded.split_once(':')?;
    let is_key = is_token(user.as_bytes());
    Some(if is_key { user } else { password }.into())
}

/// Looks at what follows the name `Cookie` or `Set-Cookie`.
pub(super) fn find_cookies(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    let limit = cursor.at + MAX_HEADER_BYTES;
    // If this is the name of one cookie among others, the next ones follow its value.
    if cursor.peek() == b'=' {
        cursor.at -= "cookie".len();
    }
    let first = cursor.at;
    cursor.eat_while(8, |byte| b" \t\"'\\:=[".contains(&byte));
    while cursor.at < limit {
        cursor.eat_while(128, is_name_byte);
        // The search that this name starts takes over from here.
        if cursor.follows("cookie") && cursor.at > first + "cookie".len() || !cursor.eat("=") {
            return;
        }
        let Some(value) = cursor.value_up_to(|byte| !is_base64(byte) && !b".~=%|:!*$".contains(&byte)) else {
            return;
        };
        cursor.at = value.end;
        if is_token(slice(cursor.text, value.clone())) {
            findings.push(Finding::new(value, COOKIE));
        }
        if !cursor.eat(";") {
            return;
        }
        cursor.eat_blanks();
    }
}

/// Looks at what follows `-u` or `--user`, where curl takes `user:password`.
pub(super) fn find_user_option(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    let command = cursor;
    cursor.eat_any(&["=", " "]);
    let Some(argument) = eat_argument(&mut cursor) else {
        return;
    };
    let Some(colon) = memchr::memchr(b':', slice(cursor.text, argument.clone())) else {
        return;
    };
    let user = argument.start..argument.start + colon;
    let password = user.end + 1..argument.end;
    // Other programs take `user:group`, or a URL.
    if !contains(command.behind(600), "curl") || slice(cursor.text, password.clone()).starts_with(b"//") {
        return;
    }
    let is_ids = slice(cursor.text, argument)
        .iter()
        .all(|byte| byte.is_ascii_digit() || *byte == b':');
    if is_token(slice(cursor.text, user.clone())) {
        findings.push(Finding::new(user, PASSWORD));
    }
    if is_password(slice(cursor.text, password.clone())) && !is_ids {
        findings.push(Finding::new(password, PASSWORD));
    }
}

/// Looks at what follows `-p`, which is a password for a few programs and a port or a path for the rest.
pub(super) fn find_password_option(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    let line = cursor.line_before();
    let command = line.rsplit(|byte| b";|&".contains(byte)).next().unwrap_or_default();
    let is_apart = cursor.eat(" ");
    let takes_password = match is_apart {
        true => command.ends_with(b"sshpass -p") || mentions(command, &["docker login", "podman login", "az login"]),
        false => {
            let is_client = |word| is_listed("mysql mysqldump mysqladmin mariadb mariadb-dump mariadb-admin", word);
            // Docker's option of that name takes `port:port`.
            let mut port = cursor;
            port.eat_while(16, |byte| byte.is_ascii_digit() || byte == b'.');
            command.split(|byte| !is_name_byte(*byte)).any(is_client) && port.peek() != b':'
        }
    };
    if takes_password && let Some(value) = eat_argument(&mut cursor) {
        take_password(cursor.text, value, findings);
    }
}

/// Looks at what follows the `IDENTIFIED` of a statement that makes a database user.
pub(super) fn find_identified_by(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    if cursor.eat(" WITH ") {
        cursor.eat_while(40, is_name_byte);
    }
    if cursor.eat(" BY ")
        && is_quote(cursor.peek())
        && let Some(value) = eat_argument(&mut cursor)
    {
        take_password(cursor.text, value, findings);
    }
}

fn take_password(text: &[u8], value: Range<usize>, findings: &mut Vec<Finding>) {
    if is_password(slice(text, value.clone())) {
        findings.push(Finding::new(value, PASSWORD));
    }
}

/// Takes one word of a command line, and returns it without its quotes.
fn eat_argument(cursor: &mut Cursor) -> Option<Range<usize>> {
    let value = match cursor.eat_quote() {
        Some(quote) => cursor.eat_while(MAX_USER_BYTES, |byte| !is_break(byte) && !quote.contains(&byte)),
        None => cursor.eat_while(MAX_USER_BYTES, |byte| is_url_byte(byte) && !b"';|".contains(&byte)),
    };
    Some(value).filter(|value| (1..MAX_USER_BYTES).contains(&value.len()))
}
