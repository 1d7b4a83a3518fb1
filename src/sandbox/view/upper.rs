//! Reads one entry of a command's upper layer: what it stands for, and whether it is a change at all.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;

use cap_std::fs::{File, Metadata};
use parking_lot::Mutex;

use crate::base::digest::common_prefix_len;
use crate::base::failure::if_it_opens;
use crate::platform::{self, Dir};
use crate::policy::Action;
use crate::workspace::handle::{EntryHandle, identity, kind_of};
use crate::workspace::{Access, Attributes};

/// What the command left under one name.
pub(super) enum UpperEntry {
    /// No entry, or a whiteout.
    Absent,
    /// A socket, pipe or device.
    Special(Metadata),
    Entry(Metadata),
}

/// The entries whose modes had to be widened to read them, as the command left them. A layer that
/// waits for approval is read twice.
#[derive(Default)]
pub(super) struct OriginalMetadata(Mutex<HashMap<(u64, u64), Metadata>>);

impl OriginalMetadata {
    pub(super) fn of(&self, current: Metadata) -> Metadata {
        self.0.lock().get(&identity(&current)).cloned().unwrap_or(current)
    }

    /// Makes an entry readable, and returns its metadata as the command left it.
    pub(super) fn make_readable(&self, folder: &Dir, name: &OsStr, current: Metadata) -> io::Result<Metadata> {
        if platform::open_up(folder, name, &current)? {
            self.0.lock().insert(identity(&current), current.clone());
        }
        Ok(self.of(current))
    }

    pub(super) fn upper_entry(&self, upper: &EntryHandle) -> io::Result<UpperEntry> {
        Ok(
            match upper.metadata()?.filter(|metadata| !platform::is_whiteout(metadata)) {
                None => UpperEntry::Absent,
                Some(metadata) if metadata.is_symlink() => UpperEntry::Entry(metadata),
                Some(metadata) if metadata.is_file() || metadata.is_dir() => {
                    UpperEntry::Entry(self.make_readable(&upper.folder.dir, &upper.name, metadata)?)
                }
                Some(metadata) => UpperEntry::Special(metadata),
            },
        )
    }
}

/// An entry of the upper layer, and the entry of the real tree that it is compared with.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub upper: &'a EntryHandle,
    pub upper_metadata: &'a Metadata,
    pub real: &'a EntryHandle,
    pub real_metadata: &'a Metadata,
    /// The real one is closed, and the command was shown it through `use_files`.
    pub is_used: bool,
}

impl Pair<'_> {
    /// Opening a file for writing copies it up, whether or not it is then written. So a copy may be no change.
    pub(super) fn is_same(self, access: &Access, ignore_time: bool) -> io::Result<bool> {
        let Self {
            upper_metadata: upper,
            real_metadata: real,
            ..
        } = self;
        let is_alike = upper.file_type() == real.file_type()
            && upper.len() == real.len()
            && (ignore_time || platform::modified(upper) == platform::modified(real));
        if !is_alike || !self.is_comparable(access) {
            return Ok(false);
        }
        if upper.is_symlink() {
            let target = |handle: &EntryHandle| handle.folder.dir.read_link_contents(&handle.name);
            return Ok(target(self.upper)? == target(self.real)?);
        }
        match self.open_if_attributes_match()? {
            Some((ours, theirs)) => {
                Ok(common_prefix_len(access.control.reader(ours), access.control.reader(theirs))? == real.len())
            }
            None => Ok(false),
        }
    }

    /// Whether both have one mode and owner, and the command could read the real one. If it could not, the result of
    /// comparing their contents would tell it whether it had guessed them.
    pub(super) fn is_comparable(self, access: &Access) -> bool {
        let is_open = || {
            access.authorizer.allows(
                &[Action::List, Action::Read],
                std::slice::from_ref(&self.real.path),
                kind_of(self.real_metadata.file_type()),
            )
        };
        !Attributes::of(self.upper_metadata).has_other_rights(&Attributes::of(self.real_metadata))
            && (self.is_used || is_open())
    }

    /// The upper file and the real one, if both open and have the same extended attributes.
    pub(super) fn open_if_attributes_match(self) -> io::Result<Option<(File, File)>> {
        match (
            if_it_opens(self.upper.open_file())?,
            if_it_opens(self.real.open_file())?,
        ) {
            (Some((upper, _)), Some((real, _)))
                if platform::user_attributes(&upper)? == platform::user_attributes(&real)? =>
            {
                Ok(Some((upper, real)))
            }
            _ => Ok(None),
        }
    }
}
