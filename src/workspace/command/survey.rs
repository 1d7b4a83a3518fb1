//! Compares a command's upper layer with the real tree, hands each difference to the plan, and looks
//! for what others changed meanwhile. It changes nothing in a root.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::Layer;
use super::listing::{Listing, Sight};
use super::plan::{Changed, Plan, Planner, Step};
use super::upper::{Left, Originals, is_mask, is_same};
use crate::failure::{At, Code, Failure, Outcome, if_it_opens};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::opener::Opener;
use crate::workspace::reserved::is_staging;
use crate::workspace::spot::{Folder, Spot, identity, kind_of};
use crate::workspace::{Access, Attributes};

pub(super) struct Survey<'a> {
    access: &'a Access<'a>,
    planner: Planner<'a>,
    originals: &'a Originals,
    conflict: Option<PathBuf>,
    /// A socket or pipe that cannot land, and whether a mask went missing, which it might then be.
    special: Option<PathBuf>,
    lost_mask: bool,
}

impl<'a> Survey<'a> {
    pub(super) fn new(access: &'a Access<'a>, began: SystemTime, originals: &'a Originals) -> Self {
        let planner = Planner { access, began, plan: Plan::default() };
        Self { access, planner, originals, conflict: None, special: None, lost_mask: false }
    }

    pub(super) fn add(&mut self, layer: &Layer, upper: &Folder) -> io::Result<()> {
        let left = self.originals.open_up(&upper.dir, ".".as_ref(), upper.dir.dir_metadata()?)?;
        layer.marks.iter().try_for_each(|marks| marks.remove(&mut Opener::new(vec![upper.clone()])))?;
        let real = Opener::on_roots(self.access).folder(&layer.path)?;
        self.merge((upper, &left), &real, Some(&layer.listing), false)
    }

    pub(super) fn finish(self) -> Outcome<Plan> {
        if let Some(path) = self.special.filter(|_| self.lost_mask) {
            return Err(moved_mask(&path));
        }
        if let Some(path) = self.conflict {
            let message = format!(
                "Someone else changed '{}' while the command was changing it too. Run the command again.",
                path.display()
            );
            return Err(Code::Io.because("conflict", message));
        }
        Ok(self.planner.plan)
    }

    /// A folder that stays. `then` is how the command saw it, if it did. If `replaced`, the command
    /// removed it and made it anew, so that whatever `upper` lacks has gone.
    fn merge(
        &mut self,
        (upper, left): (&Folder, &Metadata),
        real: &Folder,
        then: Option<&Listing>,
        replaced: bool,
    ) -> io::Result<()> {
        let now = real.dir.dir_metadata()?;
        if then.is_some_and(|then| then.identity != identity(&now)) {
            self.conflict.get_or_insert_with(|| real.path.clone());
        }
        let mut names = self.names(upper)?;
        if replaced {
            names.extend(self.names(real)?.into_iter().filter(|name| !is_staging(name)));
            names.sort_unstable();
            names.dedup();
        }
        let mut has_own_steps = false;
        for name in names {
            has_own_steps |= self.compare(&upper.spot(&name), &real.spot(&name), then, replaced)?;
        }
        self.planner.touch(&real.path, (then, &now), Attributes::of(left), has_own_steps)
    }

