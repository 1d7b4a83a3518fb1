//! Tells whose each file in an outer repository's git folder is. The layout is git's `gitrepository-layout`.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::checkout::Scope;
use super::context::Context;
use super::layout::{has_index_name, names_in, read_config};
use crate::workspace::opener::Opener;
use crate::workspace::roots::{Root, normalise};

/// What all work trees share, less [`OF_MAIN_WORK_TREE`].
const SHARED: [&str; 14] = [
    "branches",
    "common",
    "config",
    "description",
    "gc.log",
    "hooks",
    "info",
    "lfs",
    "logs",
    "objects",
    "packed-refs",
    "refs",
    "rr-cache",
    "shallow",
];
const OF_MAIN_WORK_TREE: [&str; 5] = [
    "info/sparse-checkout",
    "logs/HEAD",
    "refs/bisect",
    "refs/rewritten",
    "refs/worktree",
];
/// Git's other names, besides the indexes and those in capitals.
const OF_GIT: [&str; 9] = [
    "commondir",
    "config.worktree",
    "gitdir",
    "locked",
    "modules",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
    "worktrees",
];

/// The folder of the work tree that `path` belongs to. `None` if all work trees share it.
pub(super) fn own_dir_of(git_dir: &Path, path: &Path) -> Option<PathBuf> {
    let within = path.strip_prefix(git_dir).ok()?;
    if let Ok(linked) = within.strip_prefix("worktrees") {
        return Some(git_dir.join("worktrees").join(linked.iter().next().unwrap_or_default()));
    }
    let is_in = |names: &[&str]| names.iter().any(|name| within.starts_with(name));
    (!is_in(&SHARED) || is_in(&OF_MAIN_WORK_TREE)).then(|| git_dir.into())
}

/// The folders of all its work trees, with the main one's first.
pub(super) fn own_dirs(opener: &mut Opener, git_dir: &Path) -> io::Result<Vec<PathBuf>> {
    Ok([vec![git_dir.into()], names_in(opener, &git_dir.join("worktrees"))?].concat())
}

/// What commands neither see nor change in the outer git folders: the submodules among `git_dirs` that are checked out
/// outside the roots, and, where a part of the history is outside, whatever other programs keep there.
pub(super) fn foreign_entries(context: &Context, git_dirs: &BTreeSet<&Path>) -> io::Result<Vec<PathBuf>> {
    let mut foreign = Vec::new();
    for root in context.roots.git_folders() {
        let mut opener = context.opener();
        let nested = git_dirs.iter().filter(|git_dir| git_dir.starts_with(&root.path));
        for &git_dir in nested.filter(|git_dir| context.roots.git_folder_at(git_dir).is_none()) {
            // Git LFS has a folder `objects` too.
            let names = names_in(&mut opener, git_dir)?;
            if git_dir.ends_with("lfs") && !names.iter().any(|path| path.ends_with("HEAD")) {
                continue;
            }
            let named = read_config(&mut opener, &[git_dir])?.core_path("worktree");
            let top = named.map(|named| normalise(&git_dir.join(named)));
            if !top.is_some_and(|top| context.roots.holding(&top).any(Root::is_served)) {
                foreign.push(git_dir.to_owned());
            }
        }
        if Scope::partial_of(&root.checkouts).is_some() {
            for own_dir in own_dirs(&mut opener, &root.path)? {
                let entries = names_in(&mut opener, &own_dir)?;
                foreign.extend(entries.into_iter().filter(|path| !is_gits_own(path)));
            }
        }
    }
    Ok(foreign)
}

fn is_gits_own(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str).unwrap_or("?");
    // Git must see the lock of a git that the person is running.
    let name = name.strip_suffix(".lock").unwrap_or(name);
    has_index_name(name.as_ref())
        || SHARED.contains(&name)
        || OF_GIT.contains(&name)
        || name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
}
