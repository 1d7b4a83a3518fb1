//! Files whose names say that they are for secrets. For those, doubt means secret.

use std::path::Path;

use super::Detector;

/// A file with a guarded name that is larger than this is not read, and counts as secret unless [`is_other_format`].
pub(crate) const MAX_JUDGED_BYTES: u64 = 1 << 20;

/// Whether the guards close a file at `path` if it is secret.
pub(crate) fn has_guarded_name(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.to_string_lossy().contains(".env"))
}

/// Whether `path` is an example that env files may be compared with.
pub(crate) fn is_example(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "example")
}

/// The names of the examples, in its own folder, that the file at `path` may be compared with.
pub(crate) fn example_names(_path: &Path) -> Vec<String> {
    vec![".env.example".into()]
}

/// Whether the first 4 KiB of a large file show that it only shares a name with secrets, as a Keynote deck does.
pub(crate) fn is_other_format(_path: &Path, _head: &[u8]) -> bool {
    false
}

/// Whether a file with a guarded name is secret. `examples` are the contents of those that no agent wrote.
pub(crate) fn is_secret(_detector: &Detector, _path: &Path, bytes: &[u8], _examples: &[Vec<u8>]) -> bool {
    !bytes.is_empty()
}

/// Each value in a closed file of any name that is not plainly harmless, as a program would get it.
pub(crate) fn secret_values(_detector: &Detector, _path: &Path, bytes: &[u8], _examples: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let value = |line: &[u8]| Some(line.splitn(2, |byte| *byte == b'=').nth(1)?.to_vec());
    bytes.split(|byte| *byte == b'\n').filter_map(value).collect()
}
