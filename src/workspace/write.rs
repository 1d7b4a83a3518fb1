//! Permits to write a file, and the changes to one entry that need no contents.

use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{File, OpenOptions};

use super::claims::{Claim, Reach};
use super::commit::{ChangeSet, EntryChange, Form, Operation, Staging, Step, Version, is_appendable};
use super::handle::EntryHandle;
use super::inert::format_of;
use super::locks::lock_entry;
use super::open_file::OpenFile;
use super::previewer::Previewer;
use super::read::require_regular;
use super::resolve::{Located, Lookup};
use super::reveal::Reveal;
use super::undo::Retention;
use super::write_back::WriteBack;
use super::{Access, ReadPermit};
use crate::approval::Preview;
use crate::authz::{Checks, Proof};
use crate::base::digest::{BLOCK, copy_stream};
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::base::folding::fold;
use crate::platform;
use crate::policy::{Action, Kind};
use crate::secrets::{Blocks, Stored};

const MAX_HELD_BYTES: usize = 128 << 20;

/// Permission to give one file new contents, once. It keeps other changes to that file waiting.
pub(crate) struct WritePermit<'a> {
    access: &'a Access<'a>,
    proof: Proof,
    target: Located<'a>,
    /// The file's own change is the last.
    retention: Retention,
    /// The policy's verdict depends on the new contents, or a person is to see them. Until [`Self::decide`] has them, the
    /// proof does not cover the change.
    awaits_contents: bool,
    /// The file that is there, locked.
    old: Option<File>,
    _claim: Claim<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Existing {
    Refuse,
    Replace,
    Edit,
    Append,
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
        let contents = ReadPermit::open(&permit.proof, &permit.target, *self).at(asked)?;
        Ok((contents, permit))
    }

    /// What [`Self::edit`] would read. It needs no leave to write.
    pub(crate) fn read_for_dry_run(&self, asked: &str, expected: Option<&str>) -> Outcome<ReadPermit<'a>> {
        let mut file = self.read(asked)?;
        match expected {
            Some(expected) if !file.digest().at(asked)?.eq_ignore_ascii_case(expected) => Err(changed(asked)),
            _ => Ok(file),
        }
    }

    /// Adds to the end of a file that may or may not exist. `tail` is shown its first bytes, to tell its charset by.
    pub(crate) fn append(
        &'a self,
        asked: &'a str,
        expected: Option<&str>,
        tail: impl FnOnce(&[u8]) -> Outcome<Vec<u8>>,
    ) -> Outcome<()> {
        let mut permit = self.write_permit(asked, Existing::Append, expected)?;
        let mut head = Vec::new();
        if let Some(file) = &permit.old {
            head = OpenFile::borrowing(file, self.control)
                .and_then(|file| file.read_range(0..BLOCK as u64))
                .at(asked)?;
        }
        let tail = WriteBack::new(self, &permit.target, permit.old.as_ref())
            .restore_tail(&tail(&head)?)
            .at(asked)?;
        if permit.awaits_contents {
            let old = match permit.old {
                Some(_) => self.old_contents(&permit.target.path()),
                None => Some(Vec::new()),
            };
            let old = old.ok_or_else(|| changed(asked))?;
            permit.decide(&[old.as_slice(), &tail].concat())?;
        }
        if permit.target.found.as_ref().is_some_and(is_appendable) {
            return permit.commit(Operation::Append(0), |staging, _, _| {
                staging.write_appended(0, |out| out.write_all(&tail))
            });
        }
        permit.stage_and_commit(|staged, _, old| {
            Staging::write_file(staged, options_for(old), |out| {
                if let Some(mut file) = old {
                    file.rewind()?;
                    copy_stream(self.control.reader(file), out)?;
                }
                out.write_all(&tail)
            })
        })
    }

    fn write_permit(&'a self, asked: &'a str, existing: Existing, expected: Option<&str>) -> Outcome<WritePermit<'a>> {
        // Comparing a digest tells as much as being given one.
        let reads = existing == Existing::Edit || expected.is_some();
        let mut permit = self.retry_while_locked(|| {
            let check = |checks: &Checks| {
                let ([target], claim) = self.claim(Reach::Entries, || {
                    Ok([self.locate(checks, asked, Lookup::Write, Kind::File)?])
                })?;
                let awaits_contents = self.awaits_contents(&target, existing);
                let mut changes = check_writable(checks, &target, existing, reads, awaits_contents)?;
                let path = target.path();
                self.check_hard_links(checks, &path, target.found.as_ref().filter(|_| reads), asked)?;
                changes.push(match &target.found {
                    Some(file) if existing == Existing::Append && is_appendable(file) => {
                        EntryChange::append(&path, file)
                    }
                    found => EntryChange {
                        before: found.as_ref().map(Version::of),
                        ..EntryChange::create(&path, Form::File)
                    },
                });
                let retention = if awaits_contents {
                    Retention {
                        changes,
                        may_lose: false,
                        store: None,
                    }
                } else {
                    self.decide_retention(checks, changes)?
                };
                Ok((target, retention, awaits_contents, claim))
            };
            let ((target, retention, awaits_contents, _claim), proof) = self
                .authorizer
                .authorize_step(check, |(_, _, awaits_contents, _)| *awaits_contents)?;
            let mut permit = WritePermit {
                access: self,
                proof,
                target,
                retention,
                awaits_contents,
                old: None,
                _claim,
            };
            if permit.target.found.is_some() {
                permit.old = lock_entry(&permit.target, false)?;
                if permit.old.is_none() {
                    // These say why it cannot be opened.
                    require_regular(&permit.target)?;
                    permit.target.handle.open_file().at(asked)?;
                }
                // A rename would get past a read-only mode.
                platform::may_write(&permit.target.handle.folder.dir, &permit.target.handle.name).at(asked)?;
            }
            Ok(permit)
        })?;
        if let Some((expected, file)) = expected.zip(permit.old.as_ref()) {
            permit.proof.require(Action::Read, permit.target.path())?;
            let target = &permit.target;
            let file = OpenFile::borrowing(file, self.control).at(asked)?;
            let digests = Reveal::new(*self, target.names.clone(), target.links.clone())
                .digests(&mut Blocks::new(file, self.masker_for(&target.path())))
                .at(asked)?;
            if !digests.shown.eq_ignore_ascii_case(expected) {
                return Err(changed(asked));
            }
            if let Some(before) = permit
                .retention
                .changes
                .last_mut()
                .and_then(|change| change.before.as_mut())
            {
                before.sha256 = Some(digests.plain);
            }
        }
        Ok(permit)
    }

    /// Whether a write to `target` is decided only once its new contents are known: because it may be inert, or because
    /// its approver is shown a diff. An append's arguments are their own diff.
    fn awaits_contents(&self, target: &Located, existing: Existing) -> bool {
        let old = || self.old_contents(&target.path());
        let may_be_inert = format_of(&target.names).is_some()
            && self.authorizer.awaits_contents(write_action(target), &target.names)
            && (target.found.is_none() || old().is_some());
        may_be_inert
            || matches!(existing, Existing::Replace | Existing::Edit)
                && target.found.is_some()
                && self.authorizer.needs_approval(Action::Write, &target.names)
                && old().is_some_and(|old| str::from_utf8(&old).is_ok())
    }

    /// Creates a folder and its parents. One that exists is left as it is.
    pub(crate) fn create_folder(&self, asked: &str) -> Outcome<()> {
        let (decided, proof) = self.authorizer.authorize(|checks| {
            let ([target], claim) = self.claim(Reach::Entries, || {
                Ok([self.locate(checks, asked, Lookup::Write, Kind::Directory)?])
            })?;
            match target.kind() {
                Some(Kind::Directory) => return Ok(None),
                Some(_) => return Err(Failure::already_exists(asked, "It is a file; choose another path.")),
                None => {}
            }
            let mut changes = check_new_entry(checks, &target, Kind::Directory)?;
            target.check(checks, &[Action::Create], Kind::Directory)?;
            changes.push(EntryChange::create(&target.path(), Form::Folder));
            Ok(Some((target, self.decide_retention(checks, changes)?, claim)))
        })?;
        let Some((target, retention, _claim)) = decided else {
            return Ok(());
        };

        let step = Step {
            path: target.handle.path.clone(),
            operation: Operation::Create,
        };
        let build = |staging: &mut Staging| staging.make_parents(0, &target.path())?.create_folder().map(drop);
        self.commit(&proof, ChangeSet::new(retention, vec![step]), |staging| {
            build(staging).at(asked)
        })
        .map(drop)
    }

    /// Deletes a file, or a link and not its target.
    pub(crate) fn delete_file(&self, asked: &str) -> Outcome<()> {
        self.delete(asked, Kind::File, &[Kind::File, Kind::Symlink])
    }

    pub(crate) fn delete_empty_folder(&self, asked: &str) -> Outcome<()> {
        self.delete(asked, Kind::Directory, &[Kind::Directory])
    }

    fn delete(&self, asked: &str, expected: Kind, kinds: &[Kind]) -> Outcome<()> {
        let (target, retention, proof, _lock, _claim) = self.retry_while_locked(|| {
            let ((target, retention, claim), proof) = self.authorizer.authorize(|checks| {
                let ([target], claim) = self.claim(Reach::Entries, || {
                    Ok([self.locate(checks, asked, Lookup::Entry, expected)?])
                })?;
                let kind = target.require_kind(checks, kinds)?;
                let change = EntryChange::new(&target.handle.path, target.found.as_ref().map(Version::of), None);
                self.judge_if_deletion(checks, &change, &target.names);
                target.check(checks, &[Action::Delete], kind)?;
                Ok((target, self.decide_retention(checks, vec![change])?, claim))
            })?;
            let lock = lock_entry(&target, false)?;
            Ok((target, retention, proof, lock, claim))
        })?;
        if expected == Kind::Directory
            && target
                .handle
                .open_folder()
                .and_then(|(folder, _)| folder.entries())
                .at(asked)?
                .next()
                .is_some()
        {
            return Err(io::Error::from(ErrorKind::DirectoryNotEmpty)).at(asked);
        }
        let step = Step {
            path: target.handle.path.clone(),
            operation: Operation::Remove,
        };
        self.commit(
            &proof,
            ChangeSet {
                locked: vec![target.handle.path],
                ..ChangeSet::new(retention, vec![step])
            },
            |_| Ok(()),
        )
        .map(drop)
    }
}

