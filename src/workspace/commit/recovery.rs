//! The end of a commit, in its own call or at the next start after a crash: keep what it displaced, and tidy up.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use super::journal::{Line, Note};
use super::plan::Plan;
use super::renames::{put_back, unless_gone};
use super::swap::Swap;
use super::{EntryChange, Form, Header, Noted};
use crate::audit::{Log, Record};
use crate::authz::is_staging;
use crate::platform;
use crate::workspace::Workspace;
use crate::workspace::handle::EntryHandle;
use crate::workspace::opener::Opener;
use crate::workspace::undo::Store;

/// `committed` is the call and its changes, unless it was rolled back or its note is of version 1.
pub(super) fn finish(
    store: Option<&Store>,
    opener: &mut Opener,
    (plan, is_committed): (&Plan, bool),
    committed: Option<(&Header, &[EntryChange])>,
    note: &Note,
) -> io::Result<()> {
    let Some((header, changes)) = committed else {
        return plan.tidy(opener, is_committed).and_then(|()| note.remove());
    };
    release(opener, plan, (header, changes), store)?;
    plan.tidy(opener, true)?;
    store.map_or_else(
        || note.remove(),
        |store| store.keep_note(header, note.folder, &note.name),
    )
}

/// Moves the displaced files into the store, or removes them. Whatever else is found among them goes back.
fn release(
    opener: &mut Opener,
    plan: &Plan,
    (header, changes): (&Header, &[EntryChange]),
    store: Option<&Store>,
) -> io::Result<()> {
    let swaps: HashMap<&Path, &Swap> = plan.swaps.iter().map(|swap| (&*swap.path, swap)).collect();
    let mut folders = Vec::new();
    let mut others = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        let Some((before, swap)) = change
            .before
            .as_ref()
            .zip(change.path.ancestors().find_map(|top| swaps.get(top)))
        else {
            continue;
        };
        if before.form == Form::Folder {
            &mut folders
        } else {
            &mut others
        }
        .push((swap.displaced_path(&change.path), index));
    }
    let mut existing = |path: &Path| {
        let handle = unless_gone(opener.entry_handle(path))?;
        handle.map_or(Ok(None), |handle| {
            Ok::<_, io::Error>(handle.metadata()?.map(|metadata| (handle, metadata)))
        })
    };
    folders.sort();
    for (path, _) in &folders {
        if let Some((handle, metadata)) = existing(path)? {
            // Someone else's folder may be open to us as it is.
            let _ = platform::open_up(&handle.folder.dir, &handle.name, &metadata);
        }
    }
    if let Some(store) = store {
        let mut keeper = store.keeper(header);
        for (path, index) in others
            .iter()
            .filter(|(_, index)| changes.get(*index).is_some_and(|change| change.is_kept))
        {
            existing(path)?.map_or(Ok(()), |(handle, metadata)| keeper.keep(*index, &handle, &metadata))?;
        }
        keeper.sync()?;
    }
    for (path, _) in &others {
        existing(path)?.map_or(Ok(()), |(handle, _)| handle.remove_all())?;
    }
    for swap in plan.swaps.iter().filter(|_| !folders.is_empty()) {
        if let Some(names) = swap.open(opener)?.filter(|_| !swap.appends() && !swap.rewrites())
            && holds_files(&names.staged)?
        {
            put_back(&names.staged, &names.target, None)?;
        }
    }
    Ok(())
}

/// A program that works in a folder can still add to it when it has lost its name.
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

impl Workspace {
    /// Finishes or rolls back what a killed server left half done in these roots.
    pub(crate) fn recover(&self, log: &Log) {
        for name in self.journal.names() {
            let taken = self.journal.take_over(&name);
            match taken.and_then(|note| note.map_or(Ok(()), |mut note| self.recover_one(&mut note, log))) {
                // Its server finished with it just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => tracing::error!("cannot clean up after the interrupted change journal/{name}: {error}"),
                Ok(()) => {}
            }
        }
    }

    fn recover_one(&self, note: &mut Note, log: &Log) -> io::Result<()> {
        let Noted {
            header,
            changes,
            plan,
            landed,
            version_1,
            ..
        } = Noted::read(&note.file, usize::MAX)?;
        let crashed = note.written()?;
        let paths = || plan.paths().chain(version_1.paths());
        if paths().next().is_none() {
            // A fresh one may be a live server's, not locked yet.
            let is_old = crashed.elapsed().is_ok_and(|age| age.as_secs() > 60);
            return if is_old { note.remove() } else { Ok(()) };
        }
        if !paths().all(|path| self.roots.outermost(path).is_some()) {
            return Ok(());
        }
        let opener = &mut Opener::within(&self.roots);
        let end_torn_line = |note: &mut Note| note.file.write_all(b"\n");
        let is_committed = match landed {
            _ if version_1.paths().next().is_some() => {
                end_torn_line(note)?;
                version_1.settle(opener, note)?
            }
            None if header.is_some() && !changes.is_empty() && plan.has_happened(opener)? => end_torn_line(note)
                .and_then(|()| note.add(&[Line::Landed(true)]))
                .map(|()| true)?,
            landed => landed == Some(true),
        };
        let left = if is_committed {
            Vec::new()
        } else {
            plan.roll_back(opener, usize::MAX, Some(crashed))?
        };

        let id = note.name.split('.').next().unwrap_or_default();
        let outcome = if is_committed { "finished" } else { "undone" };
        let spell = |path: &std::path::PathBuf| path.display().to_string();
        let (paths, appends_left): (_, Vec<_>) = (
            paths().filter(|path| !path.iter().any(is_staging)).map(spell).collect(),
            left.iter().map(spell).collect(),
        );
        tracing::warn!("call {id} was interrupted by a crash; its change is now {outcome}");
        for path in &appends_left {
            tracing::warn!("what call {id} appended to {path} stays, because another program writes to that file");
        }
        log.record(&Record::Recovery {
            id,
            outcome,
            paths,
            appends_left,
        })?;
        let committed = header.as_ref().filter(|_| is_committed).zip(Some(&changes[..]));
        let store = committed
            .and_then(|(header, _)| header.expires)
            .map(|_| self.undo_store())
            .transpose()?;
        finish(store.as_ref(), opener, (&plan, is_committed), committed, note)
    }
}
