//! Where the policy applies: in the roots, less the paths that no policy can open up. Those are the gateway's own
//! files, and the names under which it stages changes.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Metadata;

use crate::base::failure::{Code, Error, Failure};
use crate::platform;
use crate::policy::{Entry, Kind, fold};
use crate::trusted::host;
use cap_fs_ext::MetadataExt;

pub(crate) const STAGING_PREFIX: &str = ".fsgate-stage-";
/// Stands for whatever name an agent may come up with.
pub(crate) const ANY_NAME: &str = "any-name";
/// The most links that one path may lead through.
pub(crate) const MAX_LINKS: usize = 40;

/// Reserved paths are kept case-folded and with a final `/`, so that a prefix matches whole components on any disk.
pub(crate) struct Boundary {
    /// Canonical, in the operator's order.
    roots: Vec<PathBuf>,
    /// The gateway's own files and folders.
    own: Vec<String>,
    /// The same, as real paths.
    own_paths: Vec<PathBuf>,
    /// The roots, the gateway's files, and each link on the way to one.
    pinned: Vec<String>,
    /// The gateway's folders again, for when a mount shows one under a second path.
    folders: Vec<(u64, u64)>,
}

impl Boundary {
    /// Each root comes as its canonical path and as the operator spelled it.
    pub(in crate::trusted) fn new(roots: &[(&Path, &Path)], own_paths: &[PathBuf]) -> Result<Self, Error> {
        let mut links = Vec::new();
        let mut own = Vec::new();
        let mut real_paths = Vec::new();
        let mut folders = Vec::new();
        for path in own_paths {
            let absolute =
                std::path::absolute(path).map_err(|error| Error::new(format!("{}: {error}", path.display())))?;
            let real_path = trace(&absolute, &mut links);
            let real = key(&real_path);
            if let Some((root, _)) = roots.iter().find(|(root, _)| key(root).starts_with(&real)) {
                return Err(Error::new(format!(
                    "the root {} lies in {}, which holds the gateway's own files and is never served. Give those a folder of their own.",
                    root.display(),
                    path.display()
                )));
            }
            own.push(real);
            real_paths.push(real_path);
            if host::is_folder(path) {
                let metadata = host::folder(path).and_then(|folder| folder.dir_metadata());
                folders.extend(metadata.map(|metadata| (metadata.dev(), metadata.ino())));
            }
        }
        let mut pinned: Vec<String> = roots.iter().map(|(_, given)| key(&trace(given, &mut links))).collect();
        pinned.extend(links.iter().map(|link| key(link)).chain(own.iter().cloned()));
        Ok(Self {
            roots: roots.iter().map(|(root, _)| root.into()).collect(),
            own,
            own_paths: real_paths,
            pinned,
            folders,
        })
    }

    pub(crate) fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub(in crate::trusted) fn own_paths(&self) -> &[PathBuf] {
        &self.own_paths
    }

    pub(super) fn roots_holding(&self, path: &Path) -> impl Iterator<Item = &PathBuf> {
        self.roots.iter().filter(move |root| path.starts_with(root))
    }

    /// `path` as the policy sees it from each root that holds it.
    pub(super) fn entries(&self, path: &Path, kind: Kind) -> impl Iterator<Item = Entry> {
        self.roots_holding(path).map(move |root| Entry::new(root, path, kind))
    }

    /// Whether `path` is, or lies in, something of the gateway's.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        let path = key(path);
        self.own.iter().any(|own| path.starts_with(own)) || path.split('/').any(|name| name.starts_with(STAGING_PREFIX))
    }

    /// Whether something of the gateway's lies in `folder`.
    pub(crate) fn has_own_files_in(&self, folder: &Path) -> bool {
        let folder = key(folder);
        self.own.iter().any(|own| own.starts_with(&folder))
    }

    pub(crate) fn hides_folder(&self, metadata: &Metadata) -> bool {
        self.folders.contains(&(metadata.dev(), metadata.ino()))
    }

    /// Whether removing or replacing `path` would take a root or a gateway file with it.
    pub(crate) fn pins(&self, path: &Path) -> bool {
        let path = key(path);
        self.pinned.iter().any(|pinned| pinned.starts_with(&path))
    }
}

pub(crate) fn is_staging(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
}

pub(crate) fn reserved_path(asked: &str) -> Failure {
    let message = format!(
        "'{asked}' is, or holds, a root or the gateway's own policy, config, state or audit files. \
         No policy can allow this; choose another path."
    );
    Code::PolicyDenied.because("gateway_file", message)
}

fn key(path: &Path) -> String {
    let mut key = fold(&platform::slashed(path));
    if !key.ends_with('/') {
        key.push('/');
    }
    key
}

/// Where `path` leads, whether or not it exists yet, noting each link on the way.
#[expect(clippy::disallowed_methods, reason = "the operator names these paths")]
pub(in crate::trusted) fn trace(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
    fn follow(path: &Path, links: &mut Vec<PathBuf>, hops: &mut usize) -> PathBuf {
        let mut real = PathBuf::new();
        for component in path.components() {
            if component == Component::ParentDir {
                real.pop();
                continue;
            }
            let next = real.join(component);
            real = match next.read_link() {
                // Without its separator, a drive stands for its current folder.
                _ if matches!(component, Component::Prefix(_)) => next,
                Ok(target) if *hops < MAX_LINKS => {
                    *hops += 1;
                    links.push(next);
                    follow(&real.join(target), links, hops)
                }
                _ => platform::without_aliases(next),
            };
        }
        real
    }
    follow(path, links, &mut 0)
}
