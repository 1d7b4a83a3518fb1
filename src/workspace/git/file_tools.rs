//! Holds the file tools to what is closed in history. Any other file costs them one look at its path.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::closed::{ClosedHistory, Holdings, refusal, touches_view};
use super::closure::{ForCall, Known};
use super::copies::{is_in_git_dir, may_be_copy};
use super::layout::has_index_name;
use super::ledger::Role;
use super::object_folder::is_temporary;
use super::objects::folder_holding;
use super::removals::removed_paths;
use super::repository::Note;
use super::survey::{Survey, is_object_subfolder};
use crate::base::failure::{At, Failure, Outcome};
use crate::policy::Kind;
use crate::workspace::commit::EntryChange;
use crate::workspace::secrecy::Stamp;
use crate::workspace::{Access, git_index};

const MAX_REMEMBERED_CALLS: usize = 8;

/// Whether a file at `path` could hold objects, by its name.
fn may_hold_objects(path: &Path) -> bool {
    if memchr::memmem::find(path.as_os_str().as_encoded_bytes(), b"objects").is_none() {
        return false;
    }
    let is_pack = path.extension() == Some("pack".as_ref()) && folder_holding(path).is_some();
    is_pack || git_index::is_object(path) || path.iter().skip_while(|name| *name != "objects").any(is_temporary)
}

fn is_named_like_copy(path: &Path) -> bool {
    let parts = path.parent().zip(path.file_name());
    parts.is_some_and(|(folder, name)| may_be_copy(folder, name) && is_in_git_dir(folder))
}

/// The `objects` folders of the repositories that `path` may be a part of.
fn object_folders_of(path: &Path) -> impl Iterator<Item = PathBuf> {
    let stores = path
        .ancestors()
        .filter(|folder| folder.ends_with("objects") || folder.ends_with("lfs"));
    stores.map(|store| store.with_file_name("objects"))
}

/// Whether `folder` has the loose objects or the packs of what is named like a repository. A search passes over those
/// unread, open or not, as they hold no text.
pub(in crate::trusted) fn holds_compressed_objects(folder: &Path) -> bool {
    let mut names = folder.iter().rev();
    names.next().is_some_and(is_object_subfolder)
        && names.next().is_some_and(|name| name == "objects")
        && is_in_git_dir(folder)
}

/// Whether a change could add a name for a blob, or take away what tells where one lay.
fn bears_on_history(access: &Access, change: &EntryChange) -> bool {
    let path = &change.path;
    let name = path.file_name().unwrap_or_default();
    let parent = path.parent().unwrap_or(path);
    let is_near_objects = || {
        let objects = |folder: &Path| access.opener().folder(&folder.join("objects")).is_ok();
        path.ancestors().skip(1).take(4).any(objects)
    };
    let ties_work_tree = ["config", "config.worktree", "gitdir"].iter().any(|tie| name == *tie);
    name == ".git"
        || may_hold_objects(path)
        || is_named_like_copy(path)
        || parent.ends_with("objects/pack")
        || parent.ends_with("objects/info")
        || (change.kind() == Kind::Symlink && path.iter().any(|name| name == "objects"))
        || ((ties_work_tree || may_name_blobs(path)) && is_near_objects())
}

/// An index gives blobs paths, and a replace ref has the person's git check out one blob for another.
fn may_name_blobs(path: &Path) -> bool {
    has_index_name(path)
        || path.ends_with("packed-refs")
        || path
            .parent()
            .is_some_and(|parent| parent.ends_with("reftable") || parent.ends_with("refs/replace"))
}

