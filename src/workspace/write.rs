//! Permits to write a file, and the changes to one entry that need no contents.

use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::PathBuf;

use cap_std::fs::{File, Metadata, OpenOptions};

use super::locks::{Claim, Reach, wait_for_lock};
use super::read::open_regular;
use super::resolve::{Located, Lookup};
use super::spot::{Spot, identity};
use super::staging::confirm;
use super::tree::DigestBudget;
use super::{Access, ReadPermit};
use crate::audit::Change;
use crate::digest::{BLOCK, Hashing, pour, sha256_of};
use crate::failure::{At, Code, Failure, Outcome};
use crate::platform;
use crate::policy::{Action, Kind};

/// Leave to give one file new contents, once. It keeps other changes to that file waiting.
pub(crate) struct WritePermit<'a> {
    access: &'a Access<'a>,
    target: Located<'a>,
    old: Option<(File, Metadata)>,
    before: Option<String>,
    changes: Vec<Change>,
    _claim: Claim<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Existing {
    Refuse,
    Replace,
    Edit,
}

impl<'a> Access<'a> {
    /// A file that must not exist yet.
    pub(crate) fn create(&'a self, asked: &'a str) -> Outcome<WritePermit<'a>> {
        self.write_permit(asked, Existing::Refuse, None)
    }

    /// A file that may or may not exist. `expected` is the SHA-256 that it must have now.
    pub(crate) fn write(&'a self, asked: &'a str, expected: Option<&str>) -> Outcome<WritePermit<'a>> {
        self.write_permit(asked, Existing::Replace, expected)
    }

    pub(crate) fn edit(&'a self, asked: &'a str, expected: Option<&str>) -> Outcome<(ReadPermit<'a>, WritePermit<'a>)> {
        let permit = self.write_permit(asked, Existing::Edit, expected)?;
        let contents = ReadPermit::new(open_regular(&permit.target)?, permit.target.path(), self.pace);
        Ok((contents, permit))
    }

    fn write_permit(&'a self, asked: &'a str, existing: Existing, expected: Option<&str>) -> Outcome<WritePermit<'a>> {
        loop {
            // Comparing a digest tells as much as being given one.
            let reads = existing == Existing::Edit || expected.is_some();
            let mut permit = self.together(|access| {
                let ([target], _claim) =
                    access.claim(Reach::Entries, || Ok([access.locate(asked, Lookup::Write, Kind::File)?]))?;
                let changes = access.require_writable(&target, existing, reads)?;
                Ok(WritePermit { access: self, target, old: None, before: None, changes, _claim })
            })?;
            let target = &permit.target;
            if target.found.is_none() {
                return Ok(permit);
            }
            let (file, metadata) = open_regular(target)?;
            // A rename would get past a read-only mode.
            platform::may_write(&target.spot.folder.dir, &target.spot.name).at(asked)?;
            wait_for_lock(|| platform::try_lock_file(&file), self.pace)?;
            // Another server may have replaced the file while this one waited for it.
            if !is_unchanged(&target.spot, &metadata).at(asked)? {
                continue;
            }
            if let Some(expected) = expected {
                let before = sha256_of(self.pace.reader(&file)).at(asked)?;
                if !before.eq_ignore_ascii_case(expected) {
                    return Err(changed(asked));
                }
                permit.before = Some(before);
            }
            permit.old = Some((file, metadata));
            return Ok(permit);
        }
    }

    /// Returns the changes that make any missing parents.
    fn require_writable(&self, target: &Located, existing: Existing, reads: bool) -> Outcome<Vec<Change>> {
        if target.found.is_none() && !reads {
            require_file_name(target.asked)?;
            let changes = self.require_room(target, Kind::File)?;
            return self.require_on(&[Action::Create], target, Kind::File).map(|()| changes);
        }
        self.require_kind(target, &[Kind::File])?;
        if existing == Existing::Refuse {
            self.require_on(&[Action::Create], target, Kind::File)?;
            return Err(Failure::already_exists(target.asked, "Write to it instead, or choose another path."));
        }
        self.require_on(if reads { &[Action::Read, Action::Write] } else { &[Action::Write] }, target, Kind::File)?;
        Ok(Vec::new())
    }

    /// Requires that `target` can become a `kind`, with `create` on each missing parent. Returns
    /// the changes that make those.
    pub(super) fn require_room(&self, target: &Located, kind: Kind) -> Outcome<Vec<Change>> {
        if target.dangling {
            let message =
                format!("'{}' leads through a link that points at nothing. Delete the link first.", target.asked);
            return Err(Code::Validation.because("dangling_link", message));
        }
        if target.found.is_none() {
            let first_made = if target.below.is_empty() { kind } else { Kind::Directory };
            self.require_name_unhidden(&target.spot.path, first_made, target.asked)?;
        }
        let mut changes = Vec::new();
        for up in (1..=target.below.len()).rev() {
            let names: Vec<PathBuf> =
                target.names.iter().filter_map(|name| name.ancestors().nth(up)).map(Into::into).collect();
            self.require(&[Action::Create], &names, Kind::Directory, target.asked)?;
            changes.extend(names.first().map(|path| Change::new(Action::Create, path, Kind::Directory)));
        }
        Ok(changes)
    }

    /// Creates a folder and its parents. One that exists is left as it is.
    pub(crate) fn create_folder(&self, asked: &str) -> Outcome<()> {
        let decided = self.together(|access| {
            let ([target], claim) =
                access.claim(Reach::Entries, || Ok([access.locate(asked, Lookup::Write, Kind::Directory)?]))?;
            match target.kind() {
                Some(Kind::Directory) => return Ok(None),
                Some(_) => return Err(Failure::already_exists(asked, "It is a file; choose another path.")),
                None => {}
            }
            let changes = access.require_room(&target, Kind::Directory)?;
            access.require_on(&[Action::Create], &target, Kind::Directory)?;
            Ok(Some((target, changes, claim)))
        })?;
        let Some((target, mut changes, _claim)) = decided else { return Ok(()) };
        changes.push(Change::new(Action::Create, &target.path(), Kind::Directory));
        let land = || {
            let mut staging = self.staging(&[])?;
            staging.stage(&target)?.create_folder()?;
            staging.land(false)
        };
        self.trail.change(changes, self.once_admitted(|| land().at(asked)))
    }

    /// Deletes a file, or a link and not its target.
    pub(crate) fn delete_file(&self, asked: &str) -> Outcome<()> {
        self.delete(asked, Kind::File, &[Kind::File, Kind::Symlink])
    }

    pub(crate) fn delete_empty_folder(&self, asked: &str) -> Outcome<()> {
        self.delete(asked, Kind::Directory, &[Kind::Directory])
    }

    fn delete(&self, asked: &str, expected: Kind, kinds: &[Kind]) -> Outcome<()> {
        let (target, kind, _claim) = self.together(|access| {
            let ([target], claim) =
                access.claim(Reach::Entries, || Ok([access.locate(asked, Lookup::Entry, expected)?]))?;
            let kind = access.require_kind(&target, kinds)?;
            access.require_on(&[Action::Delete], &target, kind).map(|()| (target, kind, claim))
        })?;
        let Spot { folder, name, path } = &target.spot;
        let mut change = Change::new(Action::Delete, path, kind);
        if target.found.as_ref().is_some_and(Metadata::is_file) {
            change.before = DigestBudget::default().digest(&target.spot, self.pace)?;
        }
        let remove = || {
            if kind == Kind::Directory { folder.dir.remove_dir(name) } else { folder.dir.remove_file(name) }
                .at(asked)?;
            confirm(folder.sync());
            Ok(())
        };
        self.trail.change(vec![change], self.once_admitted(remove))
    }
}

