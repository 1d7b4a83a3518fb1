//! Reads what follows a name, in the many ways that formats and languages give a name a value.

use std::ops::Range;

use super::text::{Cursor, MAX_VALUE_BYTES, byte_at, is_blank, is_break, is_name_byte, is_quote, mentions, slice};

const MAX_SOURCE_BYTES: usize = 60;

/// What joins a name to its value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    /// `name=value`, with no space on either side.
    TightEquals,
    /// `name = value`, `name := value` or `name => value`.
    Equals,
    /// `name: value`.
    Colon,
    /// `name value`.
    Blank,
    /// `f("name", value)`, `name(value)`, `name == value` or `name || value`.
    Operand,
    /// `<name>value</name>`.
    Element,
    /// `${name:-value}`.
    Fallback,
    /// `name = env("A", value)` or `name = env.A || value`.
    Default,
    /// `name: "the name"`, and then a key called `value` or `default`.
    Pair,
}

pub(super) struct Assignment<'a> {
    pub name: Range<usize>,
    pub link: Link,
    pub is_name_quoted: bool,
    /// At the first byte of the value, or of its quote.
    pub value: Cursor<'a>,
}

impl<'a> Assignment<'a> {
    pub(super) fn after(name: Range<usize>, text: &'a [u8]) -> Option<Self> {
        let start = Cursor::new(text, name.start);
        let mut cursor = Cursor::new(text, name.end);
        if matches!(cursor.peek(), b')' | b';' | b'/') {
            return None;
        }
        let name_quote = cursor.eat_quote();
        let is_name_quoted = name_quote.is_some();
        if name_quote == Some(b"`") {
            // This is a name in prose.
            return None;
        }
        let link = if start.follows("${") {
            cursor.eat_any(&[":-", ":=", ":"]).then_some(Link::Fallback)?
        } else if start.previous() == b'<' && cursor.eat(">") {
            cursor.eat("<![CDATA[");
            Link::Element
        } else if let Some(link) = eat_pair(&mut cursor, start) {
            link
        } else {
            eat_link(&mut cursor, start, is_name_quoted)?
        };
        Some(Self {
            name,
            link,
            is_name_quoted,
            value: cursor,
        })
    }

    /// The same name, with the literal that its value falls back on: `${A:-x}`, `env.A || "x"`, `env("A", default="x")`.
    pub(super) fn fallback(&self) -> Option<Self> {
        let mut value = self.value;
        let is_quoted = value.eat_quote().is_some();
        let link = if value.eat("${") {
            value.eat_while(MAX_SOURCE_BYTES, is_name_byte);
            value.eat_any(&[":-", ":="]).then_some(Link::Fallback)?
        } else {
            (!is_quoted && self.link != Link::Blank && eat_source(&mut value)).then_some(Link::Default)?
        };
        Some(Self {
            name: self.name.clone(),
            link,
            value,
            ..*self
        })
    }

    /// What is left of a quoted value in a line that `cut` or `head` has shortened.
    pub(super) fn cut_value(&self) -> Option<Range<usize>> {
        let mut cursor = self.value;
        let quote = *cursor.eat_quote()?.last()?;
        let value = cursor.eat_while(200, |byte| byte > b' ' && byte != quote);
        is_break(cursor.peek()).then_some(value)
    }

