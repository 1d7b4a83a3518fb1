//! What is known of one repository, whatever the policy: above all, each path at which each blob has lain.
//!
//! Facts are only ever added. So an agent opens no blob by removing the trees, refs or index entries that name it.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::id::Id;
use super::object::Excess;
use crate::platform;

/// A fact or a path takes about 60 bytes of memory.
const MAX_WEIGHT: usize = 16_000_000;
const MAX_RECENT: usize = 100_000;

/// A path, as a node of a tree of names.
pub(super) type PathId = u32;
/// The top of any work tree.
pub(super) const TOP: PathId = 0;
/// Each name directly below this one is a whole absolute path.
pub(super) const ABSOLUTE: PathId = 1;

/// What a fact says of an id and a path. The numbers are stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Role {
    /// The blob lay there.
    File = 1,
    Link = 2,
    /// A submodule lay there, at this commit.
    Submodule = 3,
    /// The tree lay there, and all in it is recorded.
    Tree = 4,
    /// The same, but the repository did not have the tree.
    MissingTree = 5,
    /// The commit's tree is recorded.
    Commit = 6,
    /// Nothing named the blob when it was found.
    UnnamedBlob = 7,
    /// Every object of the pack with this version is recorded.
    ScannedPack = 8,
    /// The pack at this path holds the blob. It is recorded only for blobs that some policy has closed.
    InPack = 9,
}

#[derive(Clone, Copy)]
pub(super) struct Fact {
    pub role: Role,
    pub id: Id,
    pub path: PathId,
}

#[derive(Default)]
struct Node {
    parent: PathId,
    name: Arc<[u8]>,
    children: HashMap<Arc<[u8]>, PathId>,
}

pub(super) struct Ledger {
    nodes: Vec<Node>,
    facts: HashMap<Role, BTreeSet<(Id, PathId)>>,
    weight: usize,
    /// What was added since the last [`Self::keep_new`].
    new_facts: Vec<Fact>,
    kept_nodes: usize,
    kept_weight: usize,
    /// The last of the facts on blobs, and how many came before them.
    recent: Vec<Fact>,
    before_recent: usize,
}

impl Role {
    pub(super) const ALL: [Self; 9] = [
        Self::File,
        Self::Link,
        Self::Submodule,
        Self::Tree,
        Self::MissingTree,
        Self::Commit,
        Self::UnnamedBlob,
        Self::ScannedPack,
        Self::InPack,
    ];
    pub(super) const OF_BLOBS: [Self; 2] = [Self::File, Self::Link];

    /// For the mode of an entry in a tree or an index, which is read as git reads it.
    pub(super) fn of_mode(mode: u32) -> Self {
        match mode & 0o170_000 {
            0o100_000 => Self::File,
            0o120_000 => Self::Link,
            0o040_000 => Self::Tree,
            _ => Self::Submodule,
        }
    }
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            nodes: vec![Node::default(), Node::default()],
            facts: HashMap::new(),
            weight: 0,
            new_facts: Vec::new(),
            kept_nodes: 2,
            kept_weight: 0,
            recent: Vec::new(),
            before_recent: 0,
        }
    }
}

impl Ledger {
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    fn add_weight(&mut self, weight: usize) -> io::Result<()> {
        self.weight += weight;
        if self.weight > MAX_WEIGHT {
            return Err(Excess("more than 16 million commits, trees and versions of files").into());
        }
        Ok(())
    }

    pub(super) fn find_child(&self, parent: PathId, name: &[u8]) -> Option<PathId> {
        self.nodes.get(parent as usize)?.children.get(name).copied()
    }

    /// Adds it if it is new.
    pub(super) fn child(&mut self, parent: PathId, name: &[u8]) -> io::Result<PathId> {
        if let Some(known) = self.find_child(parent, name) {
            return Ok(known);
        }
        self.add_weight(3 + name.len() / 60)?;
        let id = self.nodes.len() as PathId;
        let name: Arc<[u8]> = name.into();
        let above = self.nodes.get_mut(parent as usize).ok_or(io::ErrorKind::InvalidData)?;
        above.children.insert(Arc::clone(&name), id);
        self.nodes.push(Node {
            parent,
            name,
            children: HashMap::new(),
        });
        Ok(id)
    }

    /// Adds a path that is relative to `parent`, with `/` between its names.
    pub(super) fn below(&mut self, parent: PathId, path: &[u8]) -> io::Result<PathId> {
        names(path).try_fold(parent, |parent, name| self.child(parent, name))
    }

