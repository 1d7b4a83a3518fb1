//! Tells which files lie in a cache, which a build or an install can make again.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::failure::if_it_opens;
use crate::workspace::Access;
use crate::workspace::commit::Cache;
use crate::workspace::handle::identity;
use crate::workspace::opener::Opener;

pub(super) const TAG: &str = "CACHEDIR.TAG";
/// What a tag begins with, by the Cache Directory Tagging Specification.
const SIGNATURE: &[u8] = b"Signature: 8a477f597d28d172789f06886806bc55";
const CACHE_NAMES: [&str; 2] = ["node_modules", "__pycache__"];
/// A build tool tags its folder when it creates it, so a much later tag is ignored: an agent could add one to have
/// files evicted first. `inventory` detects the tags that an agent adds sooner than this.
const MAX_TAG_DELAY: Duration = Duration::from_secs(600);

pub(crate) struct Caches<'a> {
    access: &'a Access<'a>,
    opener: Opener,
    folders: HashMap<PathBuf, Option<Cache>>,
}

impl<'a> Caches<'a> {
    pub(crate) fn new(access: &'a Access<'a>) -> Self {
        Self {
            access,
            opener: access.opener(),
            folders: HashMap::new(),
        }
    }

    /// The outermost cache that `path` lies in. A root never counts as a cache.
    pub(crate) fn around(&mut self, path: &Path) -> io::Result<Option<Cache>> {
        let roots = &self.access.workspace.roots;
        let Some(folder) = path
            .parent()
            .filter(|folder| roots.outermost(folder).is_some_and(|root| root.path != *folder))
        else {
            return Ok(None);
        };
        if let Some(cached) = self.folders.get(folder) {
            return Ok(*cached);
        }
        let cache = match self.around(folder)? {
            None if CACHE_NAMES.iter().any(|name| folder.ends_with(name)) => Some(Cache::Named),
            None => if_it_opens(self.tag_in(folder))?.flatten(),
            outer => outer,
        };
        self.folders.insert(folder.into(), cache);
        Ok(cache)
    }

    /// Whether `path` is a cache, or lies in one.
    pub(crate) fn covers(&mut self, path: &Path) -> io::Result<bool> {
        Ok(self.around(&path.join(TAG))?.is_some())
    }

    fn tag_in(&mut self, path: &Path) -> io::Result<Option<Cache>> {
        let folder = self.opener.folder(path)?;
        let mut start = [0; SIGNATURE.len()];
        let (mut file, tag) = folder.open_file(TAG.as_ref())?;
        file.read_exact(&mut start)?;
        let creation_times = tag.created().ok().zip(folder.dir.dir_metadata()?.created().ok());
        let is_late = creation_times
            .is_some_and(|(tag, folder)| tag.duration_since(folder).is_ok_and(|delay| delay > MAX_TAG_DELAY));
        Ok((start == SIGNATURE && !is_late).then(|| Cache::Tagged(identity(&tag))))
    }
}
