//! Copies and moves. Every entry on both sides is decided before anything is touched.

use std::io::{self, ErrorKind};

use super::consent::{Preview, Previewer};
use super::locks::{Claim, Reach};
use super::opener::Opener;
use super::resolve::{Located, Lookup};
use super::spot::identity;
use super::staging::Staging;
use super::tree::{DigestBudget, Node, Place};
use super::write::require_file_name;
use super::{Access, Attributes};
use crate::audit::Change;
use crate::failure::{At, Code, Failure, Outcome};
use crate::policy::{Action, Kind};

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
    moves: bool,
}

/// What to do with one step of a transfer: its action, where, and the entries before and after.
type Visit<'v> = dyn FnMut(Action, &Place, Option<&Node>, Option<&Node>) -> Outcome<()> + 'v;

impl<'a> Access<'a> {
    pub(crate) fn copy(&self, request: &Transfer) -> Outcome<()> {
        self.transfer(request, false)
    }

    pub(crate) fn relocate(&self, request: &Transfer) -> Outcome<()> {
        self.transfer(request, true)
    }

    fn transfer(&self, request: &Transfer, moves: bool) -> Outcome<()> {
        let (mut sides, mut changes, _claim) = self.together(|access| access.decide_transfer(request, moves))?;
        let (both, mut budget) = (format!("{}' to '{}", request.from, request.to), DigestBudget::default());
        let staging = self.prepare(&mut sides, &mut budget).at(&both)?;
        sides.each_step(&mut |action, place, before, after| {
            if action != Action::Read {
                let mut change = Change::new(action, place.path(), kind_of_step(before, after));
                (change.before, change.after) = [before, after].map(|node| node?.digest.clone()).into();
                changes.push(change);
            }
            Ok(())
        })?;
        self.pace.check()?;
        self.trail.change(changes, self.once_admitted(|| self.land(&mut sides, staging).at(&both)))
    }

    /// Also returns the changes that make the target's missing parents.
    fn decide_transfer<'p>(&self, request: &Transfer<'p>, moves: bool) -> Outcome<(Sides<'p>, Vec<Change>, Claim<'a>)> {
        let (expected, kinds): (_, &[Kind]) = match request.subject {
            Subject::File => (Kind::File, &[Kind::File, Kind::Symlink]),
            Subject::Folder => (Kind::Directory, &[Kind::Directory]),
        };
        let folders = request.subject == Subject::Folder;
        let lookup = if folders && !moves { Lookup::Read } else { Lookup::Entry };
        let reach = if folders && (moves || request.overwrite) { Reach::WholeRoots } else { Reach::Entries };
        let locate =
            || Ok([self.locate(request.from, lookup, expected)?, self.locate(request.to, Lookup::Entry, expected)?]);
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

        let changes = self.require_room(&target, expected)?;
        let (new, old) = (self.survey(&source)?, target.found.is_some().then(|| self.survey(&target)).transpose()?);
        let sides = Sides { source, target, new, old, moves };
        sides.each_step(&mut |action, place, before, after| {
            self.require_in_tree(&[Action::List, action], place, kind_of_step(before, after))
        })?;
        self.show(|previewer| self.preview(&sides, previewer))?;
        Ok((sides, changes, claim))
    }

    /// What would arrive where approval is needed. Otherwise the source could be swapped once it is given.
    fn preview(&self, sides: &Sides, previewer: &mut Previewer) -> Outcome<Vec<Preview>> {
        let (mut previews, mut opener) = (Vec::new(), Opener::on_roots(self));
        sides.each_step(&mut |action, place, _, after| {
            let Some(kind) = after.map(Node::kind).filter(|kind| *kind != Kind::Directory) else { return Ok(()) };
            if !self.allows(&[action], &place.names, kind) {
                let (mut preview, source) =
                    (Preview::bare(action, place.path(), kind), place.in_tree(&sides.source.path()));
                let with_text = self.allows(&[Action::List, Action::Read], std::slice::from_ref(&source), kind);
                let filled = opener.spot(&source).and_then(|spot| {
                    preview.mode = spot.look()?.filter(|found| found.is_file()).map(|file| Attributes::of(&file).mode);
                    previewer.fill(&mut preview, &spot, with_text)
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
        let ((from, from_id), (to, to_id)) = (end(source, Action::Read)?, end(target, Action::Write)?);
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

    /// Does all that can be done out of sight, and finds the digests.
    fn prepare(&self, sides: &mut Sides, budget: &mut DigestBudget) -> io::Result<Staging<'_>> {
        let mut staging = self.staging(&[&sides.source, &sides.target])?;
        if sides.moves {
            self.digest_tree(&mut sides.new, &sides.source.spot, budget)?;
        } else {
            let staged = staging.stage(&sides.target)?;
            self.copy_tree(&mut sides.new, &sides.source.spot, &staged, false)?;
        }
        if let Some(old) = &mut sides.old {
            self.digest_tree(old, &sides.target.spot, budget)?;
        }
        Ok(staging)
    }

    fn land(&self, sides: &mut Sides, mut staging: Staging) -> io::Result<()> {
        // A rename can replace a file, but a folder has to make way first.
        let replaces_folder = sides.target.kind() == Some(Kind::Directory);
        let clobber = sides.old.is_some() && !replaces_folder;
        let make_way =
            |staging: &mut Staging| if replaces_folder { staging.retire(&sides.target.spot) } else { Ok(()) };
        make_way(&mut staging)?;
        if sides.moves {
            staging.carry(&sides.source.spot, &sides.target)?;
        }
        match staging.land(clobber) {
            Err(error) if sides.moves && error.kind() == ErrorKind::CrossesDevices => {}
            landed => return landed,
        }
        let mut staging = self.staging(&[&sides.source, &sides.target])?;
        let staged = staging.stage(&sides.target)?;
        self.copy_tree(&mut sides.new, &sides.source.spot, &staged, true)?;
        staging.retire(&sides.source.spot)?;
        make_way(&mut staging)?;
        staging.land(clobber)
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
        if self.moves {
            each_entry(&self.new, &source, &mut |place, node| visit(Action::Delete, place, Some(node), None))?;
        }
        each_difference(self.old.as_ref(), &self.new, &Place::top(&self.target), visit)
    }
}

fn kind_of_step(before: Option<&Node>, after: Option<&Node>) -> Kind {
    after.or(before).map_or(Kind::File, Node::kind)
}

fn each_entry(node: &Node, place: &Place, visit: &mut dyn FnMut(&Place, &Node) -> Outcome<()>) -> Outcome<()> {
    visit(place, node)?;
    node.children.iter().try_for_each(|child| each_entry(child, &place.child(&child.name), visit))
}

fn each_difference(old: Option<&Node>, new: &Node, place: &Place, visit: &mut Visit) -> Outcome<()> {
    let kept = old.filter(|old| old.kind() == new.kind());
    let mut delete = |node, place: &Place| {
        each_entry(node, place, &mut |place, node| visit(Action::Delete, place, Some(node), None))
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
    visit(if kept.is_some() { Action::Write } else { Action::Create }, place, kept, Some(new))?;
    new.children.iter().try_for_each(|child| {
        each_difference(kept.and_then(|kept| kept.child(&child.name)), child, &place.child(&child.name), visit)
    })
}
