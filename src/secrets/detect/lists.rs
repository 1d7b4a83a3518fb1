//! Reads the items of a list that follows a name: `[a, b]`, `(a, b)`, or lines of YAML that begin with a dash.

use std::ops::Range;

use super::assignment::{Assignment, Link};
use super::text::{MAX_VALUE_BYTES, is_base64, is_break};

/// The items that are single words, up to the first that is not.
pub(super) fn items(assignment: &Assignment) -> Vec<Range<usize>> {
    let mut cursor = assignment.value;
    let is_bracketed = cursor.previous() == b'(' || matches!(cursor.peek(), b'[' | b'(') && cursor.eat_any(&["[", "("]);
    let is_dashed = assignment.link == Link::Colon && is_break(cursor.peek());
    let mut items = Vec::new();
    while (is_bracketed || is_dashed) && cursor.at - assignment.value.at < MAX_VALUE_BYTES {
        cursor.eat_while(200, |byte| byte.is_ascii_whitespace());
        if is_dashed && !cursor.eat("- ") {
            break;
        }
        let item = match cursor.eat_quote() {
            Some(quote) => {
                // A template or a regular expression is no item.
                let is_plain = |byte: u8| byte > b' ' && !b"\\{[".contains(&byte);
                let item = cursor.eat_while(MAX_VALUE_BYTES, |byte| is_plain(byte) && !quote.contains(&byte));
                Some(item).filter(|_| cursor.eat_quote().is_some())
            }
            // Between brackets, a word without quotes may be a variable.
            None if is_bracketed => None,
            None => cursor.value_up_to(|byte| !is_base64(byte) && !b".=~".contains(&byte)),
        };
        let Some(item) = item else { break };
        cursor.at = cursor.at.max(item.end);
        if is_dashed && cursor.peek() > b' ' {
            break;
        }
        items.push(item);
        let has_next = if is_dashed {
            cursor.eat_line(200).is_some()
        } else {
            cursor.eat(",")
        };
        if !has_next {
            break;
        }
    }
    items
}
