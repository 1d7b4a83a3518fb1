//! Closes a file that is a hard link to a closed one. A file with a single name costs nothing here.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use cap_std::fs::Metadata;

use super::link_cache::{LIFETIME_FACTOR, LinkIndex, LinkedFiles};
use super::link_index::{Searched, is_linked};
use super::stamp::Stamp;
use super::sweep::Sweep;
use crate::authz::{Checks, Refusal, is_staging};
use crate::base::failure::{At, Outcome, if_it_opens};
use crate::platform;
use crate::workspace::Access;
use crate::workspace::handle::identity;

/// A hidden folder with more entries is not searched again for each command.
const MAX_SEARCHED_EACH_TIME: usize = 500;

impl Access<'_> {
    /// Checks that the file at the real path `path` may be read under each of its other names.
    pub(in crate::trusted::workspace) fn check_hard_links(
        &self,
        checks: &Checks,
        path: &Path,
        metadata: Option<&Metadata>,
        asked: &str,
    ) -> Outcome<()> {
        let Some(metadata) = metadata else { return Ok(()) };
        let names = self.names_of(metadata).at(asked)?;
        let mut others = names.iter().filter(|name| *name != path);
        others.try_for_each(|other| checks.hard_link(path, other, asked))
    }

    /// The same as a query: why another name of the file is closed, if one is.
    pub(in crate::trusted::workspace) fn closed_hard_link(
        &self,
        path: impl FnOnce() -> PathBuf,
        metadata: &Metadata,
    ) -> io::Result<Option<Refusal>> {
        if !is_linked(metadata) {
            return Ok(None);
        }
        let file = (identity(metadata), platform::change_time(metadata));
        self.authorizer
            .query_hard_links(&path(), file, || self.names_of(metadata))
    }

    /// Every other name in the roots of the `closed` files, of those in the `hidden` folders and of the gateway's own.
    pub(in crate::trusted) fn hard_links_to(&self, closed: &[&Path], hidden: &[&Path]) -> io::Result<Vec<PathBuf>> {
        // The log gains a file with each start of a server. No folder has the empty path.
        let mut linked = self.remembered(Path::new(""), || Ok(self.linked_own_files()))?;
        let mut opener = self.opener();
        for path in closed.iter().filter(|path| !path.file_name().is_some_and(is_staging)) {
            let found = if_it_opens(opener.entry_handle(path).and_then(|handle| handle.metadata()))?;
            linked.extend(found.flatten().filter(is_linked).map(|found| (path.into(), found)));
        }
        for folder in hidden {
            linked.extend(self.remembered(folder, || self.linked_files_in(folder))?);
        }
        let mut names = Vec::new();
        // One of a file's names is enough to find the others.
        let mut seen = HashSet::new();
        for (path, metadata) in linked.iter().filter(|(_, metadata)| seen.insert(identity(metadata))) {
            names.extend(self.names_of(metadata)?.into_iter().filter(|name| name != path));
        }
        Ok(names)
    }

    /// The result of `search`, or that of an earlier search of `top` if that was large.
    fn remembered(&self, top: &Path, search: impl FnOnce() -> io::Result<Searched>) -> io::Result<LinkedFiles> {
        let started = Instant::now();
        let remembered = &self.workspace.hard_links.in_large_folders;
        remembered.lock().retain(|_, (expires, _)| started < *expires);
        if let Some((_, linked)) = remembered.lock().get(top) {
            return Ok(linked.clone());
        }
        let Searched { linked, count } = search()?;
        if count > MAX_SEARCHED_EACH_TIME {
            let expires = started + started.elapsed() * LIFETIME_FACTOR;
            remembered.lock().insert(top.into(), (expires, linked.clone()));
        }
        Ok(linked)
    }

    fn linked_files_in(&self, top: &Path) -> io::Result<Searched> {
        let mut linked = Vec::new();
        let mut sweep = Sweep::new([top.into()]);
        let mut opener = self.opener();
        let mut count = 0;
        while count < self.limits.walk_entries
            && let Some(folder) = sweep.next_folder(&mut opener, &self.workspace.boundary)?
        {
            self.control.check()?;
            for (name, file_type) in if_it_opens(folder.entries())?.into_iter().flatten().flatten() {
                count += 1;
                if file_type.is_dir() {
                    sweep.add(&folder, &name);
                } else if let Some(metadata) = if_it_opens(folder.metadata_of(&name))?.flatten().filter(is_linked) {
                    linked.push((folder.path_of(&name), metadata));
                }
            }
        }
        Ok(Searched { linked, count })
    }

    /// Empty unless the index has seen the file twice.
    fn names_of(&self, metadata: &Metadata) -> io::Result<Vec<PathBuf>> {
        if !is_linked(metadata) {
            return Ok(Vec::new());
        }
        let mut index = self.workspace.hard_links.index.lock();
        let current = index.take().filter(|index| self.is_current(index, metadata));
        let index = index.insert(current.map_or_else(|| self.index_links(), Ok)?);
        let names = index.names.get(&identity(metadata)).into_iter().flatten();
        Ok(names.map(|name| name.to_path_buf()).collect())
    }

    /// Giving a file another name, or renaming it, sets its change time. Renaming a folder above it does not.
    fn is_current(&self, index: &LinkIndex, file: &Metadata) -> bool {
        let is_in_place = |name: &Path| {
            let found = self.workspace.find_file(name).ok().flatten();
            found.is_some_and(|(_, found)| identity(&found) == identity(file)) || self.workspace.boundary.hides(name)
        };
        let mut names = index.names.get(&identity(file)).into_iter().flatten();
        index.began_at.elapsed() < self.control.elapsed()
            || (Instant::now() < index.expires
                && Stamp::of(file).is_settled_at(index.began)
                && names.all(|name| is_in_place(name)))
    }
}