    /// The value between its quotes, if it has any.
    pub(super) fn quoted_value(&self) -> Option<Range<usize>> {
        let mut cursor = self.value;
        if matches!(self.link, Link::Element) {
            return None;
        }
        if matches!(cursor.peek(), b'b' | b'r' | b'u' | b'@' | b'L' | b'N')
            && is_quote(byte_at(cursor.text, cursor.at + 1))
        {
            cursor.at += 1;
        } else if cursor.peek() == b'[' {
            cursor.eat("[]byte(");
        }
        let opening = cursor;
        let quote = cursor.eat_quote()?;
        if b" +,.);".contains(&cursor.peek()) && is_in_string(opening) {
            return None;
        }
        if quote.len() == 1 && cursor.ahead(2) == quote.repeat(2) {
            cursor.at += 2;
        }
        let start = cursor.at;
        while cursor.at - start < MAX_VALUE_BYTES && !is_break(cursor.peek()) {
            if cursor.ahead(quote.len()) == quote {
                let next = byte_at(cursor.text, cursor.at + quote.len());
                // YAML and SQL write a quote twice to escape it.
                if quote != b"'" || next != b'\'' || cursor.at == start || cursor.sees("'''") {
                    // A letter here shows that this quote opens a string, and that the first one closed another.
                    return (!next.is_ascii_alphanumeric()).then_some(start..cursor.at);
                }
                cursor.at += 1;
            } else if cursor.peek() == b'\\' && quote == b"\"" {
                cursor.at += 1;
            }
            cursor.at += 1;
        }
        None
    }
}

/// Whether the quote at `quote` seems to close a string, as in `"password: " + value`.
fn is_in_string(quote: Cursor) -> bool {
    let before = quote.line_before();
    memchr::memrchr(quote.peek(), before).is_some_and(|other| {
        let other = Cursor::new(before, other);
        b"(,=+:[ \t\n".contains(&other.previous())
    })
}

fn eat_link(cursor: &mut Cursor, name: Cursor, is_name_quoted: bool) -> Option<Link> {
    let opening = Cursor::new(
        name.text,
        name.start_of(40, |byte| is_quote(byte) || byte.is_ascii_whitespace()),
    );
    let is_first_argument = is_name_quoted && opening.previous() == b'(';
    let is_branch = is_name_quoted && opening.previous() == b'?';
    if matches!(cursor.peek(), b']' | b'[' | b'*') {
        cursor.eat_any(&["]", "[]", "**"]);
    }
    let is_spaced = cursor.eat_blanks();
    // No comparison is written like this, so the second sign begins the value.
    let is_setting = !is_spaced && (cursor.previous().is_ascii_uppercase() || name.previous() == b';');
    let link = match cursor.peek() {
        b'=' if is_setting && !b" =\"'".contains(&byte_at(cursor.text, cursor.at + 2)) && cursor.sees("==") => {
            cursor.at += 1;
            Link::TightEquals
        }
        b'=' | b'!' if cursor.eat_any(&["===", "==", "!==", "!="]) => Link::Operand,
        b'=' | b':' | b'?' if cursor.eat_any(&["=>", ":=", "?="]) => Link::Equals,
        b'=' => {
            cursor.at += 1;
            let is_tight = !is_spaced && !is_blank(cursor.peek());
            if is_tight { Link::TightEquals } else { Link::Equals }
        }
        b':' if is_branch || cursor.sees("::") => return None,
        b':' => {
            cursor.at += 1;
            cursor.eat("** ");
            if eat_type(cursor) { Link::Equals } else { Link::Colon }
        }
        b'|' | b'?' if cursor.eat_any(&["||", "??"]) => Link::Operand,
        b',' if is_first_argument && cursor.eat(",") => Link::Operand,
        // These are an option and its value in a list of arguments.
        b',' | b'\n' | b'\r' if name.sees("--") && eat_to_next_argument(cursor) => Link::Blank,
        b'(' if !is_spaced && cursor.eat("(") => Link::Operand,
        b'>' if is_name_quoted && cursor.eat(">") => Link::Element,
        _ if is_spaced && eat_type(cursor) => Link::Equals,
        _ if is_spaced => Link::Blank,
        _ => return None,
    };
    cursor.eat_blanks();
    if link == Link::Equals {
        eat_wrap(cursor);
    }
    Some(link)
}

