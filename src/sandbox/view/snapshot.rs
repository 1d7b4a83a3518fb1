//! What a caller may see of all the roots at one moment, and the cache that makes the next look quick.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::listing::{Listing, Scanner, Visibility};
use super::tree_watch::{Position, TreeWatch};
use crate::base::failure::{At, Outcome};
use crate::workspace::Access;
use crate::workspace::roots::Root;

const MAX_CACHED: usize = 16;

/// What each of the latest callers may see of a root, kept so that only changed folders are read again.
#[derive(Default)]
pub(crate) struct ListingCache {
    cached: Mutex<Vec<Cached>>,
    pub(super) watch: TreeWatch,
}

#[derive(Clone)]
struct Cached {
    /// The id of a caller's decision cache, and a root.
    key: (u64, PathBuf),
    listing: Arc<Listing>,
    position: Position,
    /// No watch reports a new mount.
    mounts: Vec<(u64, PathBuf)>,
}

#[derive(Clone)]
pub(crate) struct Snapshot {
    /// The outermost roots, sorted.
    pub(super) roots: Vec<(PathBuf, Arc<Listing>)>,
    /// It shows every change before these two.
    pub(super) position: Position,
    pub(super) time: SystemTime,
}

impl Snapshot {
    pub(super) fn folder(&self, path: &Path) -> Option<&Listing> {
        let (root, listing) = self.roots.iter().find(|(root, _)| path.starts_with(root))?;
        let mut names = path.strip_prefix(root).ok()?.iter();
        names.try_fold(&**listing, |listing, name| listing.folder(name))
    }

    /// `None` if there was no such entry.
    pub(super) fn visibility(&self, path: &Path) -> Option<Visibility> {
        self.folder(path.parent()?)?.visibility(path.file_name()?)
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.roots.iter().all(|(_, listing)| listing.is_watched)
    }
}

impl ListingCache {
    /// `mounts` are those in the root. `position` must have been taken just before.
    pub(super) fn scan(
        &self,
        access: &Access,
        root: &Root,
        position: Position,
        mounts: &[(u64, PathBuf)],
    ) -> Outcome<Arc<Listing>> {
        root.refresh()?;
        let key = (access.authorizer.cache_id(), root.path.clone());
        let cached = self.cached.lock().iter().find(|cached| cached.key == key).cloned();
        let changes = cached
            .as_ref()
            .filter(|cached| cached.mounts == mounts)
            .and_then(|cached| self.watch.between(cached.position, position));
        let listing = Scanner::new(access, access)
            .with_watch(&self.watch, changes.as_ref())
            .scan(&root.entry_handle(), cached.as_ref().map(|cached| &*cached.listing))
            .map(Arc::new)
            .at(root.path.display())?;
        let mut all = self.cached.lock();
        all.retain(|other| other.key != key);
        all.insert(
            0,
            Cached {
                key,
                listing: Arc::clone(&listing),
                position,
                mounts: mounts.into(),
            },
        );
        all.truncate(MAX_CACHED);
        Ok(listing)
    }
}
