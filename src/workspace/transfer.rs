//! Copies and moves. Every entry on both sides is decided before anything is touched.

use std::collections::HashMap;
use std::io;

use super::claims::{Claim, Reach};
use super::commit::{Authorship, ChangeSet, EntryChange, Form, Operation, Staging, Step};
use super::handle::identity;
use super::locks::lock_entry;
use super::opener::Opener;
use super::previewer::Previewer;
use crate::approval::Preview;
use crate::authz::Checks;

use super::resolve::{Located, Lookup};
use super::tree::{Node, TreeEntry, copy_tree};
use super::undo::Retention;
use super::write::{check_new_entry, require_file_name};
use super::{Access, Attributes};
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::policy::{Action, Kind};

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Copy,
    Rename,
    /// A move to another disk.
    CopyAndDelete,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    /// A file or a link.
    File,
    Folder,
}

pub(crate) struct Transfer<'p> {
    pub subject: Subject,
    pub from: &'p str,
    pub to: &'p str,
    pub overwrite: bool,
}

/// Both sides of a transfer, located, claimed and listed.
struct Sides<'p> {
    source: Located<'p>,
    target: Located<'p>,
    new: Node,
    old: Option<Node>,
    method: Method,
}

/// What to do with one step of a transfer: its action, where, and the entries before and after.
type Visit<'v> = dyn FnMut(Action, &TreeEntry, Option<&Node>, Option<&Node>) -> Outcome<()> + 'v;

impl<'a> Access<'a> {
    pub(crate) fn copy(&self, request: &Transfer) -> Outcome<()> {
        self.transfer(request, Method::Copy)
    }

    pub(crate) fn relocate(&self, request: &Transfer) -> Outcome<()> {
        match self.transfer(request, Method::Rename) {
            // Two mounts of one disk look alike until the rename is tried.
            Err(failure) if failure.reason == "other_disk" => self.transfer(request, Method::CopyAndDelete),
            moved => moved,
        }
    }

    fn transfer(&self, request: &Transfer, method: Method) -> Outcome<()> {
        let (sides, retention, proof, _locks, _claim) = self.retry_while_locked(|| {
            let ((sides, retention, claim), proof) = self
                .authorizer
                .authorize(|checks| self.check_transfer(checks, request, method))?;
            let source = if method == Method::Copy {
                None
            } else {
                lock_entry(&sides.source, sides.method == Method::Rename)?
            };
            let locks = [source, lock_entry(&sides.target, false)?];
            Ok((sides, retention, proof, locks, claim))
        })?;
        let source = sides.source.path();
        let target = sides.target.path();
        self.workspace.secrecy.written_values.follow(&source, &target)?;
        let is_plain_rename = sides.method == Method::Rename && sides.old.is_none() && sides.target.below.is_empty();
        let operation = if sides.old.is_some() {
            Operation::Replace
        } else {
            Operation::Create
        };
        let mut steps = Vec::from_iter((!is_plain_rename).then(|| Step {
            path: sides.target.handle.path.clone(),
            operation,
        }));
        steps.extend((sides.method == Method::CopyAndDelete).then(|| Step {
            path: source.clone(),
            operation: Operation::Remove,
        }));
        let authorship = if method != Method::Copy && request.subject == Subject::Folder {
            Authorship::MovedFolder {
                from: source.clone(),
                to: target.clone(),
            }
        } else {
            Authorship::Own
        };
        let set = ChangeSet {
            authorship,
            renamed: (sides.method == Method::Rename).then(|| source.clone()),
            locked: vec![source.clone(), target.clone()],
            ..ChangeSet::new(retention, steps)
        };
        let build = |staging: &mut Staging| -> io::Result<()> {
            if is_plain_rename {
                staging.plan_rename(&source, &target);
                return Ok(());
            }
            let staged = staging.make_parents(0, &target)?;
            if sides.method == Method::Rename {
                staging.plan_rename(&source, &staged.path);
                return Ok(());
            }
            let arrives =
                |(_, change): &(usize, &EntryChange)| change.after.is_some() && change.path.starts_with(&target);
            let arrivals: Vec<usize> = staging
                .changes
                .iter()
                .enumerate()
                .filter(arrives)
                .map(|(index, _)| index)
                .collect();
            copy_tree(
                staging,
                &proof,
                &sides.new,
                &sides.source.handle,
                &staged,
                &mut arrivals.into_iter(),
                sides.method != Method::Copy,
            )
        };
        self.commit(&proof, set, |staging| {
            build(staging).at(format!("{}' to '{}", request.from, request.to))
        })
        .map(drop)
    }

