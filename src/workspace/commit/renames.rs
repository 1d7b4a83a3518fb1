//! Renames that never overwrite anything, with fallbacks for file systems that lack an atomic exchange or cannot
//! rename some folders.

use std::io::{self, ErrorKind};
use std::path::Path;

use crate::base::digest::random_id;
use crate::base::failure::{Failure, if_it_opens};
use crate::platform;
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::opener::Opener;

/// Renames an entry within its folder.
pub(super) fn rename(from: &EntryHandle, to: &EntryHandle) -> io::Result<()> {
    match from.rename_no_clobber(to) {
        // A container's overlay refuses this for a folder that came with the image.
        Err(error) if error.kind() == ErrorKind::CrossesDevices && from.is_folder()? && to.metadata()?.is_none() => {
            move_contents(from, to)
        }
        renamed => renamed,
    }
}

/// Moves a folder's entries one by one into the folder `to`, which is made if it is missing.
fn move_contents(from: &EntryHandle, to: &EntryHandle) -> io::Result<()> {
    let is_new = to.metadata()?.is_none();
    if is_new {
        platform::create_private_folder(&to.folder.dir, &to.name)?;
    }
    let (source, metadata) = from.open_folder()?;
    let (target, _) = to.open_folder()?;
    for (name, file_type) in source.entries()?.collect::<io::Result<Vec<_>>>()? {
        let from = source.entry_handle(&name);
        let to = target.entry_handle(&name);
        if file_type.is_dir() {
            move_contents(&from, &to)?;
        } else {
            from.rename_no_clobber(&to)?;
        }
    }
    if is_new {
        let made = platform::folder_as_file(&target.dir)?;
        let _ = platform::copy_owner(&metadata, &made);
        platform::copy_attributes(&platform::folder_as_file(&source.dir)?, &made)?;
    }
    from.folder.dir.remove_dir(&from.name)
}

/// The three names that a swap uses, all in one folder.
pub(super) struct Names {
    pub target: EntryHandle,
    pub staged: EntryHandle,
    /// Holds the old entry during an exchange that takes several renames, and its backup during a rewrite.
    pub spare: EntryHandle,
}

impl Names {
    /// Exchanges `target` and `staged`: atomically if the file system can, and otherwise by way of `spare`.
    pub(super) fn exchange(&self) -> io::Result<()> {
        let Self { target, staged, spare } = self;
        let folder = &self.target.folder.dir;
        match platform::exchange(folder, &staged.name, &target.name) {
            Err(error) if platform::is_missing_feature(&error) || error.kind() == ErrorKind::CrossesDevices => {}
            exchanged => return exchanged,
        }
        // With a second name for the old file, `target` is never missing.
        let are_files = !target.is_folder()? && !staged.is_folder()?;
        if are_files
            && platform::replaces_open_files(folder)
            && folder.hard_link(&target.name, folder, &spare.name).is_ok()
        {
            folder.rename(&staged.name, folder, &target.name)?;
        } else {
            rename(target, spare)?;
            staged.rename_no_clobber(target)?;
        }
        spare.rename_no_clobber(staged)
    }

    /// Completes or reverts an interrupted exchange. `old` is the inode that `target` had.
    pub(super) fn recover_exchange(&self, old: Option<u64>) -> io::Result<()> {
        let Some(spare) = self.spare.metadata()? else {
            return Ok(());
        };
        match self.staged.metadata()? {
            None => self.spare.rename_no_clobber(&self.staged),
            Some(staged) if identity(&staged) == identity(&spare) => self.spare.remove_all(),
            Some(_) => put_back(&self.spare, &self.target, old),
        }
    }
}

/// Moves `entry` back to its `original` name. If that is taken, both entries are kept. `old` is the inode of the folder
/// whose contents may have been moved into `entry`.
pub(super) fn put_back(entry: &EntryHandle, original: &EntryHandle, old: Option<u64>) -> io::Result<()> {
    let Some(taken) = original.metadata()? else {
        return entry.rename_no_clobber(original);
    };
    if taken.is_dir() && Some(identity(&taken).1) == old && entry.is_folder()? {
        return move_contents(entry, original);
    }
    // Some file systems rename by a link and an unlink. This rename was interrupted between the two.
    if !taken.is_dir()
        && entry
            .metadata()?
            .is_some_and(|entry| identity(&entry) == identity(&taken))
    {
        return entry.remove_all();
    }
    let beside = original.folder.entry_handle(recovered_name(&original.path));
    tracing::warn!(
        "{} is taken; its earlier contents are now {}",
        original.path.display(),
        beside.name.display()
    );
    entry.rename_no_clobber(&beside)
}

fn recovered_name(path: &Path) -> std::ffi::OsString {
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(format!(".recovered-{}", random_id()));
    name
}

/// Returns `None` if the folder has gone. A lack of permission stays an error, so that the journal file is kept for a
/// later start.
pub(super) fn unless_gone(opened: io::Result<EntryHandle>) -> io::Result<Option<EntryHandle>> {
    match opened {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Err(error),
        opened => if_it_opens(opened),
    }
}

/// A new name for `path`, whose folder has gone, in the nearest folder that is left.
pub(super) fn fallback_name(opener: &mut Opener, path: &Path) -> io::Result<Option<EntryHandle>> {
    let name = recovered_name(path);
    path.ancestors()
        .find_map(|lost| unless_gone(opener.entry_handle(&lost.with_file_name(&name))).transpose())
        .transpose()
}

/// An entry that existed when the change was authorized has gone, which is a conflict with another program.
pub(super) fn missing_as_conflict(error: io::Error, path: &Path) -> io::Error {
    match error.kind() {
        ErrorKind::NotFound => Failure::conflict(path.display()).into(),
        _ => error,
    }
}

/// A name that was free when the change was authorized is taken, which is a conflict with another program.
pub(super) fn taken_as_conflict(error: io::Error, path: &Path) -> io::Error {
    match error.kind() {
        ErrorKind::AlreadyExists | ErrorKind::DirectoryNotEmpty => Failure::appeared(path.display()).into(),
        _ => error,
    }
}
