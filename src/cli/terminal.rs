//! Prints messages and asks questions. All text is escaped, so a name that an agent chose cannot move the cursor or
//! change colours.

use std::io::{IsTerminal, Write};

/// Prints to stdout. A closed pipe, as after `| head`, is no error.
pub(super) fn say(text: &str) {
    let _ = writeln!(std::io::stdout(), "{}", harmless(text));
}

/// Prints to stderr.
pub(super) fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", harmless(text));
}

/// Asks only at a terminal. A script that runs the command has decided already.
pub(super) fn is_confirmed(question: &str) -> bool {
    !std::io::stdin().is_terminal() || ask(question)
}

/// Anything but a yes counts as a no, the end of the input included.
pub(super) fn ask(question: &str) -> bool {
    complain(&format!("\n{question} [y/N]"));
    let typed = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    ["y", "yes"].iter().any(|yes| typed.trim().eq_ignore_ascii_case(yes))
}

/// `1 entry`, `2 entries`.
pub(super) fn count(number: impl ToString, noun: &str) -> String {
    let number = number.to_string();
    match noun.strip_suffix('y') {
        _ if number == "1" => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None => format!("{number} {noun}s"),
    }
}

/// Keeps a name on one line.
pub(super) fn inline(text: &str) -> String {
    text.replace('\n', "\\n")
}

/// Escapes control characters other than the newline, and the characters that reorder text.
pub(super) fn harmless(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    // The escape is JSON's, so `--json` output still parses to the same value.
    let escape = |c: char| {
        if (c.is_control() && c != '\n') || reorders(c) {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    text.chars().map(escape).collect()
}
