//! Paths on Unix: how they are spelled, and the few calls that take one of the operator's.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::base::failure::Outcome;
use crate::base::spelling::Spelled;

#[expect(clippy::disallowed_methods, reason = "callers pass the operator's paths")]
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize()
}

/// The spelling that [`real_path`] would give an entry that is no link.
pub(crate) fn without_aliases(path: PathBuf) -> PathBuf {
    path
}

/// A path as policies and the log spell it.
pub(crate) fn slashed(path: &Path) -> Cow<'_, str> {
    path.spelled()
}

/// Undoes what [`slashed`] does to separators.
pub(crate) fn native(path: &str) -> PathBuf {
    path.into()
}

/// The path that an agent's text stands for. `None` if it can be in no root on this system.
pub(crate) fn parse_path(asked: &str) -> Outcome<Option<Cow<'_, Path>>> {
    // Taken as relative, these would make a file with an odd name where the agent never looks.
    let is_for_windows = match asked.as_bytes() {
        [drive, b':'] | [drive, b':', b'\\' | b'/', ..] => drive.is_ascii_alphabetic(),
        bytes => bytes.starts_with(br"\\"),
    };
    Ok((!is_for_windows).then(|| Path::new(asked).into()))
}

/// Rejects a path below a root if the system would take one of its names for another.
pub(crate) fn require_plain_names(_below_root: &Path, _asked: &str) -> Outcome<()> {
    Ok(())
}

/// Whether the system ignores letter case, and the two differ in nothing else.
pub(crate) fn is_same_but_for_case(_: &Path, _: &Path) -> bool {
    false
}

/// A path as git stores it.
pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

#[expect(clippy::disallowed_methods, reason = "the operator names the folders on PATH")]
pub(crate) fn is_program(file: &Path) -> bool {
    file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok()
}

/// The program that the word `name` stands for in `folder`.
pub(crate) fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    Some(folder.join(name)).filter(|file| is_program(file))
}

#[expect(clippy::disallowed_methods, reason = "both paths are the gateway's own")]
pub(crate) fn link_to_folder(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}
