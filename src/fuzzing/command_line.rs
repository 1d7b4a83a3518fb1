//! The input is a command line. The policy must be told what will really run, and a line that runs without a
//! shell must be split into the words that `/bin/sh` would find.

use std::process::Command;

use crate::sandbox::Line;

/// Replaces each shell metacharacter with a harmless one that needs the same quoting. If the parser wrongly took one
/// for quoted, its replacement splits a word or ends a quotation, and the shell still runs nothing.
fn neutralised(text: &str) -> String {
    text.replace(['|', '&', ';', '<', '>', '(', ')', '*', '?', '[', '\n'], " ")
        .replace(['$', '`'], "\"")
}

/// Checks one input.
pub fn check(input: &[u8]) {
    let Ok(line) = str::from_utf8(input) else { return };
    let Line {
        for_policy: parsed,
        words,
    } = Line::parse(line);
    assert_eq!(parsed.line, line);
    if parsed.shell {
        assert_eq!(words, ["/bin/sh", "-c", line]);
        assert_eq!((&*parsed.program, &*parsed.first_arg), ("sh", "-c"));
        return;
    }
    assert_eq!(words.first(), Some(&parsed.program));
    assert_eq!(words.get(1).map_or("", String::as_str), parsed.first_arg);
    assert!(!parsed.program.is_empty() && !parsed.program.contains(['/', '=']));

    // A final line ending is dropped on purpose, CRLF too. An escaped one cannot be neutralised.
    let line = line.trim_start_matches([' ', '\t', '\n']);
    let blank = line.trim_ascii_end().len();
    let end = line
        .split_at(blank)
        .1
        .find(['\r', '\n'])
        .map_or(line.len(), |at| blank + at);
    if line.contains('\0') || line.contains("\\\n") || line.contains("\\\r") {
        return;
    }
    let script = format!(r"printf '%s\000' {}", neutralised(line.split_at(end).0));
    let shell = Command::new("/bin/sh")
        .env_clear()
        .env("HOME", "/home")
        .args(["-c", &script])
        .output()
        .unwrap();
    let expected: String = words.iter().map(|word| neutralised(word) + "\0").collect();
    assert_eq!(String::from_utf8_lossy(&shell.stdout), expected, "{line:?}");
}

#[test]
fn the_seeds_pass() {
    super::seeds("command_line").iter().for_each(|seed| check(seed));
}
