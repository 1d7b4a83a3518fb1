//! Copies and moves. Every entry on both sides is decided before anything is touched.

use std::collections::HashMap;
use std::io;

use super::commit::{ChangeSet, EntryChange, Operation, Staging, Step};
use super::consent::{Preview, Previewer};
use super::handle::identity;
use super::locks::{Claim, Reach, lock_entry};
use super::opener::Opener;
use super::resolve::{Located, Lookup};
use super::tree::{Node, Place, copy_tree};
use super::undo::Keeping;
use super::write::require_file_name;
use super::{Access, Attributes};
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::policy::{Action, Kind};

#[derive(Clone, Copy, PartialEq)]
enum Way {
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

/// Both sides of a transfer, located, claimed and surveyed.
struct Sides<'p> {
    source: Located<'p>,
    target: Located<'p>,
    new: Node,
    old: Option<Node>,
    way: Way,
}

/// What to do with one step of a transfer: its action, where, and the entries before and after.
type Visit<'v> = dyn FnMut(Action, &Place, Option<&Node>, Option<&Node>) -> Outcome<()> + 'v;

impl<'a> Access<'a> {
    pub(crate) fn copy(&self, request: &Transfer) -> Outcome<()> {
        self.transfer(request, Way::Copy)
    }

    pub(crate) fn relocate(&self, request: &Transfer) -> Outcome<()> {
        match self.transfer(request, Way::Rename) {
            // Two mounts of one disk look alike until the rename is tried.
            Err(failure) if failure.reason == "other_disk" => self.transfer(request, Way::CopyAndDelete),
            moved => moved,
        }
    }

    fn transfer(&self, request: &Transfer, way: Way) -> Outcome<()> {
        let (sides, keeping, _locks, _claim) = self.patiently(|| {
            let (sides, keeping, claim) = self.together(|access| access.decide_transfer(request, way))?;
            let source = if way == Way::Copy {
                None
            } else {
                lock_entry(&sides.source, sides.way == Way::Rename)?
            };
            let locks = [source, lock_entry(&sides.target, false)?];
            Ok((sides, keeping, locks, claim))
        })?;
        let source = sides.source.path();
        let target = sides.target.path();
        let is_plain_rename = sides.way == Way::Rename && sides.old.is_none() && sides.target.below.is_empty();
        let operation = if sides.old.is_some() {
            Operation::Replace
        } else {
            Operation::Create
        };
        let mut steps = Vec::from_iter((!is_plain_rename).then(|| Step {
            path: sides.target.handle.path.clone(),
            operation,
        }));
        steps.extend((sides.way == Way::CopyAndDelete).then(|| Step {
            path: source.clone(),
            operation: Operation::Remove,
        }));
        let set = ChangeSet {
            renamed: (sides.way == Way::Rename).then(|| source.clone()),
            locked: vec![source.clone(), target.clone()],
            ..ChangeSet::new(keeping, steps)
        };
        let build = |staging: &mut Staging| -> io::Result<()> {
            if is_plain_rename {
                staging.carry(&source, &target);
                return Ok(());
            }
            let staged = staging.make_parents(0, &target)?;
            if sides.way == Way::Rename {
                staging.carry(&source, &staged.path);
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
                (&sides.new, &sides.source.handle, &staged),
                &mut arrivals.into_iter(),
                sides.way != Way::Copy,
            )
        };
        self.commit(set, |staging| {
            build(staging).at(format!("{}' to '{}", request.from, request.to))
        })
        .map(drop)
    }

