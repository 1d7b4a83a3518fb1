//! Follows a `HEAD` to its commit. A reftable is not read.

use std::io;
use std::path::Path;

use super::id::Id;
use crate::platform;

/// Git follows no more.
const MAX_SYMBOLIC_REFS: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Head {
    Commit(Id),
    /// Its branch has no commit yet.
    Unborn,
    /// It is missing, or git might read it otherwise.
    Unclear,
}

impl Head {
    pub(super) fn commit(self) -> Option<Id> {
        match self {
            Self::Commit(id) => Some(id),
            _ => None,
        }
    }
}

/// What the file `head` stands for. `read` gives a file's bytes, if it exists.
pub(super) fn resolve(
    git_dir: &Path,
    head: &Path,
    read: impl Fn(&Path) -> io::Result<Option<Vec<u8>>>,
) -> io::Result<Head> {
    let commit = |hex: &[u8]| Id::from_hex(hex).map_or(Head::Unclear, Head::Commit);
    let mut text = read(head)?.unwrap_or_default();
    for _ in 0..MAX_SYMBOLIC_REFS {
        let Some(name) = text.trim_ascii_end().strip_prefix(b"ref: ") else {
            return Ok(commit(text.trim_ascii_end()));
        };
        let is_odd = |part: &[u8]| part.is_empty() || part.starts_with(b".") || part.contains(&0);
        if !name.starts_with(b"refs/heads/") || name.split(|byte| *byte == b'/').any(is_odd) {
            break;
        }
        if let Some(loose) = read(&git_dir.join(platform::path_from_bytes(name)))? {
            text = loose;
            continue;
        }
        let packed = read(&git_dir.join("packed-refs"))?.unwrap_or_default();
        let lines = packed.split(|byte| *byte == b'\n');
        let found = lines.filter_map(|line| line.strip_suffix(name)?.strip_suffix(b" "));
        return Ok(match found.collect::<Vec<_>>().as_slice() {
            [] => Head::Unborn,
            [hex] => commit(hex),
            _ => Head::Unclear,
        });
    }
    Ok(Head::Unclear)
}