/// Takes the code that looks a value up, as far as the quote of its default.
fn eat_source(cursor: &mut Cursor) -> bool {
    let eat_spaces = |cursor: &mut Cursor| cursor.eat_while(40, |byte| byte.is_ascii_whitespace());
    let eat_keyword = |cursor: &mut Cursor| cursor.eat_any(&["default=", "default = ", "default: "]);
    if eat_keyword(cursor) {
        return is_quote(cursor.peek());
    }
    let source = cursor.eat_while(MAX_SOURCE_BYTES, |byte| is_name_byte(byte) || byte == b':');
    let mut is_in_call = cursor.eat_any(&["(", "["]);
    if is_in_call {
        eat_spaces(cursor);
        if cursor.eat_quote().is_some() {
            cursor.eat_while(MAX_SOURCE_BYTES, is_name_byte);
            cursor.eat_quote();
        }
        is_in_call = !cursor.eat_any(&[")", "]"]);
    }
    let has_default = if is_in_call {
        let has_comma = cursor.eat(",");
        eat_spaces(cursor);
        eat_keyword(cursor) || (has_comma && mentions(slice(cursor.text, source), &["env", "config"]))
    } else {
        cursor.eat_blanks();
        cursor.eat_any(&["||", "??", "?:", "or "])
    };
    if has_default {
        eat_spaces(cursor);
    }
    has_default && is_quote(cursor.peek())
}

fn eat_to_next_argument(cursor: &mut Cursor) -> bool {
    let has_comma = cursor.eat(",");
    cursor.eat_while(200, |byte| byte.is_ascii_whitespace());
    let is_item = if has_comma {
        is_quote(cursor.peek())
    } else {
        cursor.eat("- ")
    };
    let mut value = *cursor;
    value.eat_quote();
    is_item && value.peek() != b'-'
}

/// Takes the type and the `=` of a declaration such as `name: &str = "value"`.
fn eat_type(cursor: &mut Cursor) -> bool {
    let mut after = *cursor;
    after.eat_blanks();
    after.eat("&'static ");
    let name = after.eat_while(24, |byte| byte.is_ascii_alphabetic() || b"&[]?".contains(&byte));
    let is_type = !name.is_empty() && after.eat(" = ") && (is_quote(after.peek()) || after.sees("Field("));
    if is_type {
        *cursor = after;
    }
    is_type
}

/// Formatters move a long string to a line of its own.
fn eat_wrap(cursor: &mut Cursor) {
    let mut after = *cursor;
    after.eat("(");
    if is_break(after.peek()) {
        after.eat_while(80, |byte| byte.is_ascii_whitespace());
        let mut end = after;
        end.eat_quote();
        end.eat_while(200, is_name_byte);
        end.eat_quote();
        end.eat_blanks();
        // A quoted key on the next line is the next setting.
        if is_quote(after.peek()) && !matches!(end.peek(), b'=' | b':') {
            *cursor = after;
        }
    }
}

/// Takes what lies between a name and its value where each is the value of a key of its own.
fn eat_pair(cursor: &mut Cursor, name: Cursor) -> Option<Link> {
    let key_end = name.start_of(8, |byte| {
        matches!(byte, b' ' | b'"' | b'\'' | b'\\' | b':' | b'=' | b'>')
    });
    let key_end = Cursor::new(name.text, key_end);
    if key_end.at == name.at || !["name", "key", "variable"].iter().any(|key| key_end.follows(key)) {
        return None;
    }
    let mut after = *cursor;
    after.eat_any(&["</key>", "</name>"]);
    after.eat_while(200, |byte| byte.is_ascii_whitespace() || b",{+".contains(&byte));
    if after.eat_any(&["<string>", "<value>"]) {
        *cursor = after;
        return Some(Link::Element);
    }
    if key_end.follows("variable") {
        // Terraform's other arguments may come before the default.
        let block = after.ahead(400).split(|byte| *byte == b'}').next().unwrap_or_default();
        after.at += memchr::memmem::find(block, b" default ").map_or(0, |at| at + 1);
    }
    after.eat_quote();
    let key = slice(after.text, after.eat_while(16, is_name_byte));
    after.eat_quote();
    after.eat_blanks();
    if !(key.eq_ignore_ascii_case(b"value") || key == b"default") || !after.eat_any(&[":", "="]) {
        return None;
    }
    after.eat_blanks();
    *cursor = after;
    Some(Link::Pair)
}
