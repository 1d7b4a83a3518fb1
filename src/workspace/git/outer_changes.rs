//! Keeps a command's changes to an outer repository from reaching beyond the roots. The policy has decided them already.
//!
//! Other work trees keep their files and their commits. Where the roots cover only a part of a work tree, no new commit
//! alters the rest, and `HEAD` and the index keep what they have there, since the person's files cannot follow.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::File;

use super::checkout::{Checkout, Scope};
use super::closed::beyond_roots;
use super::context::Context;
use super::id::Id;
use super::inert::Format;
use super::inert_config;
use super::layout::{has_index_name, read_config};
use super::object::if_readable;
use super::object_folder::is_temporary;
use super::objects::Objects;
use super::outer_files::{own_dir_of, own_dirs};
use super::outside_diff::OutsideDiff;
use super::refs::{Head, resolve};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::commit::{EntryChange, Form, Version};
use crate::workspace::git_index::{self, Index, StoredIndex};
use crate::workspace::handle::Folder;
use crate::workspace::inert::{MAX_JUDGED_BYTES, may_be_inert};
use crate::workspace::opener::Opener;
use crate::workspace::roots::Root;

/// These give commits other parents or trees than they have.
const REWRITING_HISTORY: [&str; 3] = ["info/grafts", "refs/replace", "shallow"];

pub(super) struct OuterChanges<'c> {
    context: &'c Context<'c>,
    root: &'c Root,
    uppers: &'c [Folder],
    changes: HashMap<&'c Path, &'c EntryChange>,
}

#[derive(Clone, Copy, PartialEq)]
enum Time {
    Before,
    After,
}

fn refused(message: String) -> io::Error {
    beyond_roots(message).into()
}

fn shown(path: &[u8]) -> String {
    platform::path_from_bytes(path).display().to_string()
}

impl<'c> OuterChanges<'c> {
    /// `None` if none of `changes` is in the git folder `root`.
    pub(super) fn new(
        context: &'c Context<'c>,
        root: &'c Root,
        uppers: &'c [Folder],
        changes: &'c [EntryChange],
    ) -> Option<Self> {
        let within = changes.iter().filter(|change| change.path.starts_with(&root.path));
        let changes: HashMap<_, _> = within.map(|change| (change.path.as_path(), change)).collect();
        (!changes.is_empty()).then_some(Self {
            context,
            root,
            uppers,
            changes,
        })
    }

