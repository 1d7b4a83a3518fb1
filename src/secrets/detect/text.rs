//! Moves about in bytes. Every step is bounded, and none can leave the text.

use std::ops::Range;

/// How far back the start of a line is looked for.
const MAX_LINE_START_BYTES: usize = 300;

pub(super) const MAX_VALUE_BYTES: usize = 8 << 10;
/// A word with more of `=` and `:` than this is a list of assignments. Giving up there keeps the search linear.
const MAX_SIGNS_IN_VALUE: usize = 8;

/// A place in a text.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at }
    }

    /// The next byte. The end of the text reads as a line break.
    pub(super) fn peek(self) -> u8 {
        byte_at(self.text, self.at)
    }

    /// The byte before. The start of the text reads as a line break.
    pub(super) fn previous(self) -> u8 {
        byte_at(self.text, self.at.wrapping_sub(1))
    }

    pub(super) fn ahead(self, limit: usize) -> &'a [u8] {
        slice(self.text, self.at..self.at + limit)
    }

    pub(super) fn behind(self, limit: usize) -> &'a [u8] {
        slice(self.text, self.at.saturating_sub(limit)..self.at)
    }

    /// Whether `literal` comes next, in any letter case.
    pub(super) fn sees(self, literal: &str) -> bool {
        // Most calls fail at the first byte.
        literal
            .bytes()
            .next()
            .is_none_or(|first| first | 0x20 == self.peek() | 0x20)
            && self.ahead(literal.len()).eq_ignore_ascii_case(literal.as_bytes())
    }

    /// Whether `literal` comes just before, in any letter case.
    pub(super) fn follows(self, literal: &str) -> bool {
        self.behind(literal.len()).eq_ignore_ascii_case(literal.as_bytes())
    }

    pub(super) fn eat(&mut self, literal: &str) -> bool {
        let is_next = self.sees(literal);
        if is_next {
            self.at += literal.len();
        }
        is_next
    }

    pub(super) fn eat_any(&mut self, literals: &[&str]) -> bool {
        literals.iter().any(|literal| self.eat(literal))
    }

    pub(super) fn eat_while(&mut self, limit: usize, is_eaten: impl Fn(u8) -> bool) -> Range<usize> {
        let start = self.at;
        self.at += self.ahead(limit).iter().take_while(|byte| is_eaten(**byte)).count();
        start..self.at
    }

    pub(super) fn eat_blanks(&mut self) -> bool {
        !self.eat_while(200, is_blank).is_empty()
    }

    /// Takes a quote with any backslashes that escape it, and returns those bytes.
    pub(super) fn eat_quote(&mut self) -> Option<&'a [u8]> {
        let mut after = *self;
        after.eat_while(3, |byte| byte == b'\\');
        if !is_quote(after.peek()) {
            return None;
        }
        let quote = slice(self.text, self.at..after.at + 1);
        self.at += quote.len();
        Some(quote)
    }

    /// The value without quotes that begins here, and ends with its line or at a byte that passes `is_end`.
    pub(super) fn value_up_to(mut self, is_end: impl Fn(u8) -> bool) -> Option<Range<usize>> {
        let start = self.at;
        let mut signs = 0;
        while !is_end(self.peek()) && !is_break(self.peek()) {
            signs += usize::from(matches!(self.peek(), b'=' | b':'));
            self.at += 1;
            if signs > MAX_SIGNS_IN_VALUE || self.at - start > MAX_VALUE_BYTES {
                return None;
            }
        }
        Some(start..self.at)
    }

    /// Where the bytes that pass `is_part` and end here begin.
    pub(super) fn start_of(self, limit: usize, is_part: impl Fn(u8) -> bool) -> usize {
        let behind = self.behind(limit).iter().rev();
        self.at - behind.take_while(|byte| is_part(**byte)).count()
    }

    /// What its line has before this place, or the end of that if it is long.
    pub(super) fn line_before(self) -> &'a [u8] {
        let behind = self.behind(MAX_LINE_START_BYTES);
        let start = memchr::memrchr3(b'\n', b'\r', 0, behind).map_or(0, |at| at + 1);
        behind.split_at(start).1
    }

    /// What its line has from this place on, up to `limit` bytes.
    pub(super) fn line_after(self, limit: usize) -> &'a [u8] {
        let ahead = self.ahead(limit);
        let end = memchr::memchr3(b'\n', b'\r', 0, ahead).unwrap_or(ahead.len());
        ahead.split_at(end).0
    }

    /// Moves to the start of the next line, and returns what it passed of this one. `None` if that is over `limit`.
    pub(super) fn eat_line(&mut self, limit: usize) -> Option<Range<usize>> {
        let line = self.at..self.at + self.line_after(limit).len();
        if line.len() == limit || self.at >= self.text.len() {
            return None;
        }
        self.at = line.end;
        if !self.eat("\r\n") {
            self.at += 1;
        }
        Some(line)
    }

    /// From the start of a line, moves to the start of the one before and returns it. `None` if it is over `limit`.
    pub(super) fn back_a_line(&mut self, limit: usize) -> Option<Range<usize>> {
        let end = self.at.checked_sub(if self.follows("\r\n") { 2 } else { 1 })?;
        let line = Self::new(self.text, end).start_of(limit, |byte| !is_break(byte))..end;
        self.at = line.start;
        Some(line).filter(|line| line.len() < limit)
    }
}

/// As much of `range` as the text has.
pub(super) fn slice(text: &[u8], range: Range<usize>) -> &[u8] {
    text.get(range.start..range.end.min(text.len())).unwrap_or_default()
}

pub(super) fn byte_at(text: &[u8], at: usize) -> u8 {
    text.get(at).copied().unwrap_or(b'\n')
}

/// `range` without the bytes at its end that pass `is_trimmed`.
pub(super) fn trim_end(text: &[u8], range: Range<usize>, is_trimmed: impl Fn(u8) -> bool) -> Range<usize> {
    range.start..Cursor::new(text, range.end).start_of(range.len(), is_trimmed)
}

pub(super) fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}

/// Whether a short text holds one of the lower-case `parts`, in any letter case.
pub(super) fn mentions(text: &[u8], parts: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    parts.iter().any(|part| contains(&text, part))
}

/// NUL separates the entries of a process's environment.
pub(super) fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r' | 0)
}

pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'' | b'`')
}

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-' | b'.')
}

/// Of either alphabet, without the padding.
pub(in crate::secrets) fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// The words and numbers of a name, whether it is written in camelCase, snake_case or another way.
pub(super) fn words(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut cursor = Cursor::new(name, 0);
    std::iter::from_fn(move || {
        cursor.eat_while(name.len(), |byte| !byte.is_ascii_alphanumeric());
        let start = cursor.at;
        if cursor.eat_while(name.len(), |byte| byte.is_ascii_digit()).is_empty() {
            let capitals = cursor.eat_while(name.len(), |byte| byte.is_ascii_uppercase());
            if capitals.len() > 1 && cursor.peek().is_ascii_lowercase() {
                // The last capital begins the next word, as in `APIKey`.
                cursor.at -= 1;
            } else {
                cursor.eat_while(name.len(), |byte| byte.is_ascii_lowercase());
            }
        }
        Some(slice(name, start..cursor.at)).filter(|word| !word.is_empty())
    })
}
