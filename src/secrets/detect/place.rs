//! Reads what stands before an assignment, to tell a setting from code and prose.

use super::assignment::{Assignment, Link};
use super::text::{Cursor, is_blank, is_quote, mentions, slice};
use crate::secrets::format::{Format, is_listed};

/// Words that may stand before an assignment that begins a line.
const DECLARERS: &str = "export set setx env arg local readonly declare x environment";
const CONNECTION_KEYS: &[&str] = &[
    "server=",
    "host=",
    "data source=",
    "database=",
    "dbname=",
    "user id=",
    "uid=",
    "endpoint=",
    "accountname=",
    "jdbc:",
    "ssl=",
];

pub(super) struct Place {
    /// That of the text, or that of the file which a line of `grep` names.
    pub format: Format,
    pub starts_line: bool,
    /// `--name`, or Java's `-Dname`.
    pub is_flag: bool,
    /// The name is in capitals, as that of an environment variable is.
    pub is_variable: bool,
    pub is_docker_variable: bool,
    pub is_in_query: bool,
    pub is_in_connection_string: bool,
    pub is_in_netrc: bool,
    /// In `{name: value}`.
    pub is_in_flow: bool,
}

impl Place {
    pub(super) fn of(assignment: &Assignment, format: Format) -> Self {
        let text = assignment.value.text;
        let start = Cursor::new(text, assignment.name.start);
        let name = slice(text, assignment.name.clone());
        let mut before = start.line_before();
        let mut format = format;
        if format == Format::Mixed
            && let Some(prefix) = GrepPrefix::of(before)
        {
            before = before.split_at(prefix.length).1;
            format = prefix.format;
        }
        let is_commented = before.iter().any(|byte| b"#;".contains(byte));
        let starts_line = is_margin(before, assignment.is_name_quoted) || before.ends_with(b"/:");
        let is_tight = assignment.link == Link::TightEquals;
        let is_in_query = matches!(start.previous(), b'?' | b'&') && !start.follows("&&") || start.follows("&amp;");
        Self {
            // A comment may be a setting that is switched off, or prose.
            format: if starts_line && is_commented && format != Format::Source {
                Format::Mixed
            } else {
                format
            },
            starts_line,
            is_flag: (name.starts_with(b"--") || name.starts_with(b"-D")) && assignment.link != Link::Colon,
            is_variable: !name.iter().any(u8::is_ascii_lowercase),
            is_docker_variable: before.trim_ascii() == b"ENV",
            is_in_query: is_tight && is_in_query && !is_jdbc(before),
            is_in_connection_string: is_tight && is_in_connection_string(start, before, assignment.value, format),
            is_in_netrc: name == b"password" && mentions(start.behind(160), &["machine "]) && {
                let mut words = start
                    .behind(160)
                    .split(u8::is_ascii_whitespace)
                    .filter(|word| !word.is_empty());
                words.nth_back(1) == Some(b"login")
            },
            is_in_flow: matches!(before.trim_ascii_end().last(), Some(b'{' | b',')) && before.contains(&b'{'),
        }
    }
}

/// What `grep` prints before a line: `path:` or `path:12:`.
struct GrepPrefix {
    length: usize,
    format: Format,
}

impl GrepPrefix {
    fn of(line: &[u8]) -> Option<Self> {
        let mut cursor = Cursor::new(line, 0);
        let path = slice(
            line,
            cursor.eat_while(line.len(), |byte| byte > b' ' && byte != b':' && !is_quote(byte)),
        );
        if !cursor.eat(":") || !path.iter().any(|byte| b"./".contains(byte)) && !cursor.peek().is_ascii_digit() {
            return None;
        }
        let mut numbered = cursor;
        while !numbered.eat_while(10, |byte| byte.is_ascii_digit()).is_empty() && numbered.eat(":") {
            cursor = numbered;
        }
        Some(Self {
            length: cursor.at,
            format: Format::of(str::from_utf8(path).ok()?.as_ref()),
        })
    }
}

/// Whether `before` has only indentation, bullets, comment signs, line numbers and words such as `export`.
fn is_margin(before: &[u8], is_name_quoted: bool) -> bool {
    let is_sign =
        |byte: &u8| is_blank(*byte) || !byte.is_ascii() || byte.is_ascii_digit() || b"+-#;*><$|:=".contains(byte);
    let before = match before {
        [rest @ .., last] if is_name_quoted && is_quote(*last) => rest,
        _ => before,
    };
    let mut words = before.split(is_sign).filter(|word| !word.is_empty());
    before.len() < 200 && words.all(|word| is_listed(DECLARERS, word))
}

fn is_jdbc(before: &[u8]) -> bool {
    mentions(before, &["jdbc:"])
}

fn is_in_connection_string(name: Cursor, before: &[u8], value: Cursor, format: Format) -> bool {
    let after = value.line_after(200);
    let is_listed_with = match name.previous() {
        b';' | b'?' | b'&' => true,
        // In code, a space after a comma separates arguments, and `;` statements.
        b' ' => !name.follows(", ") && (format != Format::Source || before.iter().any(|byte| is_quote(*byte))),
        b',' => format != Format::Source && !after.contains(&b')'),
        _ => is_quote(name.previous()) || before.is_empty() && after.contains(&b';'),
    };
    let is_in_string = format != Format::Source || name.behind(200).iter().any(|byte| is_quote(*byte));
    is_listed_with && is_in_string && (has_connection_key(before) || has_connection_key(after))
}

/// A key counts only as a whole word, so that `this.host=a` in minified code does not.
fn has_connection_key(text: &[u8]) -> bool {
    let text = text.to_ascii_lowercase();
    CONNECTION_KEYS.iter().any(|key| {
        let mut places = memchr::memmem::find_iter(&text, key);
        places.any(|at| !b"._".contains(&Cursor::new(&text, at).previous()))
    })
}