    /// Returns whether the entry itself is swapped.
    fn compare(&mut self, upper: &Spot, real: &Spot, parent: Option<&Listing>, replaced: bool) -> io::Result<bool> {
        let (sight, now) = (parent.and_then(|parent| parent.sight(&real.name)), real.look()?);
        let then = parent.and_then(|parent| parent.folder(&real.name));
        let changed_meanwhile = match &now {
            Some(now) => sight.is_none() || self.is_newer(now, then),
            None => sight.is_some(),
        };
        let new = match (self.originals.left_at(upper)?, &now) {
            (Left::Special(_), _) if sight == Some(Sight::Unreadable) => {
                // Masks look alike, so this may be another one, moved over it.
                self.special.get_or_insert_with(|| real.path.clone());
                return Ok(false);
            }
            // A pipe or socket that was there, and only got another mode or time.
            (Left::Special(left), Some(now)) if left.file_type() == now.file_type() && !is_mask(&left) => {
                self.special.get_or_insert_with(|| real.path.clone());
                return Ok(false);
            }
            (Left::Entry(left), Some(now)) if left.is_dir() && now.is_dir() => {
                if !self.access.is_passable(&real.path) {
                    self.planner.decide(&[Action::List], &real.path, Kind::Directory)?;
                }
                let then = then.filter(|then| sight == Some(Sight::Folder) || then.shows_anything());
                let (upper, real) = (upper.open_folder()?.0, self.enter(real)?);
                let replaced = then.is_some() && (replaced || platform::is_opaque(&upper.dir)?);
                return self.merge((&upper, &left), &real, then, replaced).map(|()| false);
            }
            (Left::Entry(left), Some(now))
                if is_same(
                    self.access,
                    (upper, &left),
                    (real, now),
                    changed_meanwhile || self.is_rewritten_in_vain(upper)?,
                )? =>
            {
                return Ok(false);
            }
            (Left::Entry(left), _) => Some(left),
            (Left::Special(left), _) => self.drop_special(&real.path, &left).map(|()| None)?,
            (Left::Nothing, _) => None,
        };
        // What the command never saw, it did not remove.
        if new.is_none() && (now.is_none() || sight.is_none()) && !(replaced && now.is_some()) {
            return Ok(false);
        }
        // First, so that a hidden name is refused in the same words whether or not something has it.
        if let Some(new) = &new {
            self.planner.decide(&[Action::List], &real.path, kind(new))?;
        }
        self.lost_mask |= sight == Some(Sight::Unreadable);
        let mut step = Step { path: real.path.clone(), old: now, incoming: Vec::new() };
        let overwrites = step.old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| kind(old) == kind(new));
        if let Some(old) = &step.old {
            self.outgoing(real, old, then, if overwrites { Action::Write } else { Action::Delete })?;
        }
        match new {
            Some(metadata) if overwrites => {
                step.incoming.push(Changed {
                    path: real.path.clone(),
                    metadata,
                    change: self.planner.plan.changes.len() - 1,
                });
            }
            Some(metadata) => self.incoming(upper, metadata, &mut step.incoming)?,
            None => {}
        }
        if changed_meanwhile {
            self.conflict.get_or_insert_with(|| real.path.clone());
        }
        self.planner.plan.steps.push(step);
        Ok(true)
    }

    /// Plans for an entry, and all in it, to go.
    fn outgoing(&mut self, real: &Spot, now: &Metadata, then: Option<&Listing>, action: Action) -> io::Result<()> {
        let change = self.planner.change(action, &real.path, kind(now))?;
        if now.is_file() {
            self.planner.plan.outgoing.push(Changed { path: real.path.clone(), metadata: now.clone(), change });
        } else if now.is_dir() {
            let folder = self.enter(real)?;
            for name in self.names(&folder)?.into_iter().filter(|name| !is_staging(name)) {
                // In a folder that was hidden until now, only its time tells a newcomer.
                let was_listed = then.is_some();
                let (child, sight) = (folder.spot(&name), then.and_then(|then| then.sight(&name)));
                let (Some(now), then) = (child.look()?, then.and_then(|then| then.folder(&name))) else { continue };
                self.outgoing(&child, &now, then, Action::Delete)?;
                self.lost_mask |= sight == Some(Sight::Unreadable);
                if (was_listed && sight.is_none()) || self.is_newer(&now, then) {
                    self.conflict.get_or_insert(child.path);
                }
            }
        }
        Ok(())
    }

    /// Plans for a new entry, and all in it.
    fn incoming(&mut self, upper: &Spot, metadata: Metadata, list: &mut Vec<Changed>) -> io::Result<()> {
        let (change, is_folder) =
            (self.planner.change(Action::Create, &upper.path, kind(&metadata))?, metadata.is_dir());
        list.push(Changed { path: upper.path.clone(), metadata, change });
        if is_folder {
            let (folder, _) = upper.open_folder()?;
            for child in self.names(&folder)?.into_iter().map(|name| folder.spot(name)) {
                match self.originals.left_at(&child)? {
                    Left::Entry(metadata) => self.incoming(&child, metadata, list)?,
                    Left::Special(metadata) => self.drop_special(&child.path, &metadata)?,
                    Left::Nothing => {}
                }
            }
        }
        Ok(())
    }

    /// Sockets and pipes do not land, and a copy of a mask is no copy.
    fn drop_special(&mut self, path: &Path, metadata: &Metadata) -> Outcome<()> {
        self.special.get_or_insert_with(|| path.into());
        if is_mask(metadata) { Err(moved_mask(path)) } else { Ok(()) }
    }

    /// Git writes its config anew, unchanged, when it deletes a branch. Where a write is refused,
    /// the new time alone is no reason to roll back, as it would be had the command set it.
    fn is_rewritten_in_vain(&self, upper: &Spot) -> io::Result<bool> {
        Ok(!self.access.allows(&[Action::Write], std::slice::from_ref(&upper.path), Kind::File)
            && if_it_opens(upper.open_file())?.is_some_and(|(file, _)| !platform::is_copied_up(file)))
    }

    fn is_newer(&self, now: &Metadata, then: Option<&Listing>) -> bool {
        match then {
            // Its entries speak for themselves.
            Some(then) => then.identity != identity(now),
            None => platform::change_time(now) > self.planner.began,
        }
    }

    fn enter(&self, real: &Spot) -> Outcome<Folder> {
        self.access.enter(real, &real.path.to_string_lossy()).at(real.path.display())
    }

    fn names(&self, folder: &Folder) -> io::Result<Vec<OsString>> {
        self.access.pace.step()?;
        let entries = folder.entries().at(folder.path.display())?;
        let mut names = entries.map(|entry| Ok(entry?.0)).collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    }
}

fn kind(metadata: &Metadata) -> Kind {
    kind_of(metadata.file_type())
}

fn moved_mask(path: &Path) -> Failure {
    let message = format!(
        "'{}' would be a copy, link or new name of a file that the policy does not allow you to read. \
         Leave protected files out of the command.",
        path.display()
    );
    Code::PolicyDenied.because("protected_file", message)
}
