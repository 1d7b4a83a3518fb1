//! Writes paths and values as git's patterns and config files take them.

use std::path::Path;

/// A pattern for `path`. A byte that a line of text cannot hold is matched by a wildcard.
pub(super) fn pattern(path: &Path) -> String {
    let mut pattern = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' | '\r' => pattern.push('?'),
                '*' | '?' | '[' | '\\' | ' ' => pattern.extend(['\\', character]),
                _ => pattern.push(character),
            }
        }
        pattern += &"?".repeat(chunk.invalid().len());
    }
    pattern
}

pub(crate) fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
    )
}

/// The lines of a config that include the file `name` for the git folders that match `git_dirs`, a pattern.
pub(super) fn include_for(git_dirs: &str, name: &str) -> String {
    format!(
        "[includeIf {}]\n\tpath = {name}\n",
        quoted(&format!("gitdir:{git_dirs}"))
    )
}
