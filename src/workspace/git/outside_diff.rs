//! Compares commits, trees and indexes in what they have outside the roots. It compares ids, and reads no blob.
//!
//! Each comparison returns the first path that differs.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;

use super::checkout::Scope;
use super::closed::beyond_roots;
use super::commits::{Commit, merge_bases};
use super::id::Id;
use super::ledger::Role;
use super::object::{Kind, next_tree_entry};
use super::objects::Objects;
use crate::workspace::git_index::{Index, IndexEntry, NamedObject};

const FOLDER_MODE: u32 = 0o040_000;

/// The mode and the id at a path, if anything is there.
type Version = Option<(u32, Id)>;
type Altered = io::Result<Option<Vec<u8>>>;
/// The path, version and marks of an index's entry.
type Staged = (Vec<u8>, Version, [u16; 2]);
/// The ids of an index's cached trees, by path.
type CachedTrees<'i> = HashMap<Cow<'i, [u8]>, &'i [u8]>;

pub(super) struct OutsideDiff<'d, 'a> {
    pub objects: &'d mut Objects<'a>,
    pub scope: &'d Scope,
}

fn unreadable(id: Id) -> io::Error {
    beyond_roots(format!(
        "Git's object {id} is missing or damaged, so the gateway cannot tell whether files outside the roots would \
         change. Ask the user to do this step."
    ))
    .into()
}

fn is_folder(version: Version) -> bool {
    version.is_none_or(|(mode, _)| Role::of_mode(mode) == Role::Tree)
}

impl OutsideDiff<'_, '_> {
    pub(super) fn commit(&mut self, id: Id) -> io::Result<Commit> {
        Commit::read(self.objects, id)?.ok_or_else(|| unreadable(id))
    }

    fn top_of(&mut self, commit: Option<Id>) -> io::Result<Version> {
        commit.map(|id| Ok((FOLDER_MODE, self.commit(id)?.tree))).transpose()
    }

    fn entries(&mut self, folder: Version) -> io::Result<BTreeMap<Vec<u8>, (u32, Id)>> {
        let mut entries = BTreeMap::new();
        let Some((_, id)) = folder.filter(|(_, id)| *id != Kind::Tree.id_of(id.format(), b"")) else {
            return Ok(entries);
        };
        let tree = self.objects.read(&id, Kind::Tree)?.ok_or_else(|| unreadable(id))?;
        let mut rest = tree.as_slice();
        while !rest.is_empty() {
            let entry = next_tree_entry(&mut rest, id.format());
            let entry = entry.filter(|entry| !entry.name.is_empty() && !entry.name.contains(&b'/'));
            let entry = entry.ok_or_else(|| unreadable(id))?;
            if entries.insert(entry.name.into(), (entry.mode, entry.id)).is_some() {
                return Err(unreadable(id));
            }
        }
        Ok(entries)
    }

    /// `None` stands for a commit without files.
    pub(super) fn between(&mut self, old: Option<Id>, new: Option<Id>) -> Altered {
        let old = self.top_of(old)?;
        let new = self.top_of(new)?;
        self.at(b"", new, old, &[])
    }

    /// What a commit alters itself. A merge may take over what one side alone has changed, and must not drop that.
    pub(super) fn in_commit(&mut self, id: Id) -> Altered {
        let parents = self.commit(id)?.parents;
        let Some((&first, others)) = parents.split_first() else {
            return self.between(None, Some(id));
        };
        let mut merged = Vec::new();
        for &other in others {
            // A stash keeps untracked files in a commit without parents. A search for its base would read all history.
            let adds_nothing = self.commit(other)?.parents.is_empty() && self.between(None, Some(other))?.is_none();
            if adds_nothing || self.between(Some(first), Some(other))?.is_none() {
                continue;
            }
            let theirs = self.top_of(Some(other))?;
            let bases = merge_bases(self.objects, first, other)?;
            merged.extend(bases.is_empty().then_some([theirs, None]));
            for base in bases {
                merged.push([theirs, self.top_of(Some(base))?]);
            }
        }
        let ours = self.top_of(Some(first))?;
        let result = self.top_of(Some(id))?;
        self.at(b"", result, ours, &merged)
    }

    /// Each of `merged` is the version of another parent, and that of its merge base.
    fn at(&mut self, path: &[u8], result: Version, ours: Version, merged: &[[Version; 2]]) -> Altered {
        let folder = [path, if path.is_empty() { b"" } else { b"/" }].concat();
        let mut changed = merged.to_vec();
        changed.retain(|[theirs, base]| *theirs != ours && theirs != base);
        let is_expected = match changed.is_empty() {
            true => result == ours,
            false => changed.iter().all(|sides| *sides == [result, ours]),
        };
        if is_expected || (is_folder(result) && self.scope.holds(&folder)) {
            return Ok(None);
        }
        let versions: Vec<Version> = [result, ours]
            .into_iter()
            .chain(changed.into_iter().flatten())
            .collect();
        if !versions.iter().copied().all(is_folder) {
            return Ok(Some(path.into()));
        }
        let trees = versions.into_iter().map(|version| self.entries(version));
        let trees = trees.collect::<io::Result<Vec<_>>>()?;
        for name in trees.iter().flat_map(BTreeMap::keys).collect::<BTreeSet<_>>() {
            let below: Vec<Version> = trees.iter().map(|tree| tree.get(name).copied()).collect();
            if let Some((&[result, ours], merged)) = below.as_chunks::<2>().0.split_first()
                && let Some(altered) = self.at(&[folder.as_slice(), name].concat(), result, ours, merged)?
            {
                return Ok(Some(altered));
            }
        }
        Ok(None)
    }