impl Access<'_> {
    /// Works out what is closed. The repositories of `paths` count even if a walk of the roots does not come to them.
    fn history_around<'p>(&self, known: &mut Known, paths: impl Iterator<Item = &'p Path>) -> Outcome<ForCall> {
        let context = self.git_context();
        let time = SystemTime::now();
        let mut survey = Survey::of_roots(&context).at("the roots")?;
        for folder in paths.flat_map(object_folders_of) {
            if !survey.object_folders.contains_key(&folder) && context.opener().folder(&folder).is_ok() {
                survey.object_folders.insert(folder, None);
            }
        }
        Ok(ForCall {
            call: self.recorder.id.clone(),
            time,
            history: Arc::new(known.closed_history(&context, &survey, &[])?),
            object_folders: survey.object_folders.into_keys().collect(),
        })
    }

    /// The same for one file, unless this call has done so since the file last changed.
    fn history_for_file(&self, path: &Path, metadata: &Metadata) -> Outcome<Arc<ClosedHistory>> {
        let mut known = self.known_repositories()?;
        let is_current = |earlier: &&ForCall| {
            let is_covered =
                |folder: PathBuf| earlier.object_folders.contains(&folder) || self.opener().folder(&folder).is_err();
            earlier.call == self.recorder.id
                && Stamp::of(metadata).is_settled_at(earlier.time)
                && object_folders_of(path).all(is_covered)
        };
        if let Some(earlier) = known.by_call.iter().find(is_current) {
            return Ok(Arc::clone(&earlier.history));
        }
        let latest = self.history_around(&mut known, std::iter::once(path))?;
        let history = Arc::clone(&latest.history);
        known.by_call.insert(0, latest);
        known.by_call.truncate(MAX_REMEMBERED_CALLS);
        Ok(history)
    }

    /// Refuses a file that holds a closed blob. It is called once the file is open, or known to exist.
    pub(in crate::trusted) fn require_open_objects(&self, path: &Path) -> Outcome<()> {
        if !may_hold_objects(path) && !is_named_like_copy(path) {
            return Ok(());
        }
        let metadata = self.opener().entry_handle(path).and_then(|handle| handle.metadata());
        let metadata = metadata
            .at(path.display())?
            .ok_or_else(|| Failure::not_found(path.display()))?;
        let history = self.history_for_file(path, &metadata)?;
        // Git may have packed it since it was opened, and then nothing is known of it any more.
        let current = self.opener().entry_handle(path).and_then(|handle| handle.metadata());
        if current.at(path.display())?.is_some() && !history.withholds(path) {
            return Ok(());
        }
        let around = history
            .repositories
            .iter()
            .filter(|holdings| path.starts_with(&holdings.git_dir));
        Err(refusal(around.filter_map(Holdings::explain_excess).next_back().unwrap_or_else(|| {
            format!(
                "'{}' holds, or may hold, a version of a file that the policy closes, so it cannot be read or copied. \
                 Run git to see the rest of the history.",
                path.display()
            )
        })))
    }

    /// Checks a file tool's changes. It records what the repositories say first, so that the changes open no blob.
    pub(in crate::trusted) fn require_history_kept(&self, changes: &[EntryChange]) -> Outcome<()> {
        if !changes.iter().any(|change| bears_on_history(self, change)) {
            return Ok(());
        }
        let paths = changes.iter().map(|change| change.path.as_path());
        let history = self.history_around(&mut *self.known_repositories()?, paths)?.history;
        history.require_kept(changes, &[])?;
        let removed = removed_paths(changes);
        for change in changes.iter().filter(|change| change.kind() != Kind::Directory) {
            let path = &change.path;
            let guarded = history
                .guarded_around(path)
                .filter(|holdings| !removed.contains(holdings.git_dir.as_path()));
            let is_part = guarded.is_some_and(|holdings| {
                let is_garbage = holdings.deletes_garbage(change);
                let is_taken_out = change.moved_to.is_some() && history.withholds(path);
                may_name_blobs(path)
                    || is_taken_out
                    || (path.starts_with(holdings.git_dir.join("objects")) && !is_garbage)
            });
            if is_part || history.would_borrow(change, changes) {
                return Err(touches_view(path));
            }
        }
        let moved = |change: &'_ EntryChange| Some(changes.get(change.moved_to?)?.path.as_path());
        let folders = changes.iter().filter(|change| change.kind() == Kind::Directory);
        let moves: HashMap<&Path, &Path> = folders
            .filter_map(|change| Some((change.path.as_path(), moved(change)?)))
            .collect();
        require_moved_whole(&history, &moves)?;
        carry_ledgers(self, &mut *self.known_repositories()?, &moves).at("git's history")
    }
}

impl ClosedHistory {
    /// Whether the change would let a repository use the objects of another, with trees of its own that nothing has checked.
    pub(super) fn would_borrow(&self, change: &EntryChange, changes: &[EntryChange]) -> bool {
        let is_carried = || {
            let mut origins = changes
                .iter()
                .filter(|other| other.path.ends_with("objects/info/alternates"));
            origins.any(|origin| {
                origin
                    .moved_to
                    .and_then(|to| changes.get(to))
                    .is_some_and(|to| to.path == change.path)
            })
        };
        self.guards_blobs()
            && change.after.is_some()
            && change.path.ends_with("objects/info/alternates")
            && !is_carried()
    }
}

/// The paths in a history have their meaning from the folder that `.git` lies in, so it moves only with that.
fn require_moved_whole(history: &ClosedHistory, moves: &HashMap<&Path, &Path>) -> Outcome<()> {
    let guarded = history.repositories.iter().filter(|holdings| holdings.is_guarded);
    for Holdings { git_dir, .. } in guarded.filter(|holdings| moves.contains_key(holdings.git_dir.as_path())) {
        let top = git_dir
            .ancestors()
            .find(|folder| folder.ends_with(".git"))
            .and_then(Path::parent);
        if top.is_some_and(|top| !moves.contains_key(top)) {
            return Err(refusal(format!(
                "'{}' holds versions of files that the policy closes, and cannot be moved away from its work tree. Move \
                 the folder that holds both, or ask the user.",
                git_dir.display()
            )));
        }
    }
    Ok(())
}

/// A ledger is kept by its repository's path, so one that moves takes its facts along.
fn carry_ledgers(access: &Access, known: &mut Known, moves: &HashMap<&Path, &Path>) -> io::Result<()> {
    for (from, to) in moves {
        let Some(ledger) = known.tracked.get(*from).map(|tracked| &tracked.repository.ledger) else {
            continue;
        };
        let facts = Role::OF_BLOBS.into_iter().flat_map(|role| ledger.all(role));
        let notes = facts.map(|fact| Note {
            role: fact.role,
            id: fact.id,
            path: ledger.path_bytes(fact.path),
            is_absolute: ledger.is_absolute(fact.path),
        });
        let notes = notes.collect();
        known.repository(to).add_notes(&access.git_context(), notes)?;
    }
    Ok(())
}
