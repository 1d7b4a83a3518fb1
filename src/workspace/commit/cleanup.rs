//! The last phase of a commit, in its own call or after a crash: keep or remove what it displaced.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

use super::journal::JournalFile;
use super::plan::Plan;
use super::renames::{put_back, unless_gone};
use super::swap::Swap;
use super::{EntryChange, Form, Header};
use crate::authz::is_staging;
use crate::platform;
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::opener::Opener;
use crate::workspace::undo::Store;

/// Cleans up after a commit that is in place. Its journal file goes to the undo store last, if there is a store.
pub(super) fn after_commit(
    opener: &mut Opener,
    plan: &Plan,
    header: &Header,
    changes: &[EntryChange],
    store: Option<&Store>,
    journal: &JournalFile,
) -> io::Result<()> {
    let (mut folders, others): (Vec<_>, Vec<_>) = displaced_entries(plan, changes).partition(|entry| entry.is_folder);
    // Parents come first, since a read-only folder blocks what is below it.
    folders.sort_by(|a, b| a.path.cmp(&b.path));
    for folder in &folders {
        if let Some((handle, metadata)) = existing(opener, &folder.path)? {
            // This fails on another user's folder, which may be writable as it is.
            let _ = platform::open_up(&handle.folder.dir, &handle.name, &metadata);
        }
    }
    if let Some(store) = store {
        let mut displaced_names = HashMap::<_, u64>::new();
        for entry in &others {
            *displaced_names.entry(entry.identity).or_default() += 1;
        }
        let mut writer = store.writer(header);
        for entry in others.iter().filter(|entry| entry.is_kept) {
            if let Some((handle, metadata)) = existing(opener, &entry.path)? {
                let loses_every_name =
                    metadata.nlink() == 1 || displaced_names.get(&identity(&metadata)) == Some(&metadata.nlink());
                if loses_every_name {
                    writer.keep(entry.change, &handle)?;
                } else {
                    // A write through the name that stays would alter what is kept.
                    writer.keep_copy(entry.change, &handle)?;
                }
            }
        }
        writer.sync()?;
    }
    for entry in &others {
        if let Some(handle) = unless_gone(opener.entry_handle(&entry.path))? {
            handle.remove_all()?;
        }
    }
    // Any file that is still in a displaced folder is another program's, so the folder goes back.
    for swap in plan.swaps.iter().filter(|_| !folders.is_empty()) {
        if let Some(names) = swap.open(opener)?.filter(|_| !swap.appends() && !swap.rewrites())
            && holds_files(&names.staged)?
        {
            put_back(&names.staged, &names.target, None)?;
        }
    }
    plan.clean_up(opener, true)?;
    match store {
        Some(store) => store.keep_journal_file(header, journal.folder, &journal.name),
        None => journal.remove(),
    }
}

/// An old entry, where it lies after its swap.
struct Displaced {
    path: PathBuf,
    change: usize,
    identity: (u64, u64),
    is_folder: bool,
    is_kept: bool,
}

fn displaced_entries(plan: &Plan, changes: &[EntryChange]) -> impl Iterator<Item = Displaced> {
    let swaps: HashMap<&Path, &Swap> = plan.swaps.iter().map(|swap| (&*swap.path, swap)).collect();
    changes.iter().enumerate().filter_map(move |(index, change)| {
        let before = change.before.as_ref()?;
        let swap = change.path.ancestors().find_map(|top| swaps.get(top))?;
        Some(Displaced {
            path: swap.displaced_path(&change.path),
            change: index,
            identity: before.identity,
            is_folder: before.form == Form::Folder,
            is_kept: change.is_kept,
        })
    })
}

fn existing(opener: &mut Opener, path: &Path) -> io::Result<Option<(EntryHandle, Metadata)>> {
    match unless_gone(opener.entry_handle(path))? {
        Some(handle) => Ok(handle.metadata()?.map(|metadata| (handle, metadata))),
        None => Ok(None),
    }
}

/// A program whose working folder this is can still add files to it after it has lost its name.
fn holds_files(handle: &EntryHandle) -> io::Result<bool> {
    if !handle.is_folder()? {
        return Ok(false);
    }
    let (folder, _) = handle.open_folder()?;
    for entry in folder.entries()? {
        let (name, file_type) = entry?;
        if !is_staging(&name) && (!file_type.is_dir() || holds_files(&folder.entry_handle(name))?) {
            return Ok(true);
        }
    }
    Ok(false)
}
