//! Keeps the files that a job wrote in the undo store, when its changes cannot be committed.

use std::io;

use super::layers::EndedView;
use super::mirror::is_gits;
use super::upper::UpperEntry;
use super::value_search::ValueSearch;
use crate::base::failure::{At, Outcome};
use crate::workspace::Access;
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;
use crate::workspace::undo::{Caches, SetAside};

/// Left out are caches, which can be made again, and git's own files, which only a commit holds to the closed history.
pub(crate) fn set_work_aside(
    access: &Access,
    view: &EndedView,
    values: &ValueSearch,
    uppers: &[Folder],
) -> Outcome<SetAside> {
    let mut files = Vec::new();
    let mut caches = Caches::new(access);
    let mut pending = Vec::from_iter(uppers.iter().map(|upper| upper.path.clone()));
    let mut upper = Opener::new(uppers.into());
    while let Some(path) = pending.pop().filter(|_| files.len() < access.limits.walk_entries) {
        let mut add = || {
            let folder = upper.folder(&path)?;
            for entry in folder.entries()? {
                let handle = folder.entry_handle(entry?.0);
                let is_left_out = is_gits(&handle.path) || access.workspace.boundary.hides(&handle.path);
                match view.originals.upper_entry(&handle)? {
                    _ if is_left_out || caches.covers(&handle.path)? => {}
                    UpperEntry::Entry(left) if left.is_dir() => {
                        pending.extend((path.iter().count() < access.limits.walk_depth).then_some(handle.path))
                    }
                    UpperEntry::Entry(left) => files.push((handle.path, left)),
                    UpperEntry::Absent | UpperEntry::Special(_) => {}
                }
            }
            io::Result::Ok(())
        };
        add().at(path.display())?;
    }
    files.sort_by(|(one, _), (other, _)| one.cmp(other));
    let written = files.iter().map(|(path, metadata)| (path.as_path(), metadata));
    values.record(access, written, |path| upper.entry_handle(path))?;
    access.set_aside(&files, &mut upper).at("the undo store")
}
