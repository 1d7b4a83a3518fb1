//! Where the operator's tools keep their files, by the gateway's environment.

use std::path::PathBuf;

/// The absolute path in this variable.
pub(super) fn named_by(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

pub(super) fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name)).filter(|path| path.is_absolute())
}

pub(super) fn config_home(name: &str) -> Option<PathBuf> {
    Some(named_by("XDG_CONFIG_HOME").or_else(|| in_home(".config"))?.join(name))
}

pub(super) fn data_home(name: &str) -> Option<PathBuf> {
    Some(
        named_by("XDG_DATA_HOME")
            .or_else(|| in_home(".local/share"))?
            .join(name),
    )
}