    pub(super) fn git_dir(&self) -> &'c Path {
        &self.root.path
    }

    pub(super) fn partial_checkouts(&self) -> impl Iterator<Item = &'c Checkout> + use<'c> {
        self.root.checkouts.iter().filter(|checkout| !checkout.scope.is_whole())
    }

    fn is_served(&self, own_dir: &Path) -> bool {
        self.root.checkouts.iter().any(|checkout| checkout.own_dir == own_dir)
    }

    fn open(&self, path: &Path, time: Time) -> io::Result<Option<File>> {
        let mut opener = match self.changes.get(path).filter(|_| time == Time::After) {
            Some(change) if change.after.is_none() => return Ok(None),
            Some(_) => Opener::new(self.uppers.to_vec()),
            None => self.context.opener(),
        };
        let mut open = || {
            let handle = opener.entry_handle(path)?;
            let is_file = handle.metadata()?.is_some_and(|found| found.is_file());
            is_file.then(|| Ok(handle.open_file()?.0)).transpose()
        };
        Ok(if_readable(open())?.flatten())
    }

    fn read(&self, path: &Path, time: Time) -> io::Result<Option<Vec<u8>>> {
        self.open(path, time)?.map(git_index::read).transpose()
    }

    fn head(&self, own_dir: &Path, time: Time) -> io::Result<Head> {
        resolve(self.git_dir(), &own_dir.join("HEAD"), |path| self.read(path, time))
    }

    /// Checks which files change, and the commits of the other work trees. `foreign` is what the command did not see.
    pub(super) fn require_own_files(&self, foreign: &[PathBuf]) -> io::Result<()> {
        let mut changes: Vec<&EntryChange> = self.changes.values().copied().collect();
        changes.sort_unstable_by_key(|change| &change.path);
        for change in changes {
            if let Some(problem) = self.problem_with(change, foreign)? {
                let path = change.path.display();
                return Err(refused(format!(
                    "'{path}' cannot be changed: {problem}. Ask the user to do this step."
                )));
            }
        }
        let mut opener = self.context.opener();
        let has_index = self.open(&self.git_dir().join("index"), Time::Before)?.is_some();
        let is_bare = !has_index && read_config(&mut opener, &[self.git_dir()])?.is_core_on("bare");
        for own_dir in own_dirs(&mut opener, self.git_dir())?.iter().skip(is_bare.into()) {
            if !self.is_served(own_dir) && self.head(own_dir, Time::Before)? != self.head(own_dir, Time::After)? {
                return Err(refused(format!(
                    "The command would move the branch that '{}' names. It is checked out in a work tree outside the \
                     roots, whose files would not follow. Work on another branch, or ask the user to do this step.",
                    own_dir.join("HEAD").display()
                )));
            }
        }
        Ok(())
    }

    fn problem_with(&self, change: &EntryChange, foreign: &[PathBuf]) -> io::Result<Option<&'static str>> {
        let git_dir = self.git_dir();
        let path = &change.path;
        let own_dir = own_dir_of(git_dir, path);
        let within = path
            .strip_prefix(own_dir.as_deref().unwrap_or(git_dir))
            .map_err(io::Error::other)?;
        let is_tie = ["", "gitdir", "commondir"].iter().any(|tie| within == Path::new(tie));
        Ok(if own_dir.is_some_and(|own_dir| !self.is_served(&own_dir)) {
            Some("it belongs to a work tree outside the roots, and a command can neither change nor add one")
        } else if is_tie {
            Some("it ties the work tree to its repository")
        } else if foreign.iter().any(|foreign| path.starts_with(foreign)) {
            Some("it belongs to a submodule or a program outside the roots")
        } else if change.after.as_ref().is_some_and(|after| after.form == Form::Link) {
            Some("a link could lead the user's git out of the repository")
        } else if self.partial_checkouts().next().is_some() && alters_history(change, within) {
            Some("the history outside the roots depends on it")
        } else if self.escapes_guards(change, within)? {
            Some("git may run what it says, and the policy's guards do not know it under this path")
        } else {
            None
        })
    }

    /// Whether a config that is there, and that the agent may read, gains nothing that runs.
    fn is_inert_edit(&self, change: &EntryChange) -> io::Result<bool> {
        let names = std::slice::from_ref(&change.path);
        let is_small =
            |version: &Option<Version>| version.as_ref().is_some_and(|it| it.size <= MAX_JUDGED_BYTES as u64);
        let is_judged = may_be_inert(change)
            && change.appended.is_none()
            && is_small(&change.before)
            && is_small(&change.after)
            && self
                .context
                .authorizer
                .allows(&[Action::List, Action::Read], names, Kind::File);
        if !is_judged {
            return Ok(false);
        }
        let texts = self
            .read(&change.path, Time::Before)?
            .zip(self.read(&change.path, Time::After)?);
        Ok(texts.is_some_and(|(old, new)| inert_config::is_inert(Some(&old), Some(&new))))
    }

    /// Git does that to its config when it deletes a branch.
    fn is_rewritten_unchanged(&self, change: &EntryChange) -> io::Result<bool> {
        let versions = change.before.as_ref().zip(change.after.as_ref());
        let has_same_rights = versions.is_some_and(|(old, new)| !old.attributes.has_other_rights(&new.attributes));
        let old = self.read(&change.path, Time::Before)?;
        Ok(has_same_rights && old.is_some() && old == self.read(&change.path, Time::After)?)
    }

    /// The guards know hooks and config by a folder named `.git`. A bare repository has another name, and a linked work
    /// tree keeps its submodules elsewhere. There, a change must be allowed under its usual path too.
    fn escapes_guards(&self, change: &EntryChange, within: &Path) -> io::Result<bool> {
        let git_dir = self.git_dir();
        let is_in_usual_folder =
            git_dir.ends_with(".git") || git_dir.ancestors().any(|folder| folder.ends_with(".git/modules"));
        let is_in_linked_module = within.starts_with("modules") && !change.path.starts_with(git_dir.join("modules"));
        if is_in_usual_folder && !is_in_linked_module {
            return Ok(false);
        }
        let usual = git_dir.join(".git").join(within);
        let is_config = Format::of(&usual) == Some(Format::Config);
        let usual = [usual];
        let authorizer = self.context.authorizer;
        let is_allowed = authorizer.allows(&[change.action()], &usual, change.kind())
            || self.is_rewritten_unchanged(change)?
            || (is_config && authorizer.allows_if_inert(change.action(), &usual) && self.is_inert_edit(change)?);
        Ok(!is_allowed)
    }

    /// `commits` are those that the command adds, and `objects` has them.
    pub(super) fn require_outside_kept(&self, objects: &mut Objects, commits: &[Id]) -> io::Result<()> {
        if let Some(scope) = &Scope::partial_of(&self.root.checkouts) {
            let mut diff = OutsideDiff { objects, scope };
            for commit in commits {
                if let Some(path) = diff.in_commit(*commit)? {
                    return Err(refused(format!(
                        "The new commit {commit} would alter '{}', which lies outside the roots. If the user has staged \
                         that, commit only your part with `git commit -- .`. Ask the user to fetch, pick, revert or \
                         rebase such a commit.",
                        shown(&path)
                    )));
                }
            }
            self.require_stashes_kept(&mut diff)?;
        }
        for checkout in self.partial_checkouts() {
            let scope = &checkout.scope;
            self.require_in_step(&mut OutsideDiff { objects, scope }, &checkout.own_dir)?;
        }
        Ok(())
    }

    /// `git stash pop` would apply only a part of such a stash, and drop all of it.
    fn require_stashes_kept(&self, diff: &mut OutsideDiff) -> io::Result<()> {
        let stashes = |time| {
            let log = self.read(&self.git_dir().join("logs/refs/stash"), time)?;
            let lines = log.as_deref().unwrap_or_default().split(|byte| *byte == b'\n');
            let ids = lines.filter_map(|line| Id::from_hex(line.split(|byte| *byte == b' ').nth(1)?));
            io::Result::Ok(ids.collect::<HashSet<Id>>())
        };
        for &stash in stashes(Time::Before)?.difference(&stashes(Time::After)?) {
            // Its parents are the commit that it was made on, the index, and the untracked files.
            let parents = diff.commit(stash)?.parents;
            let parent = |number: usize| parents.get(number).copied();
            for (old, new) in [(parent(0), Some(stash)), (parent(0), parent(1)), (None, parent(2))] {
                if let Some(path) = diff.between(old, new)? {
                    return Err(refused(format!(
                        "The command would drop a stash that changes '{}', which lies outside the roots. Ask the user \
                         to apply or drop it.",
                        shown(&path)
                    )));
                }
            }
        }
        Ok(())
    }

    fn require_in_step(&self, diff: &mut OutsideDiff, own_dir: &Path) -> io::Result<()> {
        let before = self.head(own_dir, Time::Before)?;
        let after = self.head(own_dir, Time::After)?;
        if after == Head::Unclear && before != after {
            let message = "HEAD would name neither a commit nor a branch. Use `git switch` to change it.";
            return Err(refused(message.into()));
        }
        if before != after
            && let Some(path) = diff.between(before.commit(), after.commit())?
        {
            return Err(refused(format!(
                "HEAD would move to a commit with another version of '{}'. That lies outside the roots, so the user's \
                 file would not follow, and their next commit could revert it. End the command on a commit that is the \
                 same outside the roots, as `git rebase NOW OTHER` and `git merge OTHER` do if OTHER changes only the \
                 roots, or ask the user to switch, pull, merge or rebase.",
                shown(&path)
            )));
        }
        if !self
            .changes
            .keys()
            .any(|path| path.parent() == Some(own_dir) && has_index_name(path))
        {
            return Ok(());
        }
        let read = |time| {
            self.open(&own_dir.join("index"), time)?
                .map(StoredIndex::read)
                .transpose()
        };
        let old = read(Time::Before)?;
        let new = read(Time::After)?;
        let old = old
            .as_ref()
            .map(|old| self.parse(old, own_dir, Time::Before))
            .transpose()?;
        let new = new
            .as_ref()
            .map(|new| self.parse(new, own_dir, Time::After))
            .transpose()?;
        match diff.between_indexes(old.as_ref(), new.as_ref())? {
            Some(path) => Err(refused(format!(
                "Git's index would change for '{}', which lies outside the roots. Limit the command to your folder, as \
                 in `git restore --staged .`, or ask the user to do this step.",
                shown(&path)
            ))),
            None => Ok(()),
        }
    }

    fn parse<'s>(&self, stored: &'s StoredIndex, own_dir: &Path, time: Time) -> io::Result<Index<'s>> {
        let mut folders = Vec::new();
        if time == Time::After {
            folders.extend(if_readable(Opener::new(self.uppers.to_vec()).folder(own_dir))?);
        }
        folders.push(self.context.opener().folder(own_dir)?);
        let index = stored.parse(&folders)?.ok_or_else(git_index::unusable)?;
        match index.shared_name() {
            Some(name) if self.open(&own_dir.join(&name), time)?.is_none() => Err(git_index::unusable().into()),
            _ => Ok(index),
        }
    }
}

/// Whether the change does more to the history than to add objects, which are checked.
fn alters_history(change: &EntryChange, within: &Path) -> bool {
    if !within.starts_with("objects") {
        return REWRITING_HISTORY.iter().any(|name| within.starts_with(name));
    }
    let is_addition = change.before.is_none() && (change.kind() == Kind::Directory || git_index::is_object(within));
    !is_addition && !within.iter().any(is_temporary)
}
