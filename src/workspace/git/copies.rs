//! Finds the copies of files' contents that git keeps as plain text, beside its objects.
//!
//! `commit -v`, `rebase` and `am` leave patches, which name their files. `rerere` and `fsck --lost-found` leave whole
//! files under no path at all, so any of those may be a closed one.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::layout::{MAX_SMALL_FILE_BYTES, names_in, read_small_file};
use crate::workspace::opener::Opener;

pub(in crate::trusted) fn is_in_git_dir(folder: &Path) -> bool {
    folder.iter().any(|name| name.as_encoded_bytes().ends_with(b".git"))
}

/// Whether git may keep such a copy under this name.
pub(in crate::trusted) fn may_be_copy(folder: &Path, name: &OsStr) -> bool {
    may_be_patch(folder, name)
        || folder.ends_with("lost-found/other")
        || folder.parent().is_some_and(|above| above.ends_with("rr-cache"))
}

fn may_be_patch(folder: &Path, name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    let is_in_rebase = || folder.ends_with("rebase-merge") || folder.ends_with("rebase-apply");
    // An editor's backup of the message counts too.
    memchr::memmem::find(name, b"COMMIT_EDITMSG").is_some()
        || ((name == b"patch" || name.iter().all(u8::is_ascii_digit)) && is_in_rebase())
}

/// The copies in `git_dir` that may hold a version of a file that has lain at one of `places`. `None` stands for any place.
pub(super) fn closed_copies(
    opener: &mut Opener,
    git_dir: &Path,
    places: Option<&HashSet<PathBuf>>,
) -> io::Result<Vec<PathBuf>> {
    let mut copies = names_in(opener, &git_dir.join("lost-found/other"))?;
    for conflict in names_in(opener, &git_dir.join("rr-cache"))? {
        copies.extend(names_in(opener, &conflict)?);
    }
    let mut own_dirs = names_in(opener, &git_dir.join("worktrees"))?;
    own_dirs.push(git_dir.into());
    for own_dir in own_dirs {
        for folder in [own_dir.join("rebase-merge"), own_dir.join("rebase-apply"), own_dir] {
            for path in names_in(opener, &folder)? {
                if may_be_patch(&folder, path.file_name().unwrap_or_default())
                    && read_small_file(opener, &path)?.is_some_and(|patch| may_change(&patch, places))
                {
                    copies.push(path);
                }
            }
        }
    }
    Ok(copies)
}

/// Only the ends of paths are compared, since the prefixes in a patch depend on the person's settings.
fn may_change(patch: &[u8], places: Option<&HashSet<PathBuf>>) -> bool {
    let is_separator = |byte: &u8| matches!(byte, b'/' | b' ' | b'\r');
    let lines = patch.split(|byte| *byte == b'\n');
    let headers = lines.filter(|line| line.starts_with(b"diff --"));
    let words: HashSet<&[u8]> = headers.flat_map(|header| header.split(is_separator)).collect();
    let is_named = |place: &PathBuf| {
        let mut parts = place.as_os_str().as_encoded_bytes().rsplit(is_separator);
        parts.next().is_some_and(|end| words.contains(end))
    };
    // Git writes an unusual name in quotes, with escapes.
    let has_quoted_name = words.iter().any(|word| word.contains(&b'"'));
    patch.len() as u64 == MAX_SMALL_FILE_BYTES
        || has_quoted_name
        || (!words.is_empty() && places.is_none_or(|places| places.iter().any(is_named)))
}
