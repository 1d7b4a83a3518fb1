//! The input is a note. Its frontmatter depends on neither line endings, nor how it is read, nor its body.

use std::io::{self, Read};

use crate::ops::frontmatter::{Fields, read};

const MAX_BYTES: usize = 1024;

struct OneByteReader<'a>(&'a [u8]);

impl Read for OneByteReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(1).read(buffer)
    }
}

fn parse(note: impl Read, max_bytes: usize) -> Result<Option<Fields>, String> {
    read(note, max_bytes).unwrap().map_err(|error| error.to_string())
}

/// Checks one input.
pub fn check(note: &[u8]) {
    let found = parse(note, MAX_BYTES);
    assert_eq!(parse(OneByteReader(note), MAX_BYTES), found, "read a byte at a time");
    if note.contains(&b'\r') {
        return;
    }
    let lines: Vec<&[u8]> = note.split(|byte| *byte == b'\n').collect();
    assert_eq!(parse(&*lines.join(&b"\r\n"[..]), MAX_BYTES), found, "with CRLF");
    if !matches!(note.trim_ascii_start().get(..3), Some(b"---" | b"+++")) {
        assert_eq!(found, Ok(None), "there is no fence");
    }
    match &found {
        Ok(Some(fields)) => {
            assert_eq!(
                parse(note.chain(&b"\n---\nbody: [\n+++\n"[..]), MAX_BYTES),
                found,
                "with more body"
            );
            // JSON is YAML too, once the characters that YAML does not take as they are have been escaped.
            let escaped = |one: char| match one {
                '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => format!("\\u{:04x}", u32::from(one)),
                _ => one.into(),
            };
            let json = serde_json::to_string_pretty(fields).unwrap();
            let again = format!("---\n{}\n---\n", json.chars().map(escaped).collect::<String>());
            assert_eq!(parse(again.as_bytes(), again.len()), found, "written again as {again}");
        }
        Ok(None) => {}
        Err(problem) => {
            let line: usize = problem
                .strip_prefix("line ")
                .unwrap()
                .split(':')
                .next()
                .unwrap()
                .parse()
                .unwrap();
            assert!((1..=lines.len()).contains(&line), "there is no such line: {problem}");
        }
    }
}

#[test]
fn the_seeds_pass() {
    for seed in super::seeds("frontmatter") {
        check(&seed);
    }
}
