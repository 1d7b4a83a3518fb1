//! Reads commits, trees and indexes, and records in a ledger where each blob lies.
//!
//! It reads every object that there is, and no ref. So stashes, reflogs and unreachable objects count like any other,
//! and replace refs, grafts and shallow marks change nothing.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::rc::Rc;

use super::id::{Format, Id};
use super::ledger::{Ledger, PathId, Role, TOP};
use super::object::{Excess, Kind, commit_ids, next_tree_entry};
use super::objects::Objects;
use crate::workspace::git_index::Index;

const MAX_DEPTH: usize = 256;
/// A few forged trees can stand for more paths than any memory holds.
const MAX_WEIGHT_OF_ONE_TREE: usize = 4_000_000;
const MAX_PREVIOUS_BYTES: usize = 64 << 20;

pub(super) struct Scan<'s, 'a> {
    pub ledger: &'s mut Ledger,
    pub objects: &'s mut Objects<'a>,
    /// The tree that was last recorded at each path. The next one there differs in few entries.
    previous: HashMap<(PathId, Format), Rc<Vec<u8>>>,
    previous_bytes: usize,
    max_weight: usize,
}

/// Keyed digests of an index's entries, so that only the changed ones are recorded when it is written anew.
#[derive(Default)]
pub(super) struct KnownEntries {
    key: RandomState,
    digests: HashSet<u64>,
}

impl<'s, 'a> Scan<'s, 'a> {
    pub(super) fn new(ledger: &'s mut Ledger, objects: &'s mut Objects<'a>) -> Self {
        Self {
            ledger,
            objects,
            previous: HashMap::new(),
            previous_bytes: 0,
            max_weight: 0,
        }
    }

    /// Returns what is known once the index is recorded.
    pub(super) fn add_index(&mut self, index: &Index, known: &KnownEntries) -> io::Result<KnownEntries> {
        let mut digests = HashSet::new();
        for named in index.named_objects() {
            let digest = known.key.hash_one(&named);
            digests.insert(digest);
            let Some(id) = Id::from_bytes(named.id).filter(|_| !known.digests.contains(&digest)) else {
                continue;
            };
            self.objects.control().check()?;
            let path = match named.path.strip_suffix(b"/").unwrap_or(&named.path) {
                b"" => TOP,
                path => self.ledger.below(TOP, path)?,
            };
            match Role::of_mode(named.mode) {
                Role::Tree => self.add_top_tree(id, path)?,
                // In a split index, an entry that replaces a shared one has no name.
                _ if path == TOP => {}
                role => self.ledger.add(role, id, path)?,
            }
        }
        Ok(KnownEntries {
            key: known.key.clone(),
            digests,
        })
    }

    /// Records objects that have arrived.
    pub(super) fn add_objects(&mut self, arrived: &[(Id, Kind)]) -> io::Result<()> {
        let of_kind = |wanted| {
            arrived
                .iter()
                .filter(move |(_, kind)| *kind == wanted)
                .map(|(id, _)| *id)
        };
        for commit in of_kind(Kind::Commit) {
            self.add_commit(commit)?;
        }
        for tree in of_kind(Kind::Tree) {
            for path in self.ledger.paths_of(Role::MissingTree, tree).collect::<Vec<_>>() {
                self.add_top_tree(tree, path)?;
            }
        }
        let orphans = of_kind(Kind::Tree).filter(|tree| !self.ledger.knows(Role::Tree, *tree));
        let orphans: Vec<Id> = orphans.collect();
        self.add_orphans(&orphans)?;
        for blob in of_kind(Kind::Blob) {
            if self.ledger.places_of(blob).next().is_none() {
                self.ledger.add(Role::UnnamedBlob, blob, TOP)?;
            }
        }
        Ok(())
    }

    fn add_commit(&mut self, id: Id) -> io::Result<()> {
        if self.ledger.knows(Role::Commit, id) {
            return Ok(());
        }
        let Some(commit) = self.objects.read(&id, Kind::Commit)? else {
            return Ok(());
        };
        if let Some(tree) = commit_ids(&commit, b"tree").next() {
            self.add_top_tree(tree, TOP)?;
        }
        self.ledger.add(Role::Commit, id, TOP)
    }

    /// A tree that nothing names is taken for the top of a work tree, as `git write-tree` makes one.
    fn add_orphans(&mut self, trees: &[Id]) -> io::Result<()> {
        let mut inner = HashSet::new();
        for id in trees {
            let tree = self.objects.read(id, Kind::Tree)?.unwrap_or_default();
            let mut rest = tree.as_slice();
            while let Some(entry) = next_tree_entry(&mut rest, id.format()) {
                if Role::of_mode(entry.mode) == Role::Tree {
                    inner.insert(entry.id);
                }
            }
        }
        // Only forged trees, which name each other in a circle, are left for the second round.
        for id in trees.iter().filter(|id| !inner.contains(*id)).chain(trees) {
            if !self.ledger.knows(Role::Tree, *id) {
                self.add_top_tree(*id, TOP)?;
            }
        }
        Ok(())
    }

    fn add_top_tree(&mut self, id: Id, path: PathId) -> io::Result<()> {
        self.max_weight = self.ledger.weight() + MAX_WEIGHT_OF_ONE_TREE;
        self.add_tree(id, path, 0)
    }

    /// The tree itself is recorded last, so a scan that is stopped can go on from what it has recorded.
    fn add_tree(&mut self, id: Id, path: PathId, depth: usize) -> io::Result<()> {
        if self.ledger.has(Role::Tree, id, path) {
            return Ok(());
        }
        if depth > MAX_DEPTH || self.ledger.weight() > self.max_weight {
            return Err(Excess("a tree of more than 256 levels or a million files").into());
        }
        let Some(tree) = self.objects.read(&id, Kind::Tree)? else {
            return self.ledger.add(Role::MissingTree, id, path);
        };
        let previous = self.previous.remove(&(path, id.format())).unwrap_or_default();
        self.previous_bytes -= previous.len();
        let mut recorded = previous.as_slice();
        let mut rest = tree.as_slice();
        while let Some(entry) = next_tree_entry(&mut rest, id.format()) {
            if let Some(after) = recorded.strip_prefix(entry.stored) {
                recorded = after;
                continue;
            }
            let mut ahead = recorded;
            while next_tree_entry(&mut ahead, id.format()).is_some_and(|old| old.name <= entry.name) {
                recorded = ahead;
            }
            let below = self.ledger.below(path, entry.name)?;
            match Role::of_mode(entry.mode) {
                Role::Tree => self.add_tree(entry.id, below, depth + 1)?,
                role => self.ledger.add(role, entry.id, below)?,
            }
        }
        if self.previous_bytes > MAX_PREVIOUS_BYTES {
            self.previous.clear();
            self.previous_bytes = 0;
        }
        self.previous_bytes += tree.len();
        self.previous.insert((path, id.format()), tree);
        self.ledger.add(Role::Tree, id, path)
    }
}
