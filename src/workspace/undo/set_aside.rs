//! Stores files that never reached the roots, as if a call had just deleted them there. The operator's undo of that call
//! then puts them in place.

use std::io;
use std::path::PathBuf;

use cap_std::fs::Metadata;

use super::capacity::journal_bytes;
use super::inventory::{Inventory, on_disk};
use super::store::journal_file_name;
use crate::base::digest::sha256_of;
use crate::platform;
use crate::trusted::host;
use crate::workspace::Access;
use crate::workspace::commit::{EntryChange, Header, JournalContents, Version};
use crate::workspace::opener::Opener;

/// How many files were stored, and how many the store had no room for.
#[derive(Default)]
pub(crate) struct SetAside {
    pub kept: usize,
    pub lost: usize,
}

impl Access<'_> {
    /// Copies `files` and links, each given by the path that it was meant for, from `source` into the store. Nothing is
    /// evicted for them.
    pub(in crate::trusted) fn set_aside(
        &self,
        files: &[(PathBuf, Metadata)],
        source: &mut Opener,
    ) -> io::Result<SetAside> {
        let mut result = SetAside {
            kept: 0,
            lost: files.len(),
        };
        if self.limits.undo_time.is_zero() || files.is_empty() {
            return Ok(result);
        }
        let mut changes = Vec::new();
        for (path, metadata) in files {
            let mut version = Version::read(&source.entry_handle(path)?)?.ok_or(io::ErrorKind::NotFound)?;
            version.attributes.mode = platform::mode(metadata) & 0o1777;
            changes.push(EntryChange::new(path, Some(version), None));
        }
        let store = self.workspace.undo_store()?;
        let usage = store.usage()?;
        let mut used = Inventory::take(&store)?.bytes(|_| true) + journal_bytes(&changes);
        // The log and the journal must keep their room on the disk.
        let limit = self.limits.undo_bytes.min(used + store.free_bytes()? / 2);
        changes.retain(|change| {
            let with_it = used + change.destroyed().map_or(0, |file| on_disk(file.size));
            (with_it <= limit).then(|| used = with_it).is_some()
        });
        if changes.is_empty() {
            return Ok(result);
        }
        usage.set(used)?;

        let header = Header {
            is_set_aside: true,
            ..self.journal_header(false)
        };
        let mut writer = store.writer(&header);
        for (index, change) in changes.iter_mut().enumerate() {
            change.is_kept = change.destroyed().is_some();
            if let Some(version) = change.before.as_mut().filter(|_| change.is_kept) {
                let handle = source.entry_handle(&change.path)?;
                version.sha256 = Some(sha256_of(handle.open_file()?.0)?);
                writer.keep_copy(index, &handle)?;
            }
        }
        writer.sync()?;
        host::publish(
            &store.calls,
            &journal_file_name(&header),
            &JournalContents::text_for(&header, &changes)?,
        )?;
        result.kept = changes.len();
        result.lost -= result.kept;
        Ok(result)
    }
}