impl WritePermit<'_> {
    /// Whether the target can be the file at the real path `path`, on a file system that ignores letter case too.
    pub(crate) fn may_replace(&self, path: &Path) -> bool {
        let folded = |path: &Path| fold(&path.to_string_lossy());
        self.target.found.is_some() && folded(&self.target.handle.path) == folded(path)
    }

    /// Gives the file the bytes that `fill` writes, atomically. If `fill` fails, nothing changes. A mask from this file
    /// becomes its value again, and any other mask is refused.
    pub(crate) fn replace<T>(mut self, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Outcome<T> {
        if !self.awaits_contents {
            return self.replace_as_decided(fill);
        }
        let mut written = HeldFile::default();
        let result = fill(&mut written).at(self.target.asked)?;
        let mut restored = Vec::new();
        WriteBack::new(self.access, &self.target, self.old.as_ref())
            .restore(&mut restored, true, |out| out.write_all(&written.0))
            .at(self.target.asked)?;
        self.decide(&restored)?;
        self.replace_as_decided(|out| out.write_all(&written.0).map(|()| result))
    }

    /// Decides the change that was put off, now that it is known to leave `contents` in the file.
    fn decide(&mut self, contents: &[u8]) -> Outcome<()> {
        let access = self.access;
        let target = &self.target;
        let action = write_action(target);
        let reads = self.proof.require(Action::Read, target.path()).is_ok();
        let changes = std::mem::take(&mut self.retention.changes);
        let (retention, proof) = access.authorizer.authorize(|checks| {
            access.judge_contents(checks, action, &target.names, || Some(contents.into()));
            check_writable(checks, target, Existing::Replace, reads, false)?;
            let retention = access.decide_retention(checks, changes)?;
            checks.as_previewed(|| {
                let mut preview = Preview::without_contents(action, &target.path(), Kind::File);
                Previewer::new(access).fill_with(&mut preview, contents);
                Ok(vec![preview])
            })?;
            Ok(retention)
        })?;
        self.retention = retention;
        self.proof = proof;
        Ok(())
    }

    fn replace_as_decided<T>(self, fill: impl FnOnce(&mut dyn Write) -> io::Result<T>) -> Outcome<T> {
        let access = self.access;
        self.stage_and_commit(|staged, target, old| {
            let write_back = WriteBack::new(access, target, old);
            let ((result, secrets), file, digest) =
                Staging::write_file(staged, options_for(old), |out| write_back.restore(out, true, fill))?;
            if !secrets.is_empty() {
                let (new, metadata) = staged.open_file()?;
                write_back.require_masked(OpenFile::new(new, metadata.len(), access.control), &secrets)?;
            }
            Ok((result, file, digest))
        })
    }

    /// `write` makes the whole new file at the handle that it is given, as [`Staging::write_file`] does.
    fn stage_and_commit<T>(
        self,
        write: impl FnOnce(&EntryHandle, &Located, Option<&File>) -> io::Result<(T, File, String)>,
    ) -> Outcome<T> {
        let operation = if self.old.is_some() {
            Operation::Replace
        } else {
            Operation::Create
        };
        self.commit(operation, |staging, target, old| {
            let staged = staging.make_parents(0, &target.path())?;
            let change = staging.changes.len() - 1;
            let (result, file, digest) = write(&staged, target, old)?;
            let mut is_others = false;
            if let Some((old, metadata)) = old.zip(target.found.as_ref()) {
                match platform::copy_owner(metadata, &file) {
                    Ok(()) => platform::copy_attributes(old, &file)?,
                    Err(_) if is_appendable(metadata) => is_others = true,
                    Err(error) => {
                        let problem = format!("a file with hard links or a set-id bit cannot keep its owner: {error}");
                        return Err(io::Error::new(error.kind(), problem));
                    }
                }
            }
            staging.built(change, &staged, Some(digest))?;
            if is_others {
                staging.rewrite_in_place(0, change);
            }
            staging.sync_later(file).map(|()| result)
        })
    }

    fn commit<T>(
        self,
        operation: Operation,
        build: impl FnOnce(&mut Staging, &Located, Option<&File>) -> io::Result<T>,
    ) -> Outcome<T> {
        let Self {
            access,
            proof,
            target,
            retention,
            old,
            _claim,
            ..
        } = self;
        let step = Step {
            path: target.handle.path.clone(),
            operation,
        };
        let set = ChangeSet {
            locked: vec![target.path()],
            ..ChangeSet::new(retention, vec![step])
        };
        let committed = access.commit(&proof, set, |staging| {
            build(staging, &target, old.as_ref()).at(target.asked)
        });
        let is_changed = |failure: &Failure| failure.reason == "conflict" && !failure.is_name_taken;
        let (result, _) = committed.map_err(|failure| {
            if is_changed(&failure) {
                changed(target.asked)
            } else {
                failure
            }
        })?;
        if let Some((old, metadata)) = old
            .zip(target.found)
            .filter(|_| operation == Operation::Replace && access.limits.undo_time.is_zero())
        {
            platform::close_replaced(old, metadata.len());
        }
        Ok(result)
    }
}

