//! Puts a file's secrets back where the agent wrote their masks, and sees to it that they stay masked.

use std::io::{self, Write};
use std::ops::Range;

use cap_std::fs::File;

use super::Access;
use super::open_file::OpenFile;
use super::resolve::Located;
use super::reveal::Reveal;
use crate::policy::{Action, Kind};
use crate::secrets::{Blocks, CONTEXT_BYTES, Masker, Restorer, Stored, StoredSecrets};

const WOULD_SHOW: &str = "After this change a secret that is masked in the file would show, so nothing was written. \
                          Keep each mask under its name, as it was read.";

/// One file that is given new bytes.
pub(super) struct WriteBack<'a> {
    access: &'a Access<'a>,
    target: &'a Located<'a>,
    old: Option<&'a File>,
    masker: Masker<'a>,
}

impl<'a> WriteBack<'a> {
    pub(super) fn new(access: &'a Access<'a>, target: &'a Located<'a>, old: Option<&'a File>) -> Self {
        Self {
            access,
            target,
            old,
            masker: access.masker_for(&target.path()),
        }
    }

    /// Passes on what `fill` writes, with values for masks. Returns its result, and where those values lie.
    pub(super) fn restore<T>(
        &self,
        out: &mut dyn Write,
        replaces: bool,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> io::Result<(T, Vec<Range<u64>>)> {
        let load = |is_needed| self.stored_secrets(is_needed);
        let mut restorer = Restorer::new(out, self.masker.key(), &load);
        let result = fill(&mut restorer)?;
        Ok((result, restorer.finish(replaces)?))
    }

    /// Restoring a value reads the file, so it takes `read`.
    fn stored_secrets(&self, is_needed: bool) -> io::Result<Option<StoredSecrets>> {
        let Some(old) = self.old else { return Ok(None) };
        let authorizer = self.access.authorizer;
        if !is_needed && !authorizer.allows(&[Action::Read], &self.target.names, Kind::File) {
            return Ok(None);
        }
        let ((), proof) = authorizer.authorize(|checks| self.target.check(checks, &[Action::Read], Kind::File))?;
        proof.require(Action::Read, self.target.path())?;
        StoredSecrets::of(self.blocks(OpenFile::borrowing(old, self.access.control)?)).map(Some)
    }

    /// Needs `reveal` unless a read of `new` would mask all of `secrets`.
    pub(super) fn require_masked(&self, new: impl Stored, secrets: &[Range<u64>]) -> io::Result<()> {
        if !self.blocks(new).hides_all(secrets)? {
            Reveal::new(*self.access, self.target.names.clone(), self.target.links.clone()).require(WOULD_SHOW)?;
        }
        Ok(())
    }

    /// The bytes to append for `tail`. They could also unmask a secret near the end, by spoiling its shape.
    pub(super) fn restore_tail(&self, tail: &[u8]) -> io::Result<Vec<u8>> {
        let mut restored = Vec::with_capacity(tail.len());
        let ((), in_tail) = self.restore(&mut restored, false, |out| out.write_all(tail))?;
        let Some(old) = self.old else { return Ok(restored) };
        let mut old = self.blocks(OpenFile::borrowing(old, self.access.control)?);
        let size = old.stored.size;
        let mut secrets = old.hidden_within(size.saturating_sub(CONTEXT_BYTES)..size)?;
        secrets.extend(in_tail.iter().map(|range| size + range.start..size + range.end));
        self.require_masked(Extended(old.stored, &restored), &secrets)?;
        Ok(restored)
    }

    fn blocks<S: Stored>(&self, stored: S) -> Blocks<'a, S> {
        Blocks::new(stored, self.masker.clone())
    }
}

/// A file as it would be after an append.
struct Extended<'a>(OpenFile<'a, &'a File>, &'a [u8]);

impl Stored for Extended<'_> {
    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let Self(file, tail) = self;
        let mut bytes = file.read_range(range.start.min(file.size)..range.end.min(file.size))?;
        bytes.extend(tail.read_range(range.start.saturating_sub(file.size)..range.end.saturating_sub(file.size))?);
        Ok(bytes)
    }
}
