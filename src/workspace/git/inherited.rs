//! Tells a path that left an index with a checkout or a merge from one that a command dropped.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;
use std::rc::Rc;

use super::id::Id;
use super::layout::read_small_file;
use super::ledger::Role;
use super::object::{Kind, commit_ids, next_tree_entry};
use super::object_folder::ObjectFolder;
use super::objects::Objects;
use super::refs::resolve;
use super::repository::objects_in;
use crate::workspace::Access;
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;

struct Trees<'a> {
    objects: Objects<'a>,
    read: HashMap<Id, Rc<Vec<u8>>>,
}

impl Access<'_> {
    /// Whether each of `paths` is missing from a commit that was there before the command, and from every commit on a way
    /// from there to the `HEAD` that the command left in `own_dir`. Its files are in `uppers`.
    pub(in crate::trusted) fn is_absence_inherited(
        &self,
        [git_dir, own_dir]: [&Path; 2],
        uppers: &[Folder],
        paths: &[&[u8]],
    ) -> io::Result<bool> {
        let upper = || Opener::new(uppers.to_vec());
        let read = |path: &Path| match read_small_file(&mut upper(), path)? {
            None => read_small_file(&mut self.opener(), path),
            written => Ok(written),
        };
        let mut heads = Vec::new();
        for name in ["HEAD", "MERGE_HEAD"] {
            heads.extend(resolve(git_dir, &own_dir.join(name), read)?.commit());
        }
        let mut known = self.known_repositories()?;
        let repository = known.repository(git_dir);
        let mut new_folder = ObjectFolder::new(git_dir.join("objects"));
        new_folder.refresh(&mut upper(), None)?;
        let mut trees = Trees {
            objects: objects_in(&repository.folders, &self.git_context()).with(&new_folder, upper()),
            read: HashMap::new(),
        };
        let is_old = |commit| repository.ledger.knows(Role::Commit, commit);
        for path in paths {
            if !trees.lack_up_to(&heads, path, is_old)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Trees<'_> {
    /// Whether `path` is missing from one of `heads` and from its ancestors, up to one that `is_old`.
    fn lack_up_to(&mut self, heads: &[Id], path: &[u8], is_old: impl Fn(Id) -> bool) -> io::Result<bool> {
        let mut pending = heads.to_vec();
        let mut seen = HashSet::new();
        while let Some(id) = pending.pop() {
            let commit = self.read(id, Kind::Commit)?;
            let Some(tree) = commit_ids(&commit, b"tree").next() else {
                continue;
            };
            if self.has(tree, path)? {
                continue;
            }
            if is_old(id) {
                return Ok(true);
            }
            pending.extend(commit_ids(&commit, b"parent").filter(|parent| seen.insert(*parent)));
        }
        Ok(false)
    }

    fn has(&mut self, mut id: Id, path: &[u8]) -> io::Result<bool> {
        for name in path.split(|byte| *byte == b'/') {
            let tree = self.read(id, Kind::Tree)?;
            let mut rest = tree.as_slice();
            let mut entries = std::iter::from_fn(|| next_tree_entry(&mut rest, id.format()));
            match entries.find(|entry| entry.name == name).map(|entry| entry.id) {
                Some(below) => id = below,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    fn read(&mut self, id: Id, kind: Kind) -> io::Result<Rc<Vec<u8>>> {
        self.objects.control().check()?;
        if let Some(bytes) = self.read.get(&id) {
            return Ok(Rc::clone(bytes));
        }
        let bytes = self.objects.read(&id, kind)?.unwrap_or_default();
        // Large objects are left out, so that the memory is bounded.
        if self.read.len() < 1000 && bytes.len() < 1 << 16 {
            self.read.insert(id, Rc::clone(&bytes));
        }
        Ok(bytes)
    }
}
