//! Paths on Windows. The gateway keeps them plain, as `C:\work`, and only `dir` uses `\\?\`.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::base::failure::{Code, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::platform::windows_paths::{self, PathError};

/// A name that is not Unicode stays as it is, and so lies in no root.
pub(super) fn plain(path: PathBuf) -> PathBuf {
    path.to_str().map(native).unwrap_or(path)
}

#[expect(clippy::disallowed_methods, reason = "callers pass the operator's paths")]
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().map(plain)
}

/// Resolves short names, letter case and mapped drives, if the entry exists.
pub(crate) fn without_aliases(path: PathBuf) -> PathBuf {
    real_path(&path).unwrap_or(path)
}

pub(crate) fn slashed(path: &Path) -> Cow<'_, str> {
    windows_paths::slashed(&path.spelled()).into()
}

pub(crate) fn native(path: &str) -> PathBuf {
    windows_paths::plain(path).into()
}

pub(crate) fn parse_path(asked: &str) -> Outcome<Option<Cow<'_, Path>>> {
    windows_paths::parse(asked)
        .map(|path| Some(PathBuf::from(path).into()))
        .map_err(|error| bad_path(asked, error))
}

pub(crate) fn require_plain_names(below_root: &Path, asked: &str) -> Outcome<()> {
    windows_paths::check_below_root(&below_root.to_string_lossy()).map_err(|error| bad_path(asked, error))
}

fn bad_path(asked: &str, error: PathError) -> Failure {
    Code::Validation.because("bad_path", format!("'{asked}' {error}"))
}

pub(crate) fn is_same_but_for_case(one: &Path, other: &Path) -> bool {
    one.to_str()
        .zip(other.to_str())
        .is_some_and(|(one, other)| windows_paths::is_same(one, other))
}

pub(crate) fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).replace('/', r"\").into()
}

/// In the order that they are looked for.
const PROGRAM_EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

#[expect(clippy::disallowed_methods, reason = "the operator names the folders on PATH")]
pub(crate) fn is_program(file: &Path) -> bool {
    let is_known = |found: &OsStr| PROGRAM_EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known));
    file.extension().is_some_and(is_known) && file.is_file()
}

pub(crate) fn program_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let extended = PROGRAM_EXTENSIONS.iter().map(|extension| format!("{name}.{extension}"));
    [name.into()]
        .into_iter()
        .chain(extended)
        .map(|name| folder.join(name))
        .find(|file| is_program(file))
}

#[expect(clippy::disallowed_methods, reason = "both paths are the gateway's own")]
pub(crate) fn link_to_folder(target: &Path, link: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_dir(target, link)
}
