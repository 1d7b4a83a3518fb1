//! The two changes that keep a file's inode: an append, and a rewrite of a file that belongs to someone else.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};

use cap_fs_ext::{FollowSymlinks, MetadataExt, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{File, Metadata, OpenOptions};

use super::renames::{Names, put_back};
use super::{OtherProcesses, Writing};
use crate::base::digest::{BLOCK, copy_stream};
use crate::base::failure::Failure;
use crate::platform;
use crate::workspace::Attributes;
use crate::workspace::handle::{EntryHandle, identity};

/// An append up to this size takes one `write`, which another program's append cannot split.
const MAX_WRITE_BYTES: u64 = 32 << 20;

/// A write in place would also change a file's hard links, and would keep a setuid or setgid bit on new contents.
pub(crate) fn is_appendable(file: &Metadata) -> bool {
    file.is_file() && file.nlink() == 1 && Attributes::of(file).mode < 0o2000
}

/// Opens `target` only if it is the file with this inode and has no other hard link.
fn open(target: &EntryHandle, inode: u64, options: &mut OpenOptions) -> io::Result<File> {
    let file = target
        .folder
        .dir
        .open_with(&target.name, options.follow(FollowSymlinks::No).nonblock(true))?;
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.nlink() != 1 || identity(&metadata).1 != inode {
        return Err(Failure::conflict(target.path.display()).into());
    }
    Ok(file)
}

/// Adds the staged bytes. `offset` becomes where they begin, even if not all of them could be written.
pub(super) fn append(names: &Names, inode: u64, offset: &mut u64) -> io::Result<File> {
    let (added, metadata) = names.staged.open_file()?;
    let mut file = open(&names.target, inode, OpenOptions::new().append(true))?;
    let mut added = BufReader::with_capacity(metadata.len().clamp(1, MAX_WRITE_BYTES) as usize, added);
    let first = file.write(added.fill_buf()?)?;
    if first > 0 {
        *offset = file.stream_position()? - first as u64;
    }
    added.consume(first);
    io::copy(&mut added, &mut file)?;
    platform::sync_file(&file).map(|()| file)
}

/// How much of an append is in its file.
#[derive(PartialEq)]
pub(super) enum AppendState {
    None,
    /// Some or all of it is there, and nothing follows.
    Last {
        is_whole: bool,
    },
    /// Another program has written after it.
    Followed {
        is_whole: bool,
    },
}

pub(super) fn find_appended(names: &Names, inode: u64, offset: u64) -> io::Result<AppendState> {
    let is_same_file = names
        .target
        .metadata()?
        .is_some_and(|now| identity(&now).1 == inode && now.len() > offset);
    if !is_same_file || names.staged.metadata()?.is_none() {
        return Ok(AppendState::None);
    }
    let (mut file, now) = names.target.open_file()?;
    let (added, staged) = names.staged.open_file()?;
    file.seek(SeekFrom::Start(offset))?;
    let shared = crate::base::digest::common_prefix_len(file, added)?;
    Ok(match (shared == staged.len(), offset + shared == now.len()) {
        _ if shared == 0 => AppendState::None,
        (is_whole, true) => AppendState::Last { is_whole },
        (is_whole, false) => AppendState::Followed { is_whole },
    })
}

/// Truncates the file if the append is still its end and nobody is writing. Returns whether none of it is left.
pub(super) fn roll_back_append(names: &Names, inode: u64, offset: u64) -> io::Result<bool> {
    let length = names.target.metadata()?.map(|now| now.len());
    match find_appended(names, inode, offset)? {
        AppendState::None => return Ok(true),
        AppendState::Followed { .. } => return Ok(false),
        AppendState::Last { .. } => {}
    }
    let (reading, metadata) = names.target.open_file()?;
    if OtherProcesses::default().writing(Some(&reading), identity(&metadata)) != Writing::Nobody {
        return Ok(false);
    }
    let file = open(&names.target, inode, OpenOptions::new().write(true))?;
    if Some(file.metadata()?.len()) != length {
        return Ok(false);
    }
    file.set_len(offset)
        .and_then(|()| platform::sync_file(&file))
        .map(|()| true)
}

/// Copies the file to its spare name, durably, so that a rewrite can be rolled back.
pub(super) fn back_up(names: &Names) -> io::Result<()> {
    let copy = names
        .spare
        .folder
        .dir
        .open_with(&names.spare.name, platform::private_file().write(true))?;
    copy_stream(names.target.open_file()?.0, &mut &copy)?;
    platform::sync_file(&copy).and_then(|()| names.spare.folder.sync())
}

pub(super) fn rewrite(target: &EntryHandle, inode: u64, contents: &EntryHandle) -> io::Result<()> {
    let file = open(target, inode, OpenOptions::new().write(true))?;
    file.set_len(copy_stream(contents.open_file()?.0, &mut &file)?)?;
    platform::sync_file(&file)
}

/// Restores the old bytes. If someone has written to the file since, it stays, and the backup is put beside it.
pub(super) fn roll_back_rewrite(names: &Names, inode: u64) -> io::Result<()> {
    if names.spare.metadata()?.is_none() || names.staged.metadata()?.is_none() {
        return Ok(());
    }
    if names.target.metadata()?.is_some_and(|now| identity(&now).1 == inode) && is_only_old_and_new(names)? {
        return rewrite(&names.target, inode, &names.spare);
    }
    put_back(&names.spare, &names.target, None)
}

/// Whether each byte of the file is the old or the new byte at that offset, as an interrupted rewrite leaves it.
fn is_only_old_and_new(names: &Names) -> io::Result<bool> {
    let bytes = |handle: &EntryHandle| {
        handle
            .open_file()
            .map(|(file, _)| BufReader::with_capacity(BLOCK, file).bytes())
    };
    let mut old = bytes(&names.spare)?;
    let mut new = bytes(&names.staged)?;
    for byte in bytes(&names.target)? {
        if ![old.next().transpose()?, new.next().transpose()?].contains(&Some(byte?)) {
            return Ok(false);
        }
    }
    Ok(old.next().is_none() || new.next().is_none())
}
