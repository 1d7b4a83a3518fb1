//! Reads what a change would put in place, so that the person who approves it sees its contents.

use std::io::{self, Read};

use super::handle::EntryHandle;
use super::{Access, Attributes};
use crate::approval::Preview;
use crate::base::digest::{sha256, sha256_of};
use crate::base::spelling::Spelled;
use crate::policy::{Action, Kind};

const MAX_FILE_TEXT_BYTES: u64 = 64 << 10;
/// For each side of a change that is shown as a diff.
const MAX_DIFFED_BYTES: u64 = 1 << 20;
const MAX_REQUEST_TEXT_BYTES: u64 = 2 * MAX_DIFFED_BYTES;

pub(crate) struct Previewer<'a> {
    access: &'a Access<'a>,
    text_bytes_left: u64,
}

impl<'a> Previewer<'a> {
    pub(crate) fn new(access: &'a Access<'a>) -> Self {
        Self {
            access,
            text_bytes_left: MAX_REQUEST_TEXT_BYTES,
        }
    }

    /// Adds to `preview` what `source` holds: a link's target, or a file's size, digest and perhaps text.
    pub(crate) fn fill(&mut self, preview: &mut Preview, source: &EntryHandle, with_text: bool) -> io::Result<()> {
        if preview.kind == Kind::Symlink {
            preview.text = Some(
                source
                    .folder
                    .dir
                    .read_link_contents(&source.name)?
                    .spelled()
                    .into_owned(),
            );
        } else if preview.kind == Kind::File {
            let (file, metadata) = source.open_file()?;
            let mut head = Vec::new();
            if with_text && metadata.len() <= MAX_DIFFED_BYTES.min(self.text_bytes_left) {
                (&file).take(metadata.len()).read_to_end(&mut head)?;
                self.add_text(preview, &head);
            }
            preview.size = Some(metadata.len());
            preview.sha256 = Some(sha256_of(head.chain(self.access.control.reader(file)))?);
        }
        Ok(())
    }

    /// The same for a file that would hold `contents`.
    pub(super) fn fill_with(&mut self, preview: &mut Preview, contents: &[u8]) {
        preview.size = Some(contents.len() as u64);
        preview.sha256 = Some(sha256(contents));
        self.add_text(preview, contents);
    }

    /// If the file holds text now, the person is shown what changes in it.
    fn add_text(&mut self, preview: &mut Preview, contents: &[u8]) {
        let Ok(text) = str::from_utf8(contents) else { return };
        let fits = |bytes: usize, limit: u64| bytes as u64 <= limit.min(self.text_bytes_left);
        let old = (preview.action == Action::Write).then(|| self.access.old_contents(preview.path.as_ref()));
        let old = old.flatten().and_then(|old| String::from_utf8(old).ok());
        let old = old.unwrap_or_default();
        // A file that only becomes executable has no diff, but all its text matters.
        let is_diff = !old.is_empty()
            && old != text
            && self.keeps_mode(preview)
            && fits(old.len() + text.len(), MAX_REQUEST_TEXT_BYTES);
        if is_diff || fits(text.len(), MAX_FILE_TEXT_BYTES) {
            self.text_bytes_left -= (text.len() + if is_diff { old.len() } else { 0 }) as u64;
            // A dialog passes through the agent's client, so what a read of the file would mask is masked.
            let masker = self.access.masker_for(preview.path.as_ref());
            preview.old_text = is_diff.then(|| masker.mask_text(&old).into_owned());
            preview.text = Some(masker.mask_agent_change(&old, text).into_owned());
        }
    }

    fn keeps_mode(&self, preview: &Preview) -> bool {
        let old = || {
            self.access
                .opener()
                .entry_handle(preview.path.as_ref())
                .ok()?
                .metadata()
                .ok()?
        };
        preview
            .mode
            .is_none_or(|mode| old().is_some_and(|old| Attributes::of(&old).mode == mode))
    }
}
