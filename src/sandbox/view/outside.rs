//! Masks for the folders outside the roots that a command may read.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::FileType;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::listing::{Classifier, Listing, Scanner, Visibility};
use super::masks::{self, Mask};
use crate::base::caller::Caller;
use crate::base::failure::{At, Error, Outcome, if_it_opens};
use crate::platform::{self, FolderWatch};
use crate::policy::{Action, DecisionCache, Entry, Kind, Policy, Source, Verdict};
use crate::trusted::host;
use crate::workspace::handle::{EntryHandle, Folder, kind_of};
use crate::workspace::roots::Root;
use crate::workspace::{Access, CommandPermit};

/// What lies in the subfolders of these came from a package, and runs to 100,000s of files.
const PACKAGE_FOLDERS: [&str; 12] = [
    "lib",
    "lib32",
    "lib64",
    "libexec",
    "share",
    "include",
    "node_modules",
    "registry",
    "pkg",
    "man",
    "sysroot",
    ".git",
];

/// Container images keep applications here, which are neither programs nor libraries.
const OTHER_PROJECTS: &str = "/usr/src";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ScanMode {
    /// Secrets are masked, but for those in the subfolders of [`PACKAGE_FOLDERS`].
    Installed,
    /// Every secret is masked.
    Whole,
    /// What not everyone may read is masked too. Its mode would not stop root.
    PublicOnly,
}

/// Applies the built-in rules on secrets, which hold outside the roots whatever the policy.
pub(crate) struct OutsideMasks {
    rules: Policy,
    cache: Arc<DecisionCache>,
    listings: Mutex<HashMap<PathBuf, Arc<Listing>>>,
    /// The masks of the system's and the toolchains' folders, which seldom change. They are dropped when `watch` fires.
    watched_masks: Mutex<HashMap<PathBuf, Vec<Mask>>>,
    watch: Mutex<FolderWatch>,
}

impl OutsideMasks {
    pub(crate) fn new() -> Result<Self, Error> {
        let rules = Policy::compile(Source::read(Path::new("builtin:default"))?)?;
        Ok(Self {
            cache: rules.decision_cache(&Caller::local(), Timestamp::now()),
            rules,
            listings: Mutex::default(),
            watched_masks: Mutex::default(),
            watch: Mutex::default(),
        })
    }

    /// The masks for a real path outside the roots; `None` if none of it may be seen.
    pub(crate) fn masks(&self, permit: &CommandPermit, top: &Path, mode: ScanMode) -> Outcome<Option<Vec<Mask>>> {
        let access = permit.access;
        let is_folder = host::is_folder(top);
        let by_name = self.is_closed(access, top, if is_folder { Kind::Directory } else { Kind::File });
        if by_name.unwrap_or_else(|| is_secret_file(access, top)) {
            return Ok(None);
        }
        if !is_folder {
            return Ok(host::is_file(top).then(Vec::new));
        }
        // What the operator names may be on a network disk, whose changes no watch reports.
        if mode == ScanMode::Whole {
            let cached = self.listings.lock().get(top).cloned();
            let Some(listing) = self.scan(access, top, mode, cached.as_deref())? else {
                return Ok(None);
            };
            let masks = masks::for_listing(&listing, top);
            self.listings.lock().insert(top.into(), Arc::new(listing));
            return Ok(Some(masks));
        }
        let mut watched_masks = self.watched_masks.lock();
        if !self.watch.lock().is_quiet() {
            watched_masks.clear();
        }
        if !watched_masks.contains_key(top) {
            watched_masks.extend(
                self.scan(access, top, mode, None)?
                    .map(|listing| (top.into(), masks::for_listing(&listing, top))),
            );
        }
        Ok(watched_masks.get(top).cloned())
    }

