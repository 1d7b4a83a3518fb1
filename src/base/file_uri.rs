//! Reads a path argument that is a `file:` URI (RFC 8089), as editors give them to agents.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use super::failure::{Code, Outcome};
use super::spelling::{Spelled, bytes_of};

/// What follows the scheme. Without a slash there, `asked` is an ordinary name.
fn after_scheme(asked: &str) -> Option<&str> {
    let (scheme, rest) = asked.split_at_checked("file:".len())?;
    (scheme.eq_ignore_ascii_case("file:") && rest.starts_with('/')).then_some(rest)
}

/// The spelling of the absolute path that `asked` names, if it is such a URI. Any other text is returned as it is.
pub(crate) fn to_path(asked: &str) -> Outcome<Cow<'_, str>> {
    let Some(rest) = after_scheme(asked) else {
        return Ok(asked.into());
    };
    let (host, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let problem = if !host.is_empty() && !host.eq_ignore_ascii_case("localhost") {
        "names another host. Give a plain path, or file:/// and then the absolute path"
    } else if path.is_empty() {
        "names no file. Give a plain path, or file:/// and then the absolute path"
    } else if path.contains(['?', '#']) {
        "has a query or a fragment. Leave that out, or write a name's '?' as %3F and its '#' as %23"
    } else {
        let bytes = Vec::from_iter(percent_decode(&bytes_of(path)));
        return Ok(bytes.spelled().into_owned().into());
    };
    Err(Code::Validation.because("bad_path", format!("The URI '{asked:.400}' {problem}.")))
}
