//! Masks for the folders outside the roots that a command may read.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::FileType;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::listing::{Listing, Look, Scanner, Sight};
use super::{Mask, masks};
use crate::base::caller::Caller;
use crate::base::failure::{At, Error, Outcome, if_it_opens};
use crate::platform::{self, FolderWatch};
use crate::policy::{Action, DecisionCache, Entry, Kind, Policy, Source};
use crate::trusted::host;
use crate::workspace::handle::{Folder, kind_of};
use crate::workspace::roots::Root;
use crate::workspace::{Access, CommandPermit};

/// What lies in the subfolders of these came from a package, and runs to 100,000s of files.
const PACKAGE_FOLDERS: [&str; 10] = [
    "lib",
    "lib32",
    "lib64",
    "libexec",
    "share",
    "include",
    "node_modules",
    "registry",
    "pkg",
    ".git",
];

/// Container images keep applications here, which are neither programs nor libraries.
const OTHER_PROJECTS: &str = "/usr/src";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Thoroughness {
    /// Secrets are masked, but for those in the subfolders of [`PACKAGE_FOLDERS`].
    Installed,
    Whole,
    /// What not everyone may read is masked too. Its mode would not stop root.
    PublicOnly,
}

/// The built-in secret rules, which hold outside the roots whatever the policy.
pub(crate) struct Outside {
    rules: Policy,
    cache: Arc<DecisionCache>,
    known: Mutex<HashMap<PathBuf, Arc<Listing>>>,
    /// The masks of the system's and the toolchains' folders, which seldom change, until one does.
    settled: Mutex<HashMap<PathBuf, Vec<Mask>>>,
    watch: Mutex<FolderWatch>,
}

impl Outside {
    pub(crate) fn new() -> Result<Self, Error> {
        let rules = Policy::compile(Source::read(Path::new("builtin:default"))?)?;
        let cache = rules.decision_cache(&Caller::local(), Timestamp::now());
        Ok(Self {
            rules,
            cache,
            known: Mutex::default(),
            settled: Mutex::default(),
            watch: Mutex::default(),
        })
    }

    fn scan(
        &self,
        access: &Access,
        top: &Path,
        how: Thoroughness,
        known: Option<&Listing>,
    ) -> Outcome<Option<Listing>> {
        let Some(folder) = if_it_opens(Root::open(top)).at(top.display())? else {
            return Ok(None);
        };
        match Scanner::new(
            access,
            &Looker {
                outside: self,
                access,
                thoroughness: how,
            },
        )
        .scan(&folder.entry_handle(), known)
        {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(None),
            scanned => scanned.map(Some).at(top.display()),
        }
    }

    fn is_secret(&self, access: &Access, path: &Path, kind: Kind) -> bool {
        access.workspace.boundary.hides(path)
            || !self
                .rules
                .decide_entry(&self.cache, &Entry::new("/".as_ref(), path, kind))(Action::Read)
            .allows()
    }
}

struct Looker<'a> {
    outside: &'a Outside,
    access: &'a Access<'a>,
    thoroughness: Thoroughness,
}

impl Look for Looker<'_> {
    fn sight(&self, folder: &Folder, name: &OsStr, file_type: FileType) -> Sight {
        let path = folder.path.join(name);
        let kind = kind_of(file_type);
        let is_private = || {
            folder
                .metadata_of(name)
                .ok()
                .flatten()
                .is_none_or(|metadata| platform::mode(&metadata) & 0o004 == 0)
        };
        let is_packaged = || PACKAGE_FOLDERS.iter().any(|name| folder.path.ends_with(name));
        // A link's target is masked under its own name, and a root has masks of its own.
        if kind == Kind::Symlink || self.access.workspace.roots.outermost(&path).is_some() {
            Sight::Open
        } else if !(file_type.is_file() || file_type.is_dir())
            || path == Path::new(OTHER_PROJECTS)
            || self.outside.is_secret(self.access, &path, kind)
            || (self.thoroughness == Thoroughness::PublicOnly && is_private())
        {
            Sight::Hidden
        } else if kind == Kind::File {
            Sight::Open
        } else if self.thoroughness == Thoroughness::Installed && is_packaged() {
            // The gateway's own files are masked however deep they lie.
            if self.access.workspace.boundary.has_own_files_in(&path) {
                Sight::Folder
            } else {
                Sight::Open
            }
        } else {
            Sight::Folder
        }
    }

    fn admits_newcomers(&self, folder: &Path) -> bool {
        if self.thoroughness != Thoroughness::Whole {
            self.outside.watch.lock().add(folder);
        }
        true
    }
}

impl Outside {
    /// The masks for a real path outside the roots; `None` if none of it may be seen.
    pub(crate) fn masks(&self, permit: &CommandPermit, top: &Path, how: Thoroughness) -> Outcome<Option<Vec<Mask>>> {
        let access = permit.access;
        let is_folder = host::is_folder(top);
        if self.is_secret(access, top, if is_folder { Kind::Directory } else { Kind::File }) {
            return Ok(None);
        }
        if !is_folder {
            return Ok(host::is_file(top).then(Vec::new));
        }
        // What the operator names may be on a network disk, whose changes no watch reports.
        if how == Thoroughness::Whole {
            let known = self.known.lock().get(top).cloned();
            let Some(listing) = self.scan(access, top, how, known.as_deref())? else {
                return Ok(None);
            };
            let masks = masks::of(&listing, top);
            self.known.lock().insert(top.into(), Arc::new(listing));
            return Ok(Some(masks));
        }
        let mut settled = self.settled.lock();
        if !self.watch.lock().is_quiet() {
            settled.clear();
        }
        if !settled.contains_key(top) {
            settled.extend(
                self.scan(access, top, how, None)?
                    .map(|listing| (top.into(), masks::of(&listing, top))),
            );
        }
        Ok(settled.get(top).cloned())
    }
}