impl WritePermit<'_> {
    /// Adds to the end. `tail` is shown the file's first bytes, enough to tell a BOM, and no more.
    pub(crate) fn append(self, tail: impl FnOnce(&[u8]) -> Outcome<Vec<u8>>) -> Outcome<()> {
        let (asked, pace) = (self.target.asked, self.access.pace);
        let mut head = Vec::new();
        let mut old = self.old.is_some().then(|| open_regular(&self.target)).transpose()?;
        if let Some((file, _)) = &mut old {
            Read::by_ref(file).take(3).read_to_end(&mut head).at(asked)?;
        }
        let tail = tail(&head)?;
        self.replace(|out| {
            if let Some((file, _)) = old {
                pour(head.chain(pace.reader(file)), out)?;
            }
            out.write_all(&tail)
        })
    }

    /// Gives the file the bytes that `fill` writes, atomically. If `fill` fails, nothing changes.
    pub(crate) fn replace<T>(mut self, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Outcome<T> {
        let (access, asked) = (self.access, self.target.asked);
        let mut staging = access.staging(&[&self.target]).at(asked)?;
        let staged = staging.stage(&self.target).at(asked)?;
        let action = if self.old.is_some() { Action::Write } else { Action::Create };
        let mut change = Change::new(action, &self.target.path(), Kind::File);
        let (result, file, after) = self.build(&staged, fill).at(asked)?;
        (change.before, change.after) = (self.digest_before().at(asked)?, Some(after));
        self.changes.push(change);
        access.pace.check()?;
        let sync = move || file.sync_all().at(asked).and_then(|()| access.pace.check());
        let land = || match &self.old {
            Some((_, metadata)) if !is_unchanged(&self.target.spot, metadata).at(asked)? => Err(changed(asked)),
            old => staging.land(old.is_some()).at(asked),
        };
        access.trail.change_after(std::mem::take(&mut self.changes), sync, access.once_admitted(land))?;
        if let Some((old, metadata)) = self.old.take() {
            platform::close_replaced(old, metadata.len());
        }
        Ok(result)
    }

    /// Returns what `fill` did, the file, which is not synced yet, and its digest.
    fn build<T>(
        &self,
        staged: &Spot,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> io::Result<(T, File, String)> {
        // Until it has the old file's mode, the new one is for nobody else to open.
        let mut options = if self.old.is_some() { platform::private_file() } else { OpenOptions::new() };
        let file = staged.folder.dir.open_with(&staged.name, options.write(true).create_new(true))?;
        let mut out = BufWriter::with_capacity(BLOCK, Hashing::new(&file));
        let result = fill(&mut out)?;
        let digest = out.into_inner().map_err(io::IntoInnerError::into_error)?.finish();
        if let Some((old, metadata)) = &self.old {
            platform::copy_owner(metadata, &file).map_err(|error| {
                io::Error::new(error.kind(), format!("a replaced file cannot keep its owner and group: {error}"))
            })?;
            platform::copy_attributes(old, &file)?;
        }
        Ok((result, file, digest))
    }

    fn digest_before(&mut self) -> io::Result<Option<String>> {
        match (self.before.take(), &mut self.old) {
            (None, Some((file, _))) => {
                file.rewind()?;
                sha256_of(self.access.pace.reader(file)).map(Some)
            }
            (known, _) => Ok(known),
        }
    }
}

/// `notes/` names a folder, and must not quietly become a file called `notes`.
pub(super) fn require_file_name(asked: &str) -> Outcome<()> {
    if asked.ends_with(std::path::is_separator) {
        let message = format!("'{asked}' ends with a slash, so it names a folder. Add the file's name.");
        return Err(Code::Validation.because("is_a_directory", message));
    }
    Ok(())
}

pub(super) fn is_unchanged(spot: &Spot, then: &Metadata) -> io::Result<bool> {
    let state = |metadata: &Metadata| (identity(metadata), metadata.len(), metadata.modified().ok());
    Ok(spot.look()?.is_some_and(|now| state(&now) == state(then)))
}

fn changed(asked: &str) -> Failure {
    Code::Io.because("changed", format!("'{asked}' has changed since it was read, and was left alone. Read it again."))
}
