//! Finds the example files that a file with a guarded name may be compared with.

use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::Metadata;

use super::Secrecy;
use super::stamp::Stamp;
use crate::base::digest::sha256;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::secrets::guarded::{self, MAX_JUDGED_BYTES};
use crate::workspace::handle::{EntryHandle, Folder, identity};
use crate::workspace::names;

pub(super) struct Example {
    handle: EntryHandle,
    pub stamp: Stamp,
}

/// The regular files in `folder` that are examples for `name`. Another name of the judged `file` itself is none.
pub(super) fn examples_in(folder: &Folder, name: &Path, file: Option<&Metadata>) -> io::Result<Vec<Example>> {
    let mut examples = Vec::new();
    for name in guarded::example_names(name) {
        let found = if_it_opens(folder.metadata_of(name.as_ref()))?.flatten();
        let is_other_file = |found: &Metadata| found.is_file() && file.map(identity) != Some(identity(found));
        if let Some(metadata) = found.filter(is_other_file) {
            examples.push(Example {
                // Histories go by the stored spelling.
                handle: folder.entry_handle(names::stored(folder, name.as_ref())?),
                stamp: Stamp::of(&metadata),
            });
        }
    }
    Ok(examples)
}

/// `None` if the file is larger than [`MAX_JUDGED_BYTES`].
pub(super) fn read_to_judge(file: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    file.take(MAX_JUDGED_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= MAX_JUDGED_BYTES).then_some(bytes))
}

impl Secrecy {
    /// The secret values of `bytes`, as those of a closed file that is called `name` in `folder`.
    pub(in crate::trusted::workspace) fn secret_values(
        &self,
        folder: &Folder,
        name: &Path,
        bytes: &[u8],
    ) -> io::Result<Vec<Vec<u8>>> {
        let mut examples = self.trusted(&examples_in(folder, name, None)?)?;
        // It may be another name of the file itself.
        examples.retain(|example| example != bytes);
        Ok(guarded::secret_values(&self.secrets.detector, name, bytes, &examples))
    }

    /// The contents of those that no agent had a hand in. With any other, it could test guesses at a closed file.
    pub(super) fn trusted(&self, examples: &[Example]) -> io::Result<Vec<Vec<u8>>> {
        let mut trusted = Vec::new();
        for Example { handle, .. } in examples {
            let read = handle
                .open_file()
                .and_then(|(file, _)| Ok((read_to_judge(&file)?, file.metadata()?)));
            let Some((Some(bytes), metadata)) = if_it_opens(read)? else {
                continue;
            };
            // A history is stored before its file is in place, so it is read after the file.
            let Some(histories) = if_it_opens(self.authors.load())? else {
                continue;
            };
            let mut above = handle.path.ancestors().filter_map(|folder| histories.get(folder));
            if above.any(|root| root.was_untracked_at(platform::change_time(&metadata))) {
                continue;
            }
            let history = histories.get(&handle.path);
            if history.is_none_or(|history| history.is_untouched(&self.version_digest(&sha256(&bytes)))) {
                trusted.push(bytes);
            }
        }
        Ok(trusted)
    }
}