    fn decide_transfer<'p>(&self, request: &Transfer<'p>, way: Way) -> Outcome<(Sides<'p>, Keeping, Claim<'a>)> {
        let moves = way != Way::Copy;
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
                self.locate(request.from, lookup, expected)?,
                self.locate(request.to, Lookup::Entry, expected)?,
            ])
        };
        let ([source, target], claim) = self.claim(reach, locate)?;
        self.require_apart(&source, &target, expected)?;
        self.require_kind(&source, kinds)?;
        if !folders {
            require_file_name(request.to)?;
        }
        if target.found.is_some() {
            if !request.overwrite {
                return Err(Failure::already_exists(request.to, "Set overwrite to replace it."));
            }
            self.require_kind(&target, kinds)?;
        }

        let mut changes = self.require_room(&target, expected)?;
        let new = self.survey(&source)?;
        let old = target.found.is_some().then(|| self.survey(&target)).transpose()?;
        let is_other_disk = source.handle.folder.device != target.handle.folder.device;
        let way = if way == Way::Rename && is_other_disk {
            Way::CopyAndDelete
        } else {
            way
        };
        let sides = Sides {
            source,
            target,
            new,
            old,
            way,
        };
        let mut departed = HashMap::new();
        sides.each_step(&mut |action, place, before, after| {
            self.require_in_tree(&[Action::List, action], place, kind_of_step(before, after))?;
            if action == Action::Read {
                return Ok(());
            }
            let index = changes.len();
            if way == Way::Rename && after.is_some() {
                let origin = departed
                    .get(&place.in_tree(&sides.source.handle.path))
                    .and_then(|from| changes.get_mut(*from));
                origin
                    .into_iter()
                    .for_each(|origin: &mut EntryChange| origin.moved_to = Some(index));
            } else if way == Way::Rename {
                departed.insert(place.path().to_owned(), index);
            }
            let [before, after] = [before, after].map(|node| node.map(|node| node.version.clone()));
            changes.push(EntryChange::new(place.path(), before, after));
            Ok(())
        })?;
        let keeping = self.decide_keeping(changes)?;
        self.show(|previewer| self.preview(&sides, previewer))?;
        Ok((sides, keeping, claim))
    }

    /// What would arrive where approval is needed. Otherwise the source could be swapped once it is given.
    fn preview(&self, sides: &Sides, previewer: &mut Previewer) -> Outcome<Vec<Preview>> {
        let mut previews = Vec::new();
        let mut opener = Opener::on_roots(self);
        sides.each_step(&mut |action, place, _, after| {
            let Some(kind) = after.map(Node::kind).filter(|kind| *kind != Kind::Directory) else {
                return Ok(());
            };
            if !self.allows(&[action], &place.names, kind) {
                let mut preview = Preview::bare(action, place.path(), kind);
                let source = place.in_tree(&sides.source.path());
                let with_text = self.allows(&[Action::List, Action::Read], std::slice::from_ref(&source), kind);
                let filled = opener.entry_handle(&source).and_then(|handle| {
                    preview.mode = handle
                        .look()?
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
    fn require_apart(&self, source: &Located, target: &Located, expected: Kind) -> Outcome<()> {
        let end = |entry: &Located, action| {
            if entry.kind() != Some(Kind::Symlink) {
                return Ok((entry.path(), entry.found.as_ref().map(identity)));
            }
            let end = self.locate(entry.asked, Lookup::Write, expected)?;
            if action == Action::Write {
                self.require_room(&end, expected)?;
            }
            self.require_on(&[action], &end, end.kind().unwrap_or(expected))?;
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
        let source = Place::top(&self.source);
        each_entry(&self.new, &source, &mut |place, node| match node.kind() {
            Kind::Directory => Ok(()),
            _ => visit(Action::Read, place, Some(node), None),
        })?;
        if self.way != Way::Copy {
            each_entry(&self.new, &source, &mut |place, node| {
                visit(Action::Delete, place, Some(node), None)
            })?;
        }
        each_difference(self.old.as_ref(), &self.new, &Place::top(&self.target), visit)
    }
}

fn kind_of_step(before: Option<&Node>, after: Option<&Node>) -> Kind {
    after.or(before).map_or(Kind::File, Node::kind)
}

fn each_entry(node: &Node, place: &Place, visit: &mut dyn FnMut(&Place, &Node) -> Outcome<()>) -> Outcome<()> {
    visit(place, node)?;
    node.children
        .iter()
        .try_for_each(|child| each_entry(child, &place.child(&child.name), visit))
}

fn each_difference(old: Option<&Node>, new: &Node, place: &Place, visit: &mut Visit) -> Outcome<()> {
    let kept = old.filter(|old| old.kind() == new.kind());
    let mut delete = |node, place: &Place| {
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
