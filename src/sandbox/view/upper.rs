//! Reads one entry of a command's upper layer: what it stands for, and whether it is a change at all.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;

use cap_std::fs::Metadata;
use parking_lot::Mutex;

use crate::base::digest::shared_start;
use crate::base::failure::if_it_opens;
use crate::platform::{self, Dir};
use crate::policy::Action;
use crate::workspace::handle::{EntryHandle, identity, kind_of};
use crate::workspace::{Access, Attributes};

/// What the command left under one name.
pub(super) enum Left {
    Nothing,
    /// A socket, pipe or device.
    Special(Metadata),
    Entry(Metadata),
}

/// The entries whose modes had to be widened to read them, as the command left them. A layer that
/// waits for approval is read twice.
#[derive(Default)]
pub(super) struct Originals(Mutex<HashMap<(u64, u64), Metadata>>);

impl Originals {
    pub(super) fn of(&self, now: Metadata) -> Metadata {
        self.0.lock().get(&identity(&now)).cloned().unwrap_or(now)
    }

    /// Makes an entry readable, and returns its metadata as the command left it.
    pub(super) fn open_up(&self, folder: &Dir, name: &OsStr, now: Metadata) -> io::Result<Metadata> {
        if platform::open_up(folder, name, &now)? {
            self.0.lock().insert(identity(&now), now.clone());
        }
        Ok(self.of(now))
    }

    pub(super) fn left_at(&self, upper: &EntryHandle) -> io::Result<Left> {
        Ok(
            match upper.metadata()?.filter(|metadata| !platform::is_whiteout(metadata)) {
                None => Left::Nothing,
                Some(metadata) if metadata.is_symlink() => Left::Entry(metadata),
                Some(metadata) if metadata.is_file() || metadata.is_dir() => {
                    Left::Entry(self.open_up(&upper.folder.dir, &upper.name, metadata)?)
                }
                Some(metadata) => Left::Special(metadata),
            },
        )
    }
}

/// Whether a special file has the mode that masks are made with.
pub(super) fn is_mask(special: &Metadata) -> bool {
    Attributes::of(special).mode == 0
}

/// Opening a file for writing copies it up, whether or not it is then written.
pub(super) fn is_same(
    access: &Access,
    (upper, left): (&EntryHandle, &Metadata),
    (real, now): (&EntryHandle, &Metadata),
    any_time: bool,
) -> io::Result<bool> {
    let ours = Attributes::of(left);
    let theirs = Attributes::of(now);
    let is_alike = left.file_type() == now.file_type() && left.len() == now.len() && !ours.has_other_rights(&theirs);
    if !is_alike || !(any_time || ours.modified == theirs.modified) || !may_compare(access, real, now) {
        return Ok(false);
    }
    if left.is_symlink() {
        let target = |handle: &EntryHandle| handle.folder.dir.read_link_contents(&handle.name);
        return Ok(target(upper)? == target(real)?);
    }
    let Some(((ours, _), (theirs, _))) = if_it_opens(upper.open_file())?.zip(if_it_opens(real.open_file())?) else {
        return Ok(false);
    };
    if platform::user_attributes(&ours)? != platform::user_attributes(&theirs)? {
        return Ok(false);
    }
    Ok(shared_start(access.control.reader(ours), access.control.reader(theirs))? == now.len())
}

/// Whether a guess was right must not show for a file that may not be read.
pub(super) fn may_compare(access: &Access, real: &EntryHandle, now: &Metadata) -> bool {
    access.authorizer.allows(
        &[Action::List, Action::Read],
        std::slice::from_ref(&real.path),
        kind_of(now.file_type()),
    )
}