    /// `None` stands for no index.
    pub(super) fn between_indexes(&mut self, old: Option<&Index>, new: Option<&Index>) -> Altered {
        let mut before = self.entries_outside(old);
        let mut after = self.entries_outside(new);
        let is_same = |(old, new): &(&&IndexEntry, &&IndexEntry)| {
            old.path == new.path && old.id == new.id && old.stat.mode == new.stat.mode && old.marks() == new.marks()
        };
        let same = before.iter().zip(&after).take_while(is_same).count();
        let before = self.written_out(before.split_off(same))?;
        let after = self.written_out(after.split_off(same))?;
        let same = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
        let first = [before.get(same), after.get(same)].into_iter().flatten().min();
        Ok(first
            .map(|(path, ..)| path.clone())
            .or_else(|| self.in_cached_trees(old, new?)))
    }

    fn entries_outside<'e, 'i>(&self, index: Option<&'e Index<'i>>) -> Vec<&'e IndexEntry<'i>> {
        let entries = index.into_iter().flat_map(|index| &index.entries);
        entries.filter(|entry| !self.scope.holds(&entry.path)).collect()
    }

    /// Sorted. A sparse index has one entry for a whole folder, which the command's git writes out.
    fn written_out(&mut self, entries: Vec<&IndexEntry>) -> io::Result<Vec<Staged>> {
        let mut staged = Vec::new();
        let mut pending = Vec::new();
        for entry in entries {
            pending.push((
                entry.path.clone(),
                Id::from_bytes(entry.id).map(|id| (entry.stat.mode, id)),
            ));
            while let Some((path, version)) = pending.pop() {
                if self.scope.holds(&path) {
                    continue;
                }
                if !is_folder(version) {
                    staged.push((path, version, entry.marks()));
                    continue;
                }
                for (name, below) in self.entries(version)? {
                    let end: &[u8] = if is_folder(Some(below)) { b"/" } else { b"" };
                    pending.push(([path.as_slice(), &name, end].concat(), Some(below)));
                }
            }
        }
        staged.sort();
        Ok(staged)
    }

    /// The person's next commit takes a cached tree on trust, and skips as many entries as that claims to stand for.
    fn in_cached_trees(&self, old: Option<&Index>, new: &Index) -> Option<Vec<u8>> {
        let known = old.iter().flat_map(|old| old.cached_trees());
        let known: HashSet<_> = known.map(|(tree, _)| (tree.path, tree.id)).collect();
        let cached: CachedTrees = new.cached_trees().map(|(tree, _)| (tree.path, tree.id)).collect();
        let is_forged = |(tree, count): &(NamedObject, usize)| {
            let entries = entries_in(&new.entries, &tree.path);
            let is_trusted = self.scope.holds(&tree.path) || known.contains(&(tree.path.clone(), tree.id));
            entries.len() != *count || !(is_trusted || is_made_of(tree, entries, &cached))
        };
        new.cached_trees().find(is_forged).map(|(tree, _)| tree.path.into())
    }
}

fn entries_in<'e, 'i>(entries: &'e [IndexEntry<'i>], folder: &[u8]) -> &'e [IndexEntry<'i>] {
    let from_start = entries
        .split_at(entries.partition_point(|entry| entry.path.as_slice() < folder))
        .1;
    from_start
        .split_at(from_start.partition_point(|entry| entry.path.starts_with(folder)))
        .0
}

/// Whether `tree` is what git would write for `entries`, given the cached trees of its subfolders.
fn is_made_of(tree: &NamedObject, mut entries: &[IndexEntry], cached: &CachedTrees) -> bool {
    let mut bytes = Vec::new();
    while let Some(entry) = entries.first() {
        let rest = entry.path.strip_prefix(&*tree.path).unwrap_or_default();
        let (mode, name, id, count) = match memchr::memchr(b'/', rest) {
            // A sparse index has the folder itself as an entry.
            None if rest.is_empty() => return entry.id == tree.id,
            None => (entry.stat.mode, rest, entry.id, 1),
            Some(slash) => {
                let folder = entry.path.split_at(tree.path.len() + slash + 1).0;
                let Some(id) = cached.get(folder) else { return false };
                (
                    FOLDER_MODE,
                    rest.split_at(slash).0,
                    *id,
                    entries_in(entries, folder).len().max(1),
                )
            }
        };
        bytes.extend([format!("{mode:o} ").as_bytes(), name, b"\0", id].concat());
        entries = entries.split_at(count).1;
    }
    Id::from_bytes(tree.id).is_some_and(|id| Kind::Tree.id_of(id.format(), &bytes) == id)
}
