//! Finds literal values under the names of secrets.
//!
//! Two things decide. One is how sure it is that the value is a literal setting and not code, a label or prose. The
//! other is how much the name promises. The less they give, the more the value itself must look like a secret.

use std::ops::Range;

use super::assignment::{Assignment, Link};
use super::finding::{Finding, NAMED_SECRET, PASSWORD};
use super::lists;
use super::names::{Promise, is_action, promise_of, promise_of_plural};
use super::place::Place;
use super::random::looks_random;
use super::text::{
    Cursor, MAX_VALUE_BYTES, byte_at, contains, is_blank, is_break, is_quote, mentions, slice, trim_end,
};
use super::values::{Certainty, is_secret, looks_like_code};
use crate::secrets::format::Format;

struct Literal {
    range: Range<usize>,
    certainty: Certainty,
}

/// Looks at the name at `name`.
pub(super) fn find(name: Range<usize>, text: &[u8], format: Format, findings: &mut Vec<Finding>) {
    let Some(assignment) = Assignment::after(name, text) else {
        return;
    };
    find_in_list(&assignment, findings);
    find_literal(&assignment, format, findings);
    if let Some(fallback) = assignment.fallback() {
        find_literal(&fallback, format, findings);
    }
}

fn find_literal(assignment: &Assignment, format: Format, findings: &mut Vec<Finding>) {
    let text = assignment.value.text;
    let mut quoted = assignment.quoted_value();
    if quoted.is_none() && format == Format::Mixed {
        quoted = assignment
            .cut_value()
            .filter(|value| looks_random(slice(text, value.clone())));
    }
    if quoted.is_none() && !may_be_bare(assignment, format) {
        return;
    }
    let start = Cursor::new(text, assignment.name.start);
    let name = slice(text, assignment.name.clone());
    let promise = promise_of(name)
        .or_else(|| promise_of_plural(name))
        .or_else(|| promise_of_key(name, start, format));
    let Some(promise) = promise else { return };
    let kind = if promise == Promise::Password {
        PASSWORD
    } else {
        NAMED_SECRET
    };
    let place = Place::of(assignment, format);
    let literal = match quoted {
        Some(range) => Some(quoted_literal(assignment, &place, range)),
        None => block_scalar(assignment, &place).or_else(|| bare_literal(assignment, &place)),
    };
    let Some(mut literal) = literal else { return };
    if literal.certainty > Certainty::Doubtful && !place.is_variable && is_action(name) {
        literal.certainty = Certainty::Doubtful;
    }
    if is_secret(slice(text, literal.range.clone()), name, promise, literal.certainty) {
        findings.push(Finding::new(literal.range, kind));
    }
}

/// A list may hold names and users too, so only its random items are taken.
fn find_in_list(assignment: &Assignment, findings: &mut Vec<Finding>) {
    let text = assignment.value.text;
    let name = slice(text, assignment.name.clone());
    for item in lists::items(assignment) {
        let is_promised =
            || promise_of(name).is_some_and(|promise| promise != Promise::Key) || promise_of_plural(name).is_some();
        let value = slice(text, item.clone());
        if looks_random(value) && is_promised() && is_secret(value, name, Promise::Token, Certainty::Remote) {
            findings.push(Finding::new(item, NAMED_SECRET));
        }
    }
}

/// The name `key` alone promises something only in a section such as `Jwt`.
fn promise_of_key(name: &[u8], start: Cursor, format: Format) -> Option<Promise> {
    let sections = [
        "jwt", "secret", "signing", "encrypt", "hmac", "api\"", "api:", "api]", "auth\"", "auth:", "auth]",
    ];
    let is_in_sentence = matches!(start.behind(2), [letter, b' '] if letter.is_ascii_alphabetic());
    let is_key = name.eq_ignore_ascii_case(b"key") && format != Format::Source && !is_in_sentence;
    (is_key && mentions(start.behind(200), &sections)).then_some(Promise::Key)
}

/// A quick test, as most names in code and prose are followed by no literal.
fn may_be_bare(assignment: &Assignment, format: Format) -> bool {
    let name = Cursor::new(assignment.value.text, assignment.name.start);
    let first = assignment.value.peek();
    if is_break(first) || is_quote(first) || name.previous() == b'[' && assignment.link == Link::Colon {
        return false;
    }
    match assignment.link {
        Link::Operand => false,
        Link::Element | Link::Fallback | Link::TightEquals => true,
        Link::Colon if format == Format::Source => is_quote(name.previous()) && !assignment.is_name_quoted,
        Link::Blank if format == Format::Source => name.sees("--"),
        _ => format != Format::Source,
    }
}

