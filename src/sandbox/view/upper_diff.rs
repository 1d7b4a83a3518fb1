//! Compares a command's upper layer with the real tree, hands each difference to the plan, and looks
//! for what others changed meanwhile. It changes nothing in a root.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::appends::{NamedFiles, known_bytes};
use super::listing::{Listing, Sight};
use super::plan::{Changed, Plan, Planner, Step};
use super::upper::{Left, Originals, is_mask, is_same};
use super::{Ended, Layer};
use crate::authz::{Checks, is_staging};
use crate::base::failure::{At, Code, Failure, Outcome, if_it_opens};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::commit::{Bystanders, EntryChange, Operation, Version, Writing, in_use};
use crate::workspace::handle::{EntryHandle, Folder, identity, kind_of};
use crate::workspace::opener::Opener;
use crate::workspace::undo::Caches;
use crate::workspace::{Access, Attributes, git_index};

pub(super) struct UpperDiff<'a> {
    access: &'a Access<'a>,
    planner: Planner<'a>,
    originals: &'a Originals,
    named: &'a NamedFiles,
    caches: Caches<'a>,
    conflict: Option<PathBuf>,
    /// A socket or pipe that cannot land, and whether a mask went missing, which it might then be.
    special: Option<PathBuf>,
    lost_mask: bool,
}

impl<'a> UpperDiff<'a> {
    pub(super) fn new(
        access: &'a Access<'a>,
        checks: &'a Checks<'a>,
        Ended {
            taken,
            originals,
            named,
            ..
        }: &'a Ended,
    ) -> Self {
        let planner = Planner {
            access,
            checks,
            began: *taken,
            plan: Plan::default(),
        };
        let caches = Caches::new(access);
        Self {
            access,
            planner,
            originals,
            named,
            caches,
            conflict: None,
            special: None,
            lost_mask: false,
        }
    }

    pub(super) fn add(&mut self, layer: &Layer, upper: &Folder) -> io::Result<()> {
        let left = self
            .originals
            .open_up(&upper.dir, ".".as_ref(), upper.dir.dir_metadata()?)?;
        layer
            .marks
            .iter()
            .try_for_each(|marks| marks.remove(&mut Opener::new(vec![upper.clone()])))?;
        let real = self.access.opener().folder(&layer.path)?;
        self.merge((upper, &left), &real, Some(&layer.listing), false)
    }

    pub(super) fn finish(self) -> Outcome<Plan> {
        if let Some(path) = self.special.filter(|_| self.lost_mask) {
            return Err(moved_mask(&path));
        }
        if let Some(path) = self.conflict {
            // Running it again would end the same way.
            let opened = self
                .access
                .opener()
                .entry_handle(&path)
                .and_then(|handle| handle.open_file());
            if opened
                .is_ok_and(|(file, now)| Bystanders::default().writing(Some(&file), identity(&now)) != Writing::Nobody)
            {
                return Err(in_use(path.display(), "has it open for writing"));
            }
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
            names.extend(self.names_going(real, then)?);
            names.sort_unstable();
            names.dedup();
        }
        let mut has_own_steps = false;
        for name in names {
            has_own_steps |= self.compare(&upper.entry_handle(&name), &real.entry_handle(&name), then, replaced)?;
        }
        self.planner
            .touch(&real.path, (then, &now), Attributes::of(left), has_own_steps)
    }