    pub(super) fn find_path(&self, path: &[u8]) -> Option<PathId> {
        names(path).try_fold(TOP, |parent, name| self.find_child(parent, name))
    }

    /// As git writes it.
    pub(super) fn path_bytes(&self, mut path: PathId) -> Vec<u8> {
        let mut names = Vec::new();
        while let Some(node) = self.nodes.get(path as usize).filter(|_| path > ABSOLUTE) {
            names.push(&*node.name);
            path = node.parent;
        }
        names.reverse();
        names.join(&b'/')
    }

    /// It is relative to a work tree unless it [`Self::is_absolute`].
    pub(super) fn path(&self, path: PathId) -> PathBuf {
        platform::path_from_bytes(&self.path_bytes(path))
    }

    pub(super) fn is_absolute(&self, path: PathId) -> bool {
        self.nodes
            .get(path as usize)
            .is_some_and(|node| node.parent == ABSOLUTE)
    }

    pub(super) fn add(&mut self, role: Role, id: Id, path: PathId) -> io::Result<()> {
        if self.facts.entry(role).or_default().insert((id, path)) {
            self.new_facts.push(Fact { role, id, path });
            self.add_weight(1)?;
        }
        Ok(())
    }

    pub(super) fn has(&self, role: Role, id: Id, path: PathId) -> bool {
        self.facts.get(&role).is_some_and(|facts| facts.contains(&(id, path)))
    }

    pub(super) fn paths_of(&self, role: Role, id: Id) -> impl Iterator<Item = PathId> {
        let facts = self.facts.get(&role).into_iter();
        facts.flat_map(move |facts| facts.range((id, TOP)..=(id, PathId::MAX)).map(|(_, path)| *path))
    }

    pub(super) fn knows(&self, role: Role, id: Id) -> bool {
        self.paths_of(role, id).next().is_some()
    }

    /// Each path at which a blob has lain.
    pub(super) fn places_of(&self, id: Id) -> impl Iterator<Item = Fact> {
        let in_role = move |role| self.paths_of(role, id).map(move |path| Fact { role, id, path });
        Role::OF_BLOBS.into_iter().flat_map(in_role)
    }

    pub(super) fn all(&self, role: Role) -> impl Iterator<Item = Fact> {
        let facts = self.facts.get(&role).into_iter().flatten();
        facts.map(move |&(id, path)| Fact { role, id, path })
    }

    /// How many facts on blobs have been kept.
    pub(super) fn blob_facts(&self) -> usize {
        self.before_recent + self.recent.len()
    }

    /// At least those facts on blobs that came after the first `count`.
    pub(super) fn blob_facts_after(&self, count: usize) -> Box<dyn Iterator<Item = Fact> + '_> {
        match count.checked_sub(self.before_recent) {
            Some(skipped) => Box::new(self.recent.iter().skip(skipped).copied()),
            None => Box::new(Role::OF_BLOBS.into_iter().flat_map(|role| self.all(role))),
        }
    }

    pub(super) fn new_facts(&self) -> &[Fact] {
        &self.new_facts
    }

    /// Each with its parent, in the order of their ids.
    pub(super) fn new_names(&self) -> impl Iterator<Item = (PathId, &[u8])> {
        self.nodes
            .iter()
            .skip(self.kept_nodes)
            .map(|node| (node.parent, &*node.name))
    }

    pub(super) fn keep_new(&mut self) {
        let new_facts = std::mem::take(&mut self.new_facts).into_iter();
        self.recent
            .extend(new_facts.filter(|fact| Role::OF_BLOBS.contains(&fact.role)));
        if self.recent.len() > MAX_RECENT {
            self.before_recent += std::mem::take(&mut self.recent).len();
        }
        self.kept_nodes = self.nodes.len();
        self.kept_weight = self.weight;
    }

    pub(super) fn discard_new(&mut self) {
        for Fact { role, id, path } in std::mem::take(&mut self.new_facts) {
            self.facts.entry(role).or_default().remove(&(id, path));
        }
        for node in self.nodes.split_off(self.kept_nodes) {
            if let Some(parent) = self.nodes.get_mut(node.parent as usize) {
                parent.children.remove(&node.name);
            }
        }
        self.weight = self.kept_weight;
    }
}

/// A forged tree can have any name, and none may lead out of the work tree.
fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let names = path.split(|byte| *byte == b'/');
    names.map(|name| match name {
        b"" | b"." | b".." => "\u{fffd}".as_bytes(),
        name => name,
    })
}
