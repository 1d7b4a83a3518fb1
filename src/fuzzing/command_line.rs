//! The input is a command line. The policy is told what will run, and a line that runs without a shell
//! has the words that the shell would have found.

use std::process::Command;

use crate::sandbox::Line;

/// Swaps each character that could make the shell act for one that needs the same quoting. One that
/// the parser wrongly took for quoted then splits a word or ends a quotation, and nothing runs.
fn disarmed(text: &str) -> String {
    text.replace(['|', '&', ';', '<', '>', '(', ')', '*', '?', '[', '\n'], " ")
        .replace(['$', '`'], "\"")
}

/// Checks one input.
pub fn check(input: &[u8]) {
    let Ok(line) = str::from_utf8(input) else { return };
    let Line {
        for_policy: told,
        words,
    } = Line::parse(line);
    assert_eq!(told.line, line);
    if told.shell {
        assert_eq!(words, ["/bin/sh", "-c", line]);
        assert_eq!((&*told.program, &*told.first_arg), ("sh", "-c"));
        return;
    }
    assert_eq!(words.first(), Some(&told.program));
    assert_eq!(words.get(1).map_or("", String::as_str), told.first_arg);
    assert!(!told.program.is_empty() && !told.program.contains(['/', '=']));

    // A final line ending is dropped on purpose, CRLF too. An escaped one cannot be disarmed.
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
    let script = format!(r"printf '%s\000' {}", disarmed(line.split_at(end).0));
    let shell = Command::new("/bin/sh")
        .env_clear()
        .env("HOME", "/home")
        .args(["-c", &script])
        .output()
        .unwrap();
    let expected: String = words.iter().map(|word| disarmed(word) + "\0").collect();
    assert_eq!(String::from_utf8_lossy(&shell.stdout), expected, "{line:?}");
}

#[test]
fn the_seeds_pass() {
    super::seeds("command_line").iter().for_each(|seed| check(seed));
}
