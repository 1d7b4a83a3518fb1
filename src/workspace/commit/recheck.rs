//! Checks a displaced entry again after it has lost its name, when no other program can open it by its path.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::{EntryChange, Form, OtherProcesses, Version};
use crate::authz::is_staging;
use crate::base::failure::{Failure, if_it_opens};
use crate::workspace::handle::EntryHandle;

/// The version of each entry whose removal was authorized, by path.
pub(super) struct Expected<'a> {
    versions: HashMap<&'a Path, &'a Version>,
    others: OtherProcesses,
}

impl<'a> Expected<'a> {
    pub(super) fn new(changes: &'a [EntryChange]) -> Self {
        Self {
            versions: changes
                .iter()
                .filter_map(|change| Some((&*change.path, change.before.as_ref()?)))
                .collect(),
            others: OtherProcesses::default(),
        }
    }

    /// Fails if anything at or below `handle`, whose path was `path`, is new, changed or open for writing.
    pub(super) fn require_unchanged(&mut self, handle: &EntryHandle, path: &Path) -> io::Result<()> {
        let conflict = || Failure::conflict(path.display());
        let expected = *self.versions.get(path).ok_or_else(conflict)?;
        if expected.form == Form::File {
            let file = if_it_opens(handle.open_file())?.map(|(file, _)| file);
            self.others
                .require_no_writer(file.as_ref(), expected.identity, path, false)?;
        }
        if !handle
            .metadata()?
            .is_some_and(|now| expected.has_same_metadata(&Version::of(&now)))
        {
            return Err(conflict().into());
        }
        if expected.form == Form::Folder {
            let (folder, _) = handle.open_folder()?;
            for (name, _) in folder.entries()?.collect::<io::Result<Vec<_>>>()? {
                let child = path.join(&name);
                if self.versions.contains_key(&*child) {
                    self.require_unchanged(&folder.entry_handle(name), &child)?;
                } else if !is_staging(&name) {
                    // The error names the folder, because the policy may hide the new entry's name from the agent.
                    return Err(conflict().into());
                }
            }
        }
        Ok(())
    }
}