    fn check_transfer<'p>(
        &self,
        checks: &Checks,
        request: &Transfer<'p>,
        method: Method,
    ) -> Outcome<(Sides<'p>, Retention, Claim<'a>)> {
        let moves = method != Method::Copy;
        let (expected, kinds): (_, &[Kind]) = match request.subject {
            Subject::File => (Kind::File, &[Kind::File, Kind::Symlink]),
            Subject::Folder => (Kind::Directory, &[Kind::Directory]),
        };
        let folders = request.subject == Subject::Folder;
        let lookup = if folders && !moves { Lookup::Read } else { Lookup::Entry };
        let reach = if folders && (moves || request.overwrite) {
            Reach::WholeRoots
        } else {
            Reach::Entries
        };
        let locate = || {
            Ok([
                self.locate(checks, request.from, lookup, expected)?,
                self.locate(checks, request.to, Lookup::Entry, expected)?,
            ])
        };
        let ([source, target], claim) = self.claim(reach, locate)?;
        self.require_apart(checks, &source, &target, expected)?;
        source.require_kind(checks, kinds)?;
        if !folders {
            require_file_name(request.to)?;
        }
        if target.found.is_some() {
            if !request.overwrite {
                return Err(Failure::already_exists(request.to, "Set overwrite to replace it."));
            }
            target.require_kind(checks, kinds)?;
        }

        let mut changes = check_new_entry(checks, &target, expected)?;
        let new = self.list_tree(checks, &source)?;
        let old = target
            .found
            .is_some()
            .then(|| self.list_tree(checks, &target))
            .transpose()?;
        let is_other_disk = source.handle.folder.device != target.handle.folder.device;
        let method = if method == Method::Rename && is_other_disk {
            Method::CopyAndDelete
        } else {
            method
        };
        let sides = Sides {
            source,
            target,
            new,
            old,
            method,
        };
        let mut departed = HashMap::new();
        let mut opener = self.opener();
        let mut names_met = HashMap::new();
        sides.each_step(&mut |action, place, before, after| {
            if let Some(node) = before.filter(|_| action == Action::Read) {
                return self.check_source(checks, &mut opener, &mut names_met, &sides, place, node);
            }
            let change = EntryChange::new(place.path(), before.map(Node::version), after.map(Node::version));
            self.judge_change(checks, &change, &place.names, || {
                // A verdict must not tell anything of a file that the agent may not read yet.
                let source = place.in_tree(&sides.source.path());
                let actions = [Action::List, Action::Read];
                if !self
                    .authorizer
                    .allows(&actions, std::slice::from_ref(&source), Kind::File)
                {
                    return Err(io::ErrorKind::PermissionDenied.into());
                }
                opener.entry_handle(&source)
            });
            place.check(checks, &[Action::List, action], kind_of_step(before, after))?;
            let index = changes.len();
            if method == Method::Rename && after.is_some() {
                if let Some(origin) = departed
                    .get(&place.in_tree(&sides.source.handle.path))
                    .and_then(|from: &usize| changes.get_mut(*from))
                {
                    origin.moved_to = Some(index);
                }
            } else if method == Method::Rename {
                departed.insert(place.path().to_owned(), index);
            }
            changes.push(change);
            Ok(())
        })?;
        // The commit checks this too, but nobody should be asked to approve a move that would fail.
        self.require_history_kept(&changes)?;
        let retention = self.decide_retention(checks, changes)?;
        checks.as_previewed(|| self.preview(&sides))?;
        Ok((sides, retention, claim))
    }

    /// Checks that a file or link may be read, and that nothing which is closed or masked in it would show at the target.
    fn check_source(
        &self,
        checks: &Checks,
        opener: &mut Opener,
        names_met: &mut HashMap<(u64, u64), usize>,
        sides: &Sides,
        place: &TreeEntry,
        node: &Node,
    ) -> Outcome<()> {
        let is_file = node.form == Form::File;
        let targets: Vec<_> = sides.target.names.iter().map(|top| place.in_tree(top)).collect();
        let moves_with_folder = sides.method != Method::Copy && sides.new.kind() == Kind::Directory;
        let is_carried = is_file
            && moves_with_folder
            && targets
                .first()
                .is_some_and(|target| self.carry_if_closed(checks, place.path(), target));
        place.check(checks, &[Action::List, Action::Read], node.kind())?;
        // A copy of a file is no link to it, so only a rename is sure to keep a closed one closed.
        if is_file && node.hard_links > 1 && !(is_carried && sides.method == Method::Rename) {
            let met = names_met.entry(node.identity).or_default();
            // Each check covers all names but one, so two cover all. A carried file is decided by other rules.
            *met += usize::from(!is_carried);
            if is_carried || *met <= 2 {
                let found = opener.entry_handle(place.path()).and_then(|handle| handle.metadata());
                let shown = place.shown();
                self.check_hard_links(checks, place.path(), found.at(&shown)?.as_ref(), &shown)?;
            }
        }
        if is_file && sides.method != Method::Rename {
            self.require_open_objects(place.path())?;
        }
        if is_file && !is_carried {
            self.check_stays_masked(checks, opener, &place.names, &targets)?;
        }
        Ok(())
    }

    /// The contents of each file that needs approval. Without them, the agent could swap the source once it has approval.
    fn preview(&self, sides: &Sides) -> Outcome<Vec<Preview>> {
        let mut previewer = Previewer::new(self);
        let mut previews = Vec::new();
        let mut opener = self.opener();
        sides.each_step(&mut |action, place, _, after| {
            let Some(kind) = after.map(Node::kind).filter(|kind| *kind != Kind::Directory) else {
                return Ok(());
            };
            if !self.authorizer.allows(&[action], &place.names, kind) {
                let mut preview = Preview::without_contents(action, place.path(), kind);
                let source = place.in_tree(&sides.source.path());
                let with_text =
                    self.authorizer
                        .allows(&[Action::List, Action::Read], std::slice::from_ref(&source), kind);
                let filled = opener.entry_handle(&source).and_then(|handle| {
                    preview.mode = handle
                        .metadata()?
                        .filter(|found| found.is_file())
                        .map(|file| Attributes::of(&file).mode);
                    previewer.fill(&mut preview, &handle, with_text)
                });
                filled.at(sides.source.asked)?;
                previews.push(preview);
            }
            Ok(())
        })?;
        Ok(previews)
    }

    /// Refuses a transfer onto or into itself, and a link that leads where the agent may not go.
    fn require_apart(&self, checks: &Checks, source: &Located, target: &Located, expected: Kind) -> Outcome<()> {
        let end = |entry: &Located, action| {
            if entry.kind() != Some(Kind::Symlink) {
                return Ok((entry.path(), entry.found.as_ref().map(identity)));
            }
            let end = self.locate(checks, entry.asked, Lookup::Write, expected)?;
            if action == Action::Write {
                check_new_entry(checks, &end, expected)?;
            }
            end.check(checks, &[action], end.kind().unwrap_or(expected))?;
            Ok::<_, Failure>((end.path(), end.found.as_ref().map(identity)))
        };
        let (from, from_id) = end(source, Action::Read)?;
        let (to, to_id) = end(target, Action::Write)?;
        let nested = expected == Kind::Directory && (from.starts_with(&to) || to.starts_with(&from));
        if source.found.is_some()
            && (nested || source.path() == target.path() || (from_id.is_some() && from_id == to_id))
        {
            let message = format!(
                "'{}' and '{}' are the same, or one lies in the other. Choose a target elsewhere.",
                source.asked, target.asked
            );
            return Err(Code::Io.because("onto_itself", message));
        }
        Ok(())
    }
}

