//! Finds the folders that the paths in each repository's history are relative to.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::context::Context;
use super::ledger::Role;
use super::repository::Repository;

/// One sorted list for each of `repositories`, which are sorted by path, so that a submodule comes after its parent.
pub(super) fn tops_of(context: &Context, repositories: &[&Repository]) -> Vec<Vec<PathBuf>> {
    let mut all: Vec<BTreeSet<PathBuf>> = Vec::new();
    for repository in repositories {
        let mut tops: BTreeSet<PathBuf> = repository
            .layout
            .work_trees
            .iter()
            .map(|tree| tree.path.clone())
            .collect();
        for (parent, parent_tops) in repositories.iter().zip(&all) {
            for within in submodule_paths(parent, repository, tops.is_empty()) {
                tops.extend(parent_tops.iter().map(|top| top.join(&within)));
            }
        }
        all.push(tops);
    }
    let is_served = |path: &PathBuf| context.roots.outermost(path).is_some();
    let complete = |(repository, own): (&&Repository, &BTreeSet<PathBuf>)| {
        let mut tops = own.clone();
        if !tops.iter().any(is_served) && context.roots.git_folder_at(&repository.git_dir).is_none() {
            // With no work tree in the roots, it is judged as if it were one itself, and as the clones that have one are.
            let git_dir = Some(repository.git_dir.clone()).filter(is_served);
            tops.insert(git_dir.unwrap_or_else(|| repository.git_dir.join("objects")));
            for (clone, theirs) in repositories.iter().zip(&all) {
                if theirs.iter().any(is_served) && share_a_commit(repository, clone) {
                    tops.extend(theirs.iter().cloned());
                }
            }
        }
        Vec::from_iter(tops)
    };
    repositories.iter().zip(&all).map(complete).collect()
}

/// Where `repository` has lain in `parent`, if it is a submodule of that. By default git names one after its path.
fn submodule_paths(parent: &Repository, repository: &Repository, may_guess: bool) -> BTreeSet<PathBuf> {
    let Some(name) = submodule_name(&parent.git_dir, &repository.git_dir) else {
        return BTreeSet::new();
    };
    let links = parent.ledger.all(Role::Submodule);
    let ours = links.filter(|link| repository.ledger.knows(Role::Commit, link.id));
    let paths: BTreeSet<_> = ours.map(|link| link.path).collect();
    if paths.is_empty() && may_guess {
        return BTreeSet::from([name.into()]);
    }
    paths.into_iter().map(|path| parent.ledger.path(path)).collect()
}

fn submodule_name<'p>(parent: &Path, git_dir: &'p Path) -> Option<&'p Path> {
    let mut within = git_dir.strip_prefix(parent).ok()?;
    if let Ok(linked) = within.strip_prefix("worktrees") {
        within = linked.strip_prefix(linked.iter().next()?).ok()?;
    }
    within.strip_prefix("modules").ok()
}

fn share_a_commit(one: &Repository, other: &Repository) -> bool {
    let is_smaller = one.ledger.weight() < other.ledger.weight();
    let [smaller, larger] = if is_smaller { [one, other] } else { [other, one] };
    smaller
        .ledger
        .all(Role::Commit)
        .any(|commit| larger.ledger.knows(Role::Commit, commit.id))
}
