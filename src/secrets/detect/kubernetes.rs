//! Finds the values of a Kubernetes Secret, which are secret under any name.

use std::ops::Range;

use super::finding::{Finding, KUBERNETES_SECRET};
use super::placeholder::is_placeholder;
use super::text::{Cursor, contains, is_blank, is_name_byte, is_quote, slice, trim_end};

/// How far from its `kind` the data of a Secret is looked for, and how long a line may be.
const MAX_REACH_BYTES: usize = 15 << 10;

/// Looks at the word `Secret` at `word`. Returns whether it is the `kind` of an object.
pub(super) fn find(word: Range<usize>, text: &[u8], findings: &mut Vec<Finding>) -> bool {
    let key_end = Cursor::new(text, word.start).start_of(8, |byte| b": \t\"'\\".contains(&byte));
    let key_end = Cursor::new(text, key_end);
    let is_kind = key_end.follows("kind") && slice(text, key_end.at..word.start).contains(&b':');
    if !is_kind || slice(text, word.clone()) != b"Secret" {
        return false;
    }
    let before = Cursor::new(text, key_end.at - "kind".len()).line_before();
    let line_start = key_end.at - "kind".len() - before.len();
    if before.iter().all(|byte| is_margin(*byte) || is_quote(*byte)) {
        find_in_lines(Cursor::new(text, line_start), findings);
    } else {
        find_in_one_line(word, text, findings);
    }
    true
}

/// The margin of a line has its indentation, the dash of a list, the sign of a diff and a byte order mark.
fn is_margin(byte: u8) -> bool {
    is_blank(byte) || matches!(byte, b'-' | b'+') || !byte.is_ascii()
}

struct Line<'a> {
    /// At the first byte after the margin.
    content: Cursor<'a>,
    end: usize,
    depth: usize,
    starts_item: bool,
}

impl<'a> Line<'a> {
    fn new(text: &'a [u8], range: Range<usize>) -> Self {
        let mut content = Cursor::new(text, range.start);
        let margin = slice(text, content.eat_while(range.len(), is_margin));
        Self {
            content,
            end: range.end,
            depth: margin.iter().filter(|byte| byte.is_ascii()).count(),
            starts_item: margin.ends_with(b"- "),
        }
    }

    fn is_idle(&self) -> bool {
        self.content.peek() == b'#' || (self.content.at == self.end && !self.content.follows("---"))
    }

    /// What follows the line's key, if that is one of `keys` or there are none.
    fn after_key(&self, keys: &[&str]) -> Option<Cursor<'a>> {
        let mut cursor = self.content;
        cursor.eat_quote();
        let key = slice(cursor.text, cursor.eat_while(256, is_name_byte));
        cursor.eat_quote();
        cursor.eat_blanks();
        let is_wanted = keys.is_empty() || keys.iter().any(|wanted| wanted.as_bytes() == key);
        let is_key = is_wanted && cursor.eat(":");
        cursor.eat_blanks();
        is_key.then_some(cursor)
    }

    /// Whether it is outside the object whose keys are at `depth`.
    fn is_outside(&self, depth: usize) -> bool {
        let is_divider = self.content.at == self.end || self.content.follows("--- ");
        let is_other_kind = self.after_key(&["kind"]).is_some_and(|value| {
            // A nested Secret ends the search too, so that no text is searched more than twice.
            self.depth == depth || contains(value.ahead(8), "Secret")
        });
        !self.is_idle() && (self.depth < depth || is_divider || is_other_kind)
    }
}