impl Sides<'_> {
    /// Visits each read, creation, write and deletion that the transfer amounts to.
    fn each_step(&self, visit: &mut Visit) -> Outcome<()> {
        let source = TreeEntry::top(&self.source);
        each_entry(&self.new, &source, &mut |place, node| match node.kind() {
            Kind::Directory => Ok(()),
            _ => visit(Action::Read, place, Some(node), None),
        })?;
        if self.method != Method::Copy {
            each_entry(&self.new, &source, &mut |place, node| {
                visit(Action::Delete, place, Some(node), None)
            })?;
        }
        each_difference(self.old.as_ref(), &self.new, &TreeEntry::top(&self.target), visit)
    }
}

fn kind_of_step(before: Option<&Node>, after: Option<&Node>) -> Kind {
    after.or(before).map_or(Kind::File, Node::kind)
}

fn each_entry(node: &Node, place: &TreeEntry, visit: &mut dyn FnMut(&TreeEntry, &Node) -> Outcome<()>) -> Outcome<()> {
    visit(place, node)?;
    node.children
        .iter()
        .try_for_each(|child| each_entry(child, &place.child(&child.name), visit))
}

fn each_difference(old: Option<&Node>, new: &Node, place: &TreeEntry, visit: &mut Visit) -> Outcome<()> {
    let kept = old.filter(|old| old.kind() == new.kind());
    let mut delete = |node, place: &TreeEntry| {
        each_entry(node, place, &mut |place, node| {
            visit(Action::Delete, place, Some(node), None)
        })
    };
    match (old, kept) {
        (Some(old), None) => delete(old, place)?,
        (_, Some(kept)) => {
            for gone in kept.children.iter().filter(|child| new.child(&child.name).is_none()) {
                delete(gone, &place.child(&gone.name))?;
            }
        }
        (None, None) => {}
    }
    visit(
        if kept.is_some() { Action::Write } else { Action::Create },
        place,
        kept,
        Some(new),
    )?;
    new.children.iter().try_for_each(|child| {
        each_difference(
            kept.and_then(|kept| kept.child(&child.name)),
            child,
            &place.child(&child.name),
            visit,
        )
    })
}