    /// Returns whether the entry itself is swapped.
    fn compare(
        &mut self,
        upper: &EntryHandle,
        real: &EntryHandle,
        parent: Option<&Listing>,
        replaced: bool,
    ) -> io::Result<bool> {
        let sight = parent.and_then(|parent| parent.sight(&real.name));
        let now = real.metadata()?;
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
                if !self.access.authorizer.allows_passing(&real.path) {
                    self.planner
                        .checks
                        .change(&[Action::List], &real.path, Kind::Directory)?;
                }
                let then = then.filter(|then| sight == Some(Sight::Folder) || then.shows_anything());
                let upper = upper.open_folder()?.0;
                let real = self.enter(real)?;
                let replaced = then.is_some() && (replaced || platform::is_opaque(&upper.dir)?);
                return self.merge((&upper, &left), &real, then, replaced).map(|()| false);
            }
            (Left::Entry(left), Some(now)) if self.is_no_change((upper, &left), (real, now), changed_meanwhile)? => {
                return Ok(false);
            }
            (Left::Entry(left), Some(now)) if self.plan_append((upper, &left), (real, now), changed_meanwhile)? => {
                return Ok(false);
            }
            (Left::Entry(left), _) => Some(left),
            (Left::Special(left), _) => self.drop_special(&real.path, &left).map(|()| None)?,
            (Left::Nothing, _) => None,
        };
        // What the command never saw, it did not remove.
        if new.is_none() && (now.is_none() || sight.is_none()) && !(replaced && now.is_some()) {
            // Two commands cannot both have moved it.
            if now.is_none() && sight.is_some_and(|sight| sight != Sight::Hidden) && !self.is_regenerated(&real.path)? {
                self.conflict.get_or_insert_with(|| real.path.clone());
            }
            return Ok(false);
        }
        // First, so that a hidden name is refused in the same words whether or not something has it.
        if let Some(new) = &new {
            self.planner.checks.change(&[Action::List], &real.path, kind(new))?;
        }
        self.lost_mask |= sight == Some(Sight::Unreadable);
        let mut step = Step {
            path: real.path.clone(),
            operation: Operation::between(now.as_ref(), new.as_ref()),
            known_bytes: 0,
            incoming: Vec::new(),
        };
        let overwriting = new
            .as_ref()
            .filter(|new| now.as_ref().is_some_and(|old| kind(old) == kind(new)));
        let overwrites = overwriting.is_some();
        if let Some(old) = &now {
            self.outgoing(real, old, then, overwriting)?;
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

    /// Two commands that made the same cache file are not in conflict. Two that appended the same line are.
    fn is_no_change(
        &mut self,
        ours: (&EntryHandle, &Metadata),
        theirs: (&EntryHandle, &Metadata),
        changed_meanwhile: bool,
    ) -> io::Result<bool> {
        // Git sets the time of an object, or of a whole pack, whenever it would have written it again.
        if git_index::is_object(&theirs.0.path) {
            return is_same(self.access, ours, theirs, true);
        }
        let is_written_by_both = changed_meanwhile && Attributes::of(ours.1).modified_time() >= self.planner.began;
        if is_written_by_both {
            return Ok(self.is_regenerated(&theirs.0.path)? && is_same(self.access, ours, theirs, true)?);
        }
        is_same(
            self.access,
            ours,
            theirs,
            changed_meanwhile || self.is_rewritten_in_vain(ours.0)?,
        )
    }

    /// Whether programs make the file from others, so that doing it twice comes to the same as once.
    fn is_regenerated(&mut self, path: &Path) -> io::Result<bool> {
        let mut in_git = path.iter().skip_while(|name| *name != ".git").skip(1);
        Ok(in_git.any(|name| name == "index" || name == "objects") || self.caches.around(path)?.is_some())
    }

    fn plan_append(
        &mut self,
        ours: (&EntryHandle, &Metadata),
        (real, now): (&EntryHandle, &Metadata),
        changed_meanwhile: bool,
    ) -> io::Result<bool> {
        let named = changed_meanwhile.then_some(self.named);
        let Some(known_bytes) = known_bytes(self.access, ours, (real, now), named)? else {
            return Ok(false);
        };
        let mut change = EntryChange::append(&real.path, now);
        if let Some(after) = change.after.as_mut().filter(|_| !changed_meanwhile) {
            after.size = ours.1.len();
            after.attributes.modified = Attributes::of(ours.1).modified;
        }
        let change = self.planner.change(change)?;
        let path = real.path.clone();
        let operation = Operation::Append(change);
        let incoming = vec![Changed {
            path: path.clone(),
            metadata: ours.1.clone(),
            change,
        }];
        self.planner.plan.steps.push(Step {
            path,
            operation,
            known_bytes,
            incoming,
        });
        Ok(true)
    }

    /// The names in a folder that the command removed. One that it saw there and that has gone since is a conflict.
    fn names_going(&mut self, folder: &Folder, then: Option<&Listing>) -> io::Result<Vec<OsString>> {
        let mut names = self.names(folder)?;
        names.retain(|name| !is_staging(name));
        let mut seen = then.into_iter().flat_map(|then| &then.names.open);
        if let Some(gone) = seen
            .find(|name| names.binary_search(name).is_err())
            .map(|name| folder.path.join(name))
            && !self.is_regenerated(&gone)?
        {
            self.conflict.get_or_insert(gone);
        }
        Ok(names)
    }

    /// Plans for an entry, and all in it, to go. `new` is the one of the same kind that takes its place.
    fn outgoing(
        &mut self,
        real: &EntryHandle,
        now: &Metadata,
        then: Option<&Listing>,
        new: Option<&Metadata>,
    ) -> io::Result<()> {
        self.planner.change(EntryChange::new(
            &real.path,
            Some(Version::of(now)),
            new.map(Version::of),
        ))?;
        if now.is_dir() {
            let folder = self.enter(real)?;
            for name in self.names_going(&folder, then)? {
                // In a folder that was hidden until now, only its time tells a newcomer.
                let was_listed = then.is_some();
                let child = folder.entry_handle(&name);
                let sight = then.and_then(|then| then.sight(&name));
                let (Some(now), then) = (child.metadata()?, then.and_then(|then| then.folder(&name))) else {
                    continue;
                };
                self.outgoing(&child, &now, then, None)?;
                self.lost_mask |= sight == Some(Sight::Unreadable);
                if (was_listed && sight.is_none()) || self.is_newer(&now, then) {
                    self.conflict.get_or_insert(child.path);
                }
            }
        }
        Ok(())
    }

    /// Plans for a new entry, and all in it.
    fn incoming(&mut self, upper: &EntryHandle, metadata: Metadata, list: &mut Vec<Changed>) -> io::Result<()> {
        let change = self
            .planner
            .change(EntryChange::new(&upper.path, None, Some(Version::of(&metadata))))?;
        let is_folder = metadata.is_dir();
        list.push(Changed {
            path: upper.path.clone(),
            metadata,
            change,
        });
        if is_folder {
            let (folder, _) = upper.open_folder()?;
            for child in self.names(&folder)?.into_iter().map(|name| folder.entry_handle(name)) {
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
        if is_mask(metadata) {
            Err(moved_mask(path))
        } else {
            Ok(())
        }
    }

    /// Git writes its config anew, unchanged, when it deletes a branch. Where a write is refused,
    /// the new time alone is no reason to roll back, as it would be had the command set it.
    fn is_rewritten_in_vain(&self, upper: &EntryHandle) -> io::Result<bool> {
        Ok(!self
            .access
            .authorizer
            .allows(&[Action::Write], std::slice::from_ref(&upper.path), Kind::File)
            && if_it_opens(upper.open_file())?.is_some_and(|(file, _)| !platform::is_copied_up(file)))
    }

    fn is_newer(&self, now: &Metadata, then: Option<&Listing>) -> bool {
        match then {
            // Its entries speak for themselves.
            Some(then) => then.identity != identity(now),
            None => platform::change_time(now) > self.planner.began,
        }
    }

    fn enter(&self, real: &EntryHandle) -> Outcome<Folder> {
        self.access
            .enter(real, &real.path.to_string_lossy())
            .at(real.path.display())
    }

    fn names(&self, folder: &Folder) -> io::Result<Vec<OsString>> {
        self.access.control.step()?;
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
