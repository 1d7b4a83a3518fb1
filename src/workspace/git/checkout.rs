//! A work tree whose repository lies outside the roots, and the part of it that the roots cover.
//!
//! With `--exec-git`, commands get such an *outer repository*.

use std::path::{Path, PathBuf};

#[derive(Clone)]
pub(crate) struct Checkout {
    /// The top of the work tree. It is a root, or lies above one.
    pub top: PathBuf,
    /// The folder with its index and its `HEAD`.
    pub own_dir: PathBuf,
    pub scope: Scope,
}

/// The folders of a work tree that are roots, as git writes them. Each ends with a slash, but for the top, which is empty.
#[derive(Clone)]
pub(crate) struct Scope(Vec<Vec<u8>>);

impl Scope {
    pub(crate) fn whole() -> Self {
        Self(vec![Vec::new()])
    }

    /// `folder` is relative to the top.
    pub(super) fn of_folder(folder: &Path) -> Self {
        let names = folder.iter().flat_map(|name| [name.as_encoded_bytes(), b"/"]);
        Self(vec![names.flatten().copied().collect()])
    }

    /// What any of `checkouts` covers. `None` if that is everything, or there are none.
    pub(super) fn partial_of(checkouts: &[Checkout]) -> Option<Self> {
        let folders = checkouts.iter().flat_map(|checkout| checkout.scope.0.iter().cloned());
        Some(Self(folders.collect())).filter(|scope| !checkouts.is_empty() && !scope.is_whole())
    }

    pub(super) fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.0.iter().any(Vec::is_empty)
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(Vec::as_slice)
    }

    /// Whether `path` lies in a root. That of a folder must end with a slash.
    pub(crate) fn holds(&self, path: &[u8]) -> bool {
        let stays_in = |rest: &[u8]| rest.split(|byte| *byte == b'/').all(|name| name != b"..");
        self.folders()
            .any(|folder| folder.is_empty() || path.strip_prefix(folder).is_some_and(stays_in))
    }
}