fn quoted_literal(assignment: &Assignment, place: &Place, range: Range<usize>) -> Literal {
    let certainty = match (place.format, assignment.link) {
        (_, Link::Operand | Link::Blank) if !sets_by_position(assignment, place) => Certainty::Remote,
        (Format::Source, _) | (_, Link::Default) => Certainty::Doubtful,
        (_, Link::Blank) if place.is_flag || place.is_docker_variable => Certainty::Setting,
        (_, Link::Blank) if place.format == Format::Settings && place.starts_line => Certainty::Setting,
        (_, Link::Operand | Link::Blank) => Certainty::Doubtful,
        (Format::Settings | Format::QuotedSettings | Format::Shell, _) => Certainty::Setting,
        _ if place.is_flag || place.is_in_connection_string => Certainty::Setting,
        (_, Link::TightEquals) if place.is_variable => Certainty::Setting,
        (_, Link::Pair) => Certainty::Likely,
        // This is a member of an object in code.
        _ if !assignment.is_name_quoted && byte_at(assignment.value.text, range.end + 1) == b',' => Certainty::Doubtful,
        _ if place.starts_line || assignment.is_name_quoted => Certainty::Likely,
        _ => Certainty::Doubtful,
    };
    Literal { range, certainty }
}

/// Whether a string that merely follows the name is its value, as in `setPassword("x")` and `PASSWORD 'x'`.
fn sets_by_position(assignment: &Assignment, place: &Place) -> bool {
    let start = Cursor::new(assignment.value.text, assignment.name.start);
    let name = slice(start.text, assignment.name.clone());
    let is_directive = place.format == Format::Settings && place.starts_line;
    let is_variable = place.is_variable && !Cursor::new(name, name.len()).follows("PASS");
    is_variable || is_directive || place.is_flag || contains(name, "setPassword")
}

/// The lines under a `|` or `>` of YAML.
fn block_scalar(assignment: &Assignment, place: &Place) -> Option<Literal> {
    let mut cursor = assignment.value;
    if assignment.link != Link::Colon || !place.starts_line || !cursor.eat_any(&["|", ">"]) {
        return None;
    }
    cursor.eat_while(8, |byte| b"+- ".contains(&byte));
    cursor.eat_line(1)?;
    let depth = Cursor::new(cursor.text, assignment.name.start).line_before().iter();
    let depth = depth.filter(|byte| byte.is_ascii()).count();
    let mut block: Option<Range<usize>> = None;
    while cursor.at - assignment.value.at < MAX_VALUE_BYTES
        && let mut content = cursor
        && let Some(line) = cursor.eat_line(MAX_VALUE_BYTES)
        && content.eat_while(line.len(), is_blank).len() > depth
        // A block of settings or an armoured key is searched line by line.
        && let line_text = slice(cursor.text, content.at..line.end)
        && !line_text.starts_with(b"-----")
        && !contains(line_text, ": ")
    {
        block = Some(block.map_or(content.at, |block| block.start)..line.end);
    }
    Some(Literal {
        range: block.unwrap_or_default(),
        certainty: Certainty::Setting,
    })
}

fn bare_literal(assignment: &Assignment, place: &Place) -> Option<Literal> {
    let start = assignment.value;
    let name = Cursor::new(start.text, assignment.name.start);
    // A test's verdict, a macro of AsciiDoc or a part of an ARN.
    let is_verdict = name.ahead(5) == b"PASS:" && place.format != Format::Settings;
    if is_verdict || assignment.link == Link::Colon && !place.starts_line && start.previous() == b':' {
        return None;
    }
    let is_source = place.format == Format::Source;
    let usual = if is_source {
        Certainty::Doubtful
    } else {
        Certainty::Setting
    };
    let literal = |range, certainty| Some(Literal { range, certainty });
    match assignment.link {
        Link::Element => {
            let value = start.value_up_to(|byte| byte == b'<')?;
            let end = Cursor::new(start.text, value.end);
            let is_data = start.follows("CDATA[") && end.follows("]]>");
            let value = value.start..value.end - if is_data { "]]>".len() } else { 0 };
            let certainty = if place.format == Format::Mixed {
                Certainty::Likely
            } else {
                usual
            };
            literal(trim_end(start.text, value, is_blank), certainty).filter(|_| end.sees("</"))
        }
        Link::Fallback if matches!(start.peek(), b'?' | b'+') => None,
        Link::Fallback => literal(start.value_up_to(|byte| byte == b'}')?, usual),
        _ if place.is_in_connection_string => literal(connection_value(assignment)?, Certainty::Setting),
        _ if place.is_in_query => {
            let value = start.value_up_to(|byte| ends_word(byte) || b"&#),]".contains(&byte))?;
            let is_code = is_source && looks_like_code(slice(start.text, value.clone()));
            let is_badge = name.follows(".svg?");
            literal(value, Certainty::Doubtful).filter(|_| !is_code && !is_badge)
        }
        Link::TightEquals if place.is_flag => literal(word(start)?, usual),
        Link::Blank if place.is_docker_variable || place.is_in_netrc => literal(word(start)?, usual),
        Link::Blank if place.is_flag && start.peek() != b'-' => literal(word(start)?, Certainty::Doubtful),
        Link::Blank if place.starts_line && !is_source => {
            let value = rest_of_line(start)?;
            let is_directive = place.format == Format::Settings || name.sees("requirepass ");
            let certainty = if is_directive {
                Certainty::Likely
            } else {
                Certainty::Remote
            };
            let is_one_word = !slice(start.text, value.clone())
                .iter()
                .any(|byte| b" ;{".contains(byte));
            let is_code = !is_directive && looks_like_code(slice(start.text, value.clone()));
            literal(value, certainty).filter(|_| is_one_word && !is_code)
        }
        Link::Blank => None,
        Link::Pair => line_value(assignment, place),
        _ if place.starts_line && !is_source => line_value(assignment, place),
        _ => inline_value(assignment, place),
    }
}