    fn scan(&self, access: &Access, top: &Path, mode: ScanMode, cached: Option<&Listing>) -> Outcome<Option<Listing>> {
        let Some(folder) = if_it_opens(Root::open(top)).at(top.display())? else {
            return Ok(None);
        };
        match Scanner::new(
            access,
            &OutsideClassifier {
                outside: self,
                access,
                mode,
            },
        )
        .scan(&folder.entry_handle(), cached)
        {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(None),
            scanned => scanned.map(Some).at(top.display()),
        }
    }

    /// `None` for a file that is closed only if it is secret.
    fn is_closed(&self, access: &Access, path: &Path, kind: Kind) -> Option<bool> {
        if access.workspace.boundary.hides(path) {
            return Some(true);
        }
        let entry = Entry::new("/".as_ref(), path, kind);
        let verdict = self.rules.classify(&self.cache, &entry).rulings(Action::Read).verdict();
        verdict.map(|verdict| verdict != Verdict::Allow)
    }
}

/// Where conda keeps the tokens of channels, and the variables that the operator has set for an environment.
fn is_private_to_conda(path: &Path) -> bool {
    match path.file_name().and_then(OsStr::to_str) {
        Some("pkgs" | ".condarc" | "condarc" | "condarc.d" | ".mambarc") => {
            host::is_folder(&path.with_file_name("conda-meta"))
        }
        Some("state") => path.ends_with("conda-meta/state"),
        Some("env_vars.sh") => path.ends_with("activate.d/env_vars.sh"),
        _ => false,
    }
}

fn is_secret_file(access: &Access, path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| Root::open(folder).ok());
    folder
        .zip(path.file_name())
        .is_none_or(|(folder, name)| access.is_secret_at(&folder.folder().entry_handle(name)))
}

struct OutsideClassifier<'a> {
    outside: &'a OutsideMasks,
    access: &'a Access<'a>,
    mode: ScanMode,
}

impl Classifier for OutsideClassifier<'_> {
    fn visibility(&self, folder: &Folder, name: &OsStr, file_type: FileType) -> Option<Visibility> {
        let path = folder.path.join(name);
        let kind = kind_of(file_type);
        let is_private = || {
            folder
                .metadata_of(name)
                .ok()
                .flatten()
                .is_none_or(|metadata| platform::mode(&metadata) & 0o004 == 0)
        };
        let is_of_go = || (name == "src" || name == "test") && host::is_folder(&folder.path.join("pkg/tool"));
        let is_packaged = || PACKAGE_FOLDERS.iter().any(|name| folder.path.ends_with(name)) || is_of_go();
        // A link's target is masked under its own name, and a root has masks of its own.
        let visibility = if kind == Kind::Symlink || self.access.workspace.roots.outermost(&path).is_some() {
            Visibility::Readable
        } else if !(file_type.is_file() || file_type.is_dir())
            || path == Path::new(OTHER_PROJECTS)
            || (self.mode == ScanMode::Installed && is_private_to_conda(&path))
            || (self.mode == ScanMode::PublicOnly && is_private())
            || self.outside.is_closed(self.access, &path, kind)?
        {
            Visibility::Hidden
        } else if kind == Kind::File {
            Visibility::Readable
        } else if self.mode == ScanMode::Installed && is_packaged() {
            // The gateway's own files are masked however deep they lie.
            if self.access.workspace.boundary.has_own_files_in(&path) {
                Visibility::Folder
            } else {
                Visibility::Readable
            }
        } else {
            Visibility::Folder
        };
        Some(visibility)
    }

    fn visibility_by_content(&self, handle: &EntryHandle, _: FileType) -> Visibility {
        if self.mode != ScanMode::Whole {
            self.outside.watch.lock().add_file(&handle.path);
        }
        if self.access.is_secret_at(handle) {
            Visibility::Hidden
        } else {
            Visibility::Readable
        }
    }

    fn new_files_readable(&self, folder: &Path) -> bool {
        if self.mode != ScanMode::Whole {
            self.outside.watch.lock().add(folder);
        }
        true
    }
}