/// Until it has the old file's mode, the new one is for nobody else to open.
fn options_for(old: Option<&File>) -> OpenOptions {
    old.map_or_else(OpenOptions::new, |_| platform::private_file())
}

/// Holds the new contents of a file in memory while the change is decided.
#[derive(Default)]
struct HeldFile(Vec<u8>);

impl Write for HeldFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_HELD_BYTES {
            let message = format!(
                "A change that may need approval can leave at most {MAX_HELD_BYTES} bytes in this file. Write less."
            );
            return Err(Code::LimitExceeded.because("file_too_large", message).into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_action(target: &Located) -> Action {
    if target.found.is_some() {
        Action::Write
    } else {
        Action::Create
    }
}

/// Returns the changes that make any missing parents. With `awaits_contents`, the file's own change is left out.
fn check_writable(
    checks: &Checks,
    target: &Located,
    existing: Existing,
    reads: bool,
    awaits_contents: bool,
) -> Outcome<Vec<EntryChange>> {
    let mut actions = Vec::from_iter(reads.then_some(Action::Read));
    actions.extend((!awaits_contents).then(|| write_action(target)));
    if target.found.is_none() && !reads {
        require_file_name(target.asked)?;
        let changes = check_new_entry(checks, target, Kind::File)?;
        return target.check(checks, &actions, Kind::File).map(|()| changes);
    }
    target.require_kind(checks, &[Kind::File])?;
    if existing == Existing::Refuse {
        target.check(checks, &[Action::Create], Kind::File)?;
        return Err(Failure::already_exists(
            target.asked,
            "Write to it instead, or choose another path.",
        ));
    }
    target.check(checks, &actions, Kind::File)?;
    Ok(Vec::new())
}

/// Checks that `target` can become a `kind`, with `create` on each missing parent. Returns
/// the changes that make those.
pub(super) fn check_new_entry(checks: &Checks, target: &Located, kind: Kind) -> Outcome<Vec<EntryChange>> {
    if target.dangling {
        let message = format!(
            "'{}' leads through a link that points at nothing. Delete the link first.",
            target.asked
        );
        return Err(Code::Validation.because("dangling_link", message));
    }
    if target.found.is_none() {
        let first_made = if target.below.is_empty() { kind } else { Kind::Directory };
        checks.new_name(&target.handle.path, first_made, target.asked)?;
    }
    let mut changes = Vec::new();
    for up in (1..=target.below.len()).rev() {
        let names: Vec<PathBuf> = target
            .names
            .iter()
            .filter_map(|name| name.ancestors().nth(up))
            .map(Into::into)
            .collect();
        checks.entry(&[Action::Create], &names, Kind::Directory, target.asked)?;
        changes.extend(names.first().map(|path| EntryChange::create(path, Form::Folder)));
    }
    Ok(changes)
}

/// `notes/` names a folder, and must not quietly become a file called `notes`.
pub(super) fn require_file_name(asked: &str) -> Outcome<()> {
    if asked.ends_with(std::path::is_separator) {
        let message = format!("'{asked}' ends with a slash, so it names a folder. Add the file's name.");
        return Err(Code::Validation.because("is_a_directory", message));
    }
    Ok(())
}

fn changed(asked: &str) -> Failure {
    Code::Io.because(
        "changed",
        format!("'{asked}' has changed since it was read, and was left alone. Read it again."),
    )
}
