//! Compares commits, trees and indexes in what they have outside the roots. It compares ids, and reads no blob.
//!
//! Each comparison returns the first path that differs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;

use super::checkout::Scope;
use super::closed::beyond_roots;
use super::commits::{Commit, merge_bases};
use super::id::Id;
use super::ledger::Role;
use super::object::{Kind, next_tree_entry};
use super::objects::Objects;
use crate::workspace::git_index::Index;

const FOLDER_MODE: u32 = 0o040_000;

/// The mode and the id at a path, if anything is there.
type Version = Option<(u32, Id)>;
type Altered = io::Result<Option<Vec<u8>>>;
/// The path, version and marks of an index's entry.
type Staged = (Vec<u8>, Version, [u16; 2]);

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

    /// `None` stands for no index. `head` is the commit that the new one goes with.
    pub(super) fn between_indexes(&mut self, old: Option<&Index>, new: Option<&Index>, head: Option<Id>) -> Altered {
        let before = self.staged_outside(old)?;
        let after = self.staged_outside(new)?;
        let same = before.iter().zip(&after).take_while(|(old, new)| old == new).count();
        match ([before.get(same), after.get(same)].into_iter().flatten().min(), new) {
            (Some((path, ..)), _) => Ok(Some(path.clone())),
            (None, Some(new)) => self.in_cached_trees(old, new, head),
            (None, None) => Ok(None),
        }
    }

    /// Sorted. A sparse index has one entry for a whole folder, which the command's git writes out.
    fn staged_outside(&mut self, index: Option<&Index>) -> io::Result<Vec<Staged>> {
        let mut staged = Vec::new();
        let mut pending = Vec::new();
        for entry in index.iter().flat_map(|index| &index.entries) {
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
    fn in_cached_trees(&mut self, old: Option<&Index>, new: &Index, head: Option<Id>) -> Altered {
        let known = old.iter().flat_map(|old| old.cached_trees());
        let known: HashSet<_> = known.map(|(tree, _)| (tree.path, tree.id)).collect();
        let top = self.top_of(head)?;
        // The folders on the way to the latest tree, each with its entries in `head`.
        let mut above = vec![(Vec::new(), self.entries(top)?)];
        for (tree, count) in new.cached_trees() {
            let folder = &*tree.path;
            let start = new.entries.partition_point(|entry| entry.path.as_slice() < folder);
            let from_start = new.entries.split_at(start).1;
            if from_start.partition_point(|entry| entry.path.starts_with(folder)) != count {
                return Ok(Some(folder.into()));
            }
            if self.scope.holds(folder) || known.contains(&(tree.path.clone(), tree.id)) {
                continue;
            }
            let path = folder.strip_suffix(b"/").unwrap_or(folder);
            above.retain(|(known, _)| path.starts_with(known));
            let mut committed = top;
            while let Some((parent, entries)) = above.last().filter(|_| !path.is_empty()) {
                let rest = path.split_at(parent.len()).1;
                let name = rest.split(|byte| *byte == b'/').next().unwrap_or(rest);
                committed = entries.get(name).copied().filter(|found| is_folder(Some(*found)));
                if name == rest {
                    break;
                }
                let below = [parent.as_slice(), name, b"/"].concat();
                above.push((below, self.entries(committed)?));
            }
            let cached = Id::from_bytes(tree.id).map(|id| (FOLDER_MODE, id));
            if let Some(altered) = self.at(path, cached, committed, &[])? {
                return Ok(Some(altered));
            }
        }
        Ok(None)
    }
}
