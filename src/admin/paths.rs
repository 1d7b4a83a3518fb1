//! Resolves the paths that an operator names, which need not exist.

use std::path::{Path, PathBuf};

use crate::trusted::host;

/// Stands in for the roots if none is named.
const DEFAULT_ROOT: &str = "/project";

/// Returns the path unchanged if there is no current folder to start from.
pub(crate) fn absolute(path: impl AsRef<Path>) -> PathBuf {
    std::path::absolute(&path).unwrap_or_else(|_| path.as_ref().into())
}

/// The roots as a policy would see them, whether or not they exist on this machine.
pub(super) fn nominal_roots(given: &[PathBuf]) -> Vec<PathBuf> {
    let real = |root: &PathBuf| host::real_path(root).unwrap_or_else(|_| absolute(root));
    if given.is_empty() {
        vec![DEFAULT_ROOT.into()]
    } else {
        given.iter().map(real).collect()
    }
}
