//! The paths that no policy can open up: the gateway's own files, and its staging names.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Metadata;

use super::handle::identity;
use super::resolve::MAX_LINKS;
use super::roots::Roots;
use crate::base::failure::{Code, Error, Failure};
use crate::platform;
use crate::policy::fold;
use crate::trusted::host;

pub(super) const STAGING_PREFIX: &str = ".fsgate-stage-";

/// Paths are kept folded and with a final `/`, so that a prefix is a whole-component match on any disk.
pub(super) struct Reserved {
    own: Vec<String>,
    /// The roots, the gateway's files, and each link on the way to one.
    pinned: Vec<String>,
    /// The gateway's folders again, for when a mount shows one under a second path.
    folders: Vec<(u64, u64)>,
}

impl Reserved {
    pub(super) fn new(own_paths: &[PathBuf], roots: &Roots) -> Result<Self, Error> {
        let mut links = Vec::new();
        let mut own = Vec::new();
        let mut folders = Vec::new();
        for path in own_paths {
            let absolute =
                std::path::absolute(path).map_err(|error| Error::new(format!("{}: {error}", path.display())))?;
            let real = key(&trace(&absolute, &mut links));
            if let Some(root) = roots.iter().find(|root| key(&root.path).starts_with(&real)) {
                return Err(Error::new(format!(
                    "the root {} lies in {}, which holds the gateway's own files and is never served. Give those a folder of their own.",
                    root.path.display(),
                    path.display()
                )));
            }
            own.push(real);
            if host::is_folder(path) {
                let metadata = host::folder(path).and_then(|folder| folder.dir_metadata());
                folders.extend(metadata.as_ref().map(identity));
            }
        }
        let mut pinned: Vec<String> = roots.iter().map(|root| key(&trace(&root.given, &mut links))).collect();
        pinned.extend(links.iter().map(|link| key(link)).chain(own.iter().cloned()));
        Ok(Self { own, pinned, folders })
    }

    /// Whether `path` is, or lies in, something of the gateway's.
    pub(super) fn hides(&self, path: &Path) -> bool {
        let path = key(path);
        self.own.iter().any(|own| path.starts_with(own)) || path.split('/').any(|name| name.starts_with(STAGING_PREFIX))
    }

    /// Whether something of the gateway's lies in `folder`.
    pub(super) fn lies_in(&self, folder: &Path) -> bool {
        let folder = key(folder);
        self.own.iter().any(|own| own.starts_with(&folder))
    }

    pub(super) fn hides_folder(&self, metadata: &Metadata) -> bool {
        self.folders.contains(&identity(metadata))
    }

    /// Whether removing or replacing `path` would take a root or a gateway file with it.
    pub(super) fn pins(&self, path: &Path) -> bool {
        let path = key(path);
        self.pinned.iter().any(|pinned| pinned.starts_with(&path))
    }
}

pub(super) fn is_staging(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(STAGING_PREFIX.as_bytes())
}

pub(super) fn refusal(asked: &str) -> Failure {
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
pub(super) fn trace(path: &Path, links: &mut Vec<PathBuf>) -> PathBuf {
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
