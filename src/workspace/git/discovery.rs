//! Finds the outer repository of each root, once, at the start.
//!
//! An agent may have written the `.git` file in a root. So a repository that such a file names counts only if it names
//! that work tree in turn, in a file outside the roots.

use std::io;
use std::path::{Path, PathBuf};

use super::checkout::{Checkout, Scope};
use super::layout::read_config;
use crate::base::failure::Error;
use crate::platform;
use crate::trusted::host;
use crate::workspace::Attributes;
use crate::workspace::opener::Opener;
use crate::workspace::roots::{Root, Roots};

/// Adds the git folders of the outer repositories to `roots`, for commands only.
pub(crate) fn add_outer_repositories(roots: &mut Roots) -> Result<(), Error> {
    let mut added: Vec<Root> = Vec::new();
    for root in roots.all_outermost() {
        let refused = |problem| Error::new(format!("--exec-git: {}: {problem}.", root.path.display()));
        let Some((mut git_folder, checkout)) = find(roots, root).map_err(refused)? else {
            continue;
        };
        let Some(known) = added.iter_mut().find(|known| known.path == git_folder.path) else {
            git_folder.checkouts.push(checkout);
            added.push(git_folder);
            continue;
        };
        match known.checkouts.iter_mut().find(|known| known.top == checkout.top) {
            Some(known) => known.scope.add(checkout.scope),
            None => known.checkouts.push(checkout),
        }
    }
    roots.0.extend(added);
    Ok(())
}

/// Marks the roots for which [`add_outer_repositories`] would find a repository, or say what is wrong with it.
pub(crate) fn note_outer_repositories(roots: &mut Roots) {
    let has_one = |root| !matches!(find(roots, root), Ok(None));
    let found: Vec<bool> = roots.iter().map(has_one).collect();
    for (root, has_one) in roots.0.iter_mut().zip(found) {
        root.lacks_repository = has_one;
    }
}

/// `None` if the root is in no repository, or its git folder is in the roots. An error is a cause and a next step.
fn find(roots: &Roots, root: &Root) -> Result<Option<(Root, Checkout)>, String> {
    let has_git = |top: &&Path| host::is_file(&top.join(".git")) || host::is_file(&top.join(".git/HEAD"));
    let Some(top) = root.path.ancestors().find(has_git) else {
        return Ok(None);
    };
    let link = top.join(".git");
    let is_moved = |error: io::Error| {
        let link = link.display();
        format!("{link} leads to no git folder ({error}). If that was moved, run `git worktree repair`")
    };
    let own_dir = match host::is_file(&link) {
        true => named_in(&link, "gitdir:"),
        false => host::real_path(&link),
    };
    let own_dir = own_dir.map_err(is_moved)?;
    let common = own_dir.join("commondir");
    let is_linked = host::is_file(&common);
    let git_dir = match is_linked {
        true => named_in(&common, "").map_err(is_moved)?,
        false => own_dir.clone(),
    };
    if roots.outermost(&git_dir).is_some() {
        return Ok(None);
    }
    let git_folder = Root::open(&git_dir).map_err(is_moved)?;
    let is_named_back = if is_linked {
        own_dir.parent() == Some(&git_dir.join("worktrees"))
            && named_in(&own_dir.join("gitdir"), "").is_ok_and(|named| named == link)
    } else {
        let config = read_config(&mut Opener::new(vec![git_folder.folder()]), &[&git_dir]).map_err(is_moved)?;
        config.core_path("worktree").map_or(git_dir == link, |named| {
            host::real_path(&git_dir.join(named)).is_ok_and(|named| named == top)
        })
    };
    if !is_named_back {
        return Err(format!(
            "{} does not name {} as its work tree. If it is one, run `git worktree repair` there, or set core.worktree",
            own_dir.display(),
            top.display()
        ));
    }
    require_usable(roots, root, &git_folder)?;
    let checkout = Checkout {
        top: top.into(),
        own_dir,
        scope: Scope::of_folder(root.path.strip_prefix(top).unwrap_or(&root.path)),
    };
    Ok(Some((git_folder, checkout)))
}

fn require_usable(roots: &Roots, root: &Root, git_folder: &Root) -> Result<(), String> {
    let git_dir = &git_folder.path;
    let owner = |root: &Root| Some(Attributes::of(&root.folder().dir.dir_metadata().ok()?).owner.0);
    let problem = if roots.iter().any(|root| root.path.starts_with(git_dir)) {
        "holds a root. Move the work tree out of it with `git worktree move`"
    } else if !host::is_folder(&git_dir.join("objects")) {
        "has no objects. Mend the repository, or leave out --exec-git"
    } else if host::is_folder(&git_dir.join("reftable")) {
        "keeps its refs in a reftable, which fsgate cannot check. Run `git refs migrate --ref-format=files`"
    } else if owner(git_folder) != owner(root) {
        "has another owner than the root. Give both one owner, or leave out --exec-git"
    } else {
        return Ok(());
    };
    Err(format!("its git folder {} {problem}", git_dir.display()))
}

/// The real path that follows `prefix` in `file`. It may be relative to the file's folder.
fn named_in(file: &Path, prefix: &str) -> io::Result<PathBuf> {
    let text = host::read(file)?;
    let named = text.strip_prefix(prefix.as_bytes()).ok_or(io::ErrorKind::InvalidData)?;
    host::real_path(
        &file
            .with_file_name("")
            .join(platform::path_from_bytes(named.trim_ascii())),
    )
}