/// The value of an assignment that begins its line.
fn line_value(assignment: &Assignment, place: &Place) -> Option<Literal> {
    let mut start = assignment.value;
    let text = start.text;
    if assignment.link == Link::Colon {
        // YAML may put a type or an anchor before a value.
        let mut after = start;
        if after.eat_any(&["!!", "&"]) && !after.eat_while(64, |byte| byte > b' ').is_empty() && after.eat_blanks() {
            start = after;
        }
    }
    let line = rest_of_line(start)?;
    let value = slice(text, line.clone());
    let is_tight = assignment.link == Link::TightEquals;
    let is_command = is_tight
        && [" -", " $", " \\", " ./", " &&"]
            .iter()
            .any(|part| contains(value, part));
    let is_yaml_reference = !is_tight && (value.starts_with(b"!") && value.contains(&b' ') || looks_like_alias(value));
    let literal = |range, certainty| Some(Literal { range, certainty });
    match place.format {
        _ if is_yaml_reference => None,
        Format::Settings if !is_command && !value.ends_with(b",") => literal(line, Certainty::Setting),
        Format::Settings | Format::Shell if is_tight => literal(word(start)?, Certainty::Setting),
        Format::QuotedSettings => None,
        _ if is_tight && place.is_variable && !value.ends_with(b",") => {
            let is_one_word = !value.contains(&b' ') && !value.ends_with(b";");
            literal(if is_one_word { line } else { word(start)? }, Certainty::Setting)
        }
        _ if value.contains(&b' ') || value.ends_with(b",") || value.ends_with(b";") => inline_value(assignment, place),
        _ if looks_like_code(value) => None,
        _ => literal(line, Certainty::Likely),
    }
}

fn looks_like_alias(value: &[u8]) -> bool {
    matches!(value, [b'*' | b'&', name @ ..] if name.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(byte)))
}

/// The value of an assignment within a line: in a command, a log, a string or a flow of YAML.
fn inline_value(assignment: &Assignment, place: &Place) -> Option<Literal> {
    let range = word(assignment.value)?;
    let value = slice(assignment.value.text, range.clone());
    let is_variable = place.is_variable && assignment.link == Link::TightEquals;
    let certainty = match place.format {
        Format::Source if is_variable || assignment.link == Link::Colon => Certainty::Remote,
        Format::Source => return None,
        _ if is_variable => Certainty::Likely,
        // With spaces around its sign and more on its line, an assignment is code.
        _ if assignment.link == Link::Equals && value.iter().any(|byte| b"_(&".contains(byte)) => return None,
        _ if assignment.link == Link::Equals => Certainty::Remote,
        Format::Settings if place.is_in_flow => Certainty::Setting,
        _ => Certainty::Doubtful,
    };
    (certainty == Certainty::Setting || !looks_like_code(value)).then_some(Literal { range, certainty })
}

fn connection_value(assignment: &Assignment) -> Option<Range<usize>> {
    let mut start = assignment.value;
    if start.peek() == b'{' && start.eat("{") {
        let value = start.value_up_to(|byte| byte == b'}')?;
        // Without a symbol that needs the braces, they are those of a template.
        return slice(start.text, value.clone()).contains(&b';').then_some(value);
    }
    let is_in_url = b"?&".contains(&Cursor::new(start.text, assignment.name.start).previous());
    start.value_up_to(|byte| ends_word(byte) || is_in_url && byte == b'&')
}

fn ends_word(byte: u8) -> bool {
    byte <= b' ' || is_quote(byte) || matches!(byte, b'\\' | b';' | b'<')
}

/// One word, without the punctuation of the sentence or the code around it.
fn word(start: Cursor) -> Option<Range<usize>> {
    let word = start.value_up_to(ends_word)?;
    let value = slice(start.text, word.clone());

    let is_closing = |open: u8| !value.contains(&open);
    let is_punctuation = |byte| match byte {
        b')' => is_closing(b'('),
        b']' => is_closing(b'['),
        b'}' => is_closing(b'{'),
        b'.' => !value.ends_with(b"..."),
        b'&' => value.ends_with(b"&&"),
        _ => byte == b',',
    };
    Some(trim_end(start.text, word, is_punctuation))
}

/// Without a comment at its end.
fn rest_of_line(start: Cursor) -> Option<Range<usize>> {
    let line = start.line_after(MAX_VALUE_BYTES);
    let is_comment = |pair: &[u8]| matches!(pair, [b' ' | b'\t', b'#' | b';']);
    let length = line.windows(2).position(is_comment).unwrap_or(line.len());
    let is_only_comment = line == b"#" || line.starts_with(b"# ") || line.starts_with(b"## ");
    (!is_only_comment).then(|| trim_end(start.text, start.at..start.at + length, is_blank))
}
