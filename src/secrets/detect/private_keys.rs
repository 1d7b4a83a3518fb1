//! Finds the bodies of private keys: PEM, OpenSSH, PGP, PuTTY and JWK.
//!
//! Only what is plainly base64 is taken, so the lines around a key stay visible, and so does code that names a header.

use std::ops::Range;

use super::finding::{Finding, PRIVATE_KEY};
use super::random::{is_made_up, looks_random};
use super::text::{Cursor, byte_at, contains, is_base64, is_blank, is_break, slice};

/// The largest PGP keys with several subkeys fit.
const MAX_BODY_BYTES: usize = 30 << 10;
/// How much may lie between two lines of a body: armour headers, quotes, or the path that `grep` prints.
const MAX_GAP_BYTES: usize = 400;
const MAX_JWK_BYTES: usize = 8 << 10;
const FULL_LINE_BYTES: usize = 32;

/// Looks at the word `KEY` that begins at `word`. Returns whether it is part of a key's first or last line.
pub(super) fn find_armoured(word: Cursor, findings: &mut Vec<Finding>) -> bool {
    if !["PRIVATE ", "SECRET ", "Static "]
        .iter()
        .any(|label| word.follows(label))
    {
        return false;
    }
    let mut end = word;
    if !end.eat_any(&["KEY-----", "KEY BLOCK-----", "KEY ----", "key V1-----"]) {
        return false;
    }
    let label = Cursor::new(
        word.text,
        word.start_of(40, |byte| byte.is_ascii_alphanumeric() || byte == b' '),
    );
    if contains(label.ahead(5), "END ") {
        find_lines_above(label, findings);
    } else {
        let is_added = word.line_before().starts_with(b"+");
        find_body(end, is_added, findings);
    }
    true
}

/// Looks at what follows `Private-Lines:` in a key of PuTTY's.
pub(super) fn find_putty(after: Cursor, findings: &mut Vec<Finding>) {
    find_body(after, after.line_before().starts_with(b"+"), findings);
}

/// Takes the runs of base64 from `cursor` on, whatever quotes, escapes or prefixes lie between them. With `is_added`,
/// each line begins with the `+` of a diff.
fn find_body(mut cursor: Cursor, is_added: bool, findings: &mut Vec<Finding>) {
    let limit = cursor.text.len().min(cursor.at + MAX_BODY_BYTES);
    let mut taken_to = cursor.at;
    let mut has_full_line = false;
    let mut breaks = 0;
    // The last line of a body can be of any length. It is known by its place.
    let mut last_line: Option<Range<usize>> = None;
    while cursor.at < limit && cursor.at - taken_to < MAX_GAP_BYTES {
        if cursor.sees("----") || cursor.sees("Private-") {
            break;
        }
        if eat_line_break(&mut cursor) {
            breaks += 1;
            cursor.at += usize::from(is_added && cursor.peek() == b'+' && is_break(cursor.previous()));
            continue;
        }
        let run = eat_run(&mut cursor, limit);
        if run.is_empty() {
            cursor.at += 1;
            continue;
        }
        let value = slice(cursor.text, run.clone());
        if !ends_line(cursor) {
            continue;
        }
        if value.len() >= FULL_LINE_BYTES && (has_full_line || !is_made_up(value)) || is_short_line(value) {
            taken_to = run.end;
            has_full_line = true;
            breaks = 0;
            last_line = None;
            findings.push(Finding::new(run, PRIVATE_KEY));
        } else if has_full_line && (breaks == 1 || run.start == taken_to + 1) && value.iter().any(|byte| *byte != b'+')
        {
            last_line = Some(run);
        }
    }
    let is_ended = cursor.at - taken_to < MAX_GAP_BYTES;
    findings.extend(last_line.filter(|_| is_ended).map(|run| Finding::new(run, PRIVATE_KEY)));
}

fn is_short_line(value: &[u8]) -> bool {
    value.len() >= 16 && looks_random(value)
}

/// Takes a line break as it is, or as a string escapes it.
fn eat_line_break(cursor: &mut Cursor) -> bool {
    let escapes = [
        r"\r\n", r"\n", r"\r", r"\\r\\n", r"\\n", r"\\\\n", "&#10;", "&#xA;", "%0A",
    ];
    let is_eaten = cursor.eat_any(&["\r\n", "\n", "\r"]);
    if is_eaten || !cursor.eat_any(&escapes) {
        return is_eaten;
    }
    // In source code, an escaped break is often followed by a real one. They are one break of the key.
    let mut after = *cursor;
    after.eat_while(12, |byte| b"\"'`+,.\\ ".contains(&byte));
    if after.eat_any(&["\r\n", "\n", "\r"]) {
        *cursor = after;
    }
    true
}