/// For YAML, and for JSON with one key on a line. `kind` is at the start of the line with the kind.
fn find_in_lines(kind: Cursor, findings: &mut Vec<Finding>) {
    let text = kind.text;
    let own = Line::new(text, kind.at..kind.at + kind.line_after(MAX_REACH_BYTES).len());
    let mut start = kind;
    let mut above = kind;
    let mut is_first = own.starts_item;
    while !is_first
        && kind.at - above.at < MAX_REACH_BYTES
        && let Some(line) = above.back_a_line(MAX_REACH_BYTES).map(|line| Line::new(text, line))
        && !line.is_outside(own.depth)
    {
        start = above;
        is_first = line.starts_item && line.depth == own.depth;
    }
    let mut is_data = false;
    // The depth of the entries in the data. A deeper line continues an entry's value.
    let mut entry_depth = None;
    while start.at < kind.at + MAX_REACH_BYTES
        && let Some(line) = start.eat_line(MAX_REACH_BYTES).map(|line| Line::new(text, line))
    {
        if line.is_idle() {
            continue;
        }
        let is_next_item = line.starts_item && line.depth == own.depth;
        if line.end > own.end && (line.is_outside(own.depth) || is_next_item) {
            return;
        }
        if line.depth == own.depth {
            let value = line.after_key(&["data", "stringData"]);
            value.inspect(|value| take_inline_entries(*value, findings));
            is_data = value.is_some();
            entry_depth = None;
        } else if is_data && line.depth > *entry_depth.get_or_insert(line.depth) {
            if !line.content.follows("-----") {
                take(text, line.content.at..line.end, findings);
            }
        } else if is_data && let Some(value) = line.after_key(&[]) {
            take_value(value, line.end, findings);
        }
    }
}

/// For JSON without line breaks, in which `kubectl` repeats a Secret as an annotation.
fn find_in_one_line(word: Range<usize>, text: &[u8], findings: &mut Vec<Finding>) {
    let before = Cursor::new(text, word.start).behind(MAX_REACH_BYTES);
    let start = word.start - before.len() + memchr::memmem::rfind(before, b"kind").unwrap_or(0);
    let before = Cursor::new(text, start).behind(MAX_REACH_BYTES);
    let start = start - before.len() + memchr::memmem::rfind(before, b"kind").unwrap_or(0);
    let after = Cursor::new(text, word.end).ahead(MAX_REACH_BYTES);
    let end = word.end + memchr::memmem::find(after, b"kind").unwrap_or(after.len());
    for at in memchr::memmem::find_iter(slice(text, start..end), b"ata") {
        let mut cursor = Cursor::new(text, start + at + "ata".len());
        let is_data = ["\"data", "\"stringData"].iter().any(|key| cursor.follows(key));
        if is_data && cursor.eat_quote().is_some() && cursor.eat(":") {
            cursor.eat_blanks();
            take_inline_entries(cursor, findings);
        }
    }
}

/// Takes the values of `{a: b, c: d}`, if that is at `cursor`.
fn take_inline_entries(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    let limit = cursor.at + MAX_REACH_BYTES;
    let mut has_next = cursor.eat("{");
    while has_next && cursor.at < limit {
        cursor.eat_while(256, |byte| is_name_byte(byte) || b" \"'\\".contains(&byte));
        if !cursor.eat(":") {
            return;
        }
        cursor.eat_blanks();
        let value = cursor;
        cursor.eat_while(limit.saturating_sub(cursor.at), |byte| !b",{}\r\n".contains(&byte));
        take_value(value, cursor.at, findings);
        has_next = cursor.eat(",");
    }
}

fn take_value(mut value: Cursor, end: usize, findings: &mut Vec<Finding>) {
    let text = value.text;
    let rest = slice(text, value.at..end);
    let length = match value.eat_quote() {
        Some(quote) => memchr::memmem::rfind(slice(text, value.at..end), quote),
        None if matches!(value.peek(), b'|' | b'>') => return,
        None => memchr::memmem::find(rest, b" #"),
    };
    take(text, value.at..length.map_or(end, |length| value.at + length), findings);
}

fn take(text: &[u8], value: Range<usize>, findings: &mut Vec<Finding>) {
    let value = trim_end(text, value, is_blank);
    if !is_placeholder(slice(text, value.clone())) {
        findings.push(Finding::new(value, KUBERNETES_SECRET));
    }
}