fn eat_run(cursor: &mut Cursor, limit: usize) -> Range<usize> {
    let start = cursor.at;
    loop {
        let is_standard = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
        cursor.eat_while(limit.saturating_sub(cursor.at), is_standard);
        // Some writers of JSON escape these two.
        if cursor.at >= limit || !cursor.eat_any(&[r"\/", r"\u002B"]) {
            break;
        }
    }
    if cursor.at > start {
        cursor.eat_while(2, |byte| byte == b'=');
    }
    start..cursor.at
}

/// Whether what follows a run could end a line of a key. A name in code or a path goes on otherwise.
fn ends_line(after: Cursor) -> bool {
    is_break(after.peek()) || b" \t\"'`\\<&%".contains(&after.peek()) || after.sees("----")
}

/// Takes the lines of a key above its last line, for a text that lacks the first, as the output of `tail` does.
fn find_lines_above(label: Cursor, findings: &mut Vec<Finding>) {
    let text = label.text;
    let mut cursor = Cursor::new(text, label.at - label.line_before().len());
    let is_added = cursor.peek() == b'+';
    let mut lines = Vec::new();
    while label.at - cursor.at < MAX_BODY_BYTES
        && let Some(line) = cursor.back_a_line(MAX_GAP_BYTES)
        && let Some(run) = plain_line(text, line.start + usize::from(is_added)..line.end)
        && (lines.is_empty() || run.len() >= FULL_LINE_BYTES)
    {
        lines.push(run);
    }
    if lines.iter().any(|run| is_short_line(slice(text, run.clone()))) {
        findings.extend(lines.into_iter().map(|run| Finding::new(run, PRIVATE_KEY)));
    }
}

/// Takes the lines that continue an encoded key whose first line ends at `cursor`.
pub(super) fn find_wrapped_lines(mut cursor: Cursor, findings: &mut Vec<Finding>) {
    let limit = cursor.at + MAX_BODY_BYTES;
    let mut is_full = cursor.previous() != b'=' && cursor.eat_line(1).is_some();
    while is_full
        && cursor.at < limit
        && let Some(line) = cursor.eat_line(MAX_GAP_BYTES)
        && let Some(run) = plain_line(cursor.text, line)
    {
        is_full = run.len() >= FULL_LINE_BYTES && byte_at(cursor.text, run.end - 1) != b'=';
        findings.push(Finding::new(run, PRIVATE_KEY));
    }
}

/// The base64 of a line that has nothing else but its indentation.
fn plain_line(text: &[u8], line: Range<usize>) -> Option<Range<usize>> {
    let mut cursor = Cursor::new(text, line.start);
    cursor.eat_while(line.len(), is_blank);
    let run = eat_run(&mut cursor, line.end);
    cursor.eat_blanks();
    Some(run).filter(|run| !run.is_empty() && cursor.at == line.end)
}

/// Takes the private members of the JSON Web Key that has its `kty` at `member`.
pub(super) fn find_jwk(member: Range<usize>, text: &[u8], findings: &mut Vec<Finding>) {
    let ends_member_name = |byte: u8| b"\"'\\:".contains(&byte);
    if !ends_member_name(byte_at(text, member.end)) {
        return;
    }
    // A second `kty` ends the search as a brace does, so that no text is searched more than twice.
    let is_edge = |at: &usize| match byte_at(text, *at) {
        b'k' => slice(text, *at..at + 3) == b"kty" && ends_member_name(byte_at(text, at + 3)),
        byte => byte == b'{' || byte == b'}',
    };
    let earliest = member.start.saturating_sub(MAX_JWK_BYTES);
    let latest = text.len().min(member.end + MAX_JWK_BYTES);
    let start = (earliest..member.start).rev().find(is_edge).unwrap_or(earliest);
    let end = (member.end..latest).find(is_edge).unwrap_or(latest);
    for colon in memchr::memchr_iter(b':', slice(text, start..end)) {
        let mut cursor = Cursor::new(text, start + colon);
        let name_end = cursor.start_of(4, |byte| b"\"'\\ ".contains(&byte));
        let name_start = Cursor::new(text, name_end).start_of(3, |byte| byte.is_ascii_alphanumeric());
        cursor.at += 1;
        cursor.eat_blanks();
        let is_private = matches!(
            slice(text, name_start..name_end),
            b"d" | b"p" | b"q" | b"dp" | b"dq" | b"qi" | b"k"
        );
        if is_private && cursor.eat_quote().is_some() {
            let value = cursor.eat_while(MAX_JWK_BYTES, is_base64);
            if is_short_line(slice(text, value.clone())) {
                findings.push(Finding::new(value, PRIVATE_KEY));
            }
        }
    }
}
