//! Reads what a change would put in place, so that the person who approves it sees its contents.

use std::io::{self, Read};

use super::Access;
use super::handle::EntryHandle;
use crate::approval::Preview;
use crate::base::digest::{sha256, sha256_of};
use crate::base::spelling::Spelled;
use crate::policy::{Action, Kind};

const MAX_FILE_TEXT_BYTES: u64 = 64 << 10;
const MAX_REQUEST_TEXT_BYTES: u64 = 1 << 20;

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
            let is_shown = with_text && metadata.len() <= MAX_FILE_TEXT_BYTES.min(self.text_bytes_left);
            if is_shown {
                self.text_bytes_left -= (&file).take(metadata.len()).read_to_end(&mut head)? as u64;
            }
            preview.size = Some(metadata.len());
            preview.sha256 = Some(sha256_of(head.chain(self.access.control.reader(file)))?);
            preview.text = String::from_utf8(head).ok().filter(|_| is_shown);
            self.add_old_text(preview);
        }
        Ok(())
    }

    /// The same for a file that would hold `contents`.
    pub(super) fn fill_with(&mut self, preview: &mut Preview, contents: &[u8]) {
        preview.size = Some(contents.len() as u64);
        preview.sha256 = Some(sha256(contents));
        preview.text = self.text_if_short(contents);
        self.add_old_text(preview);
    }

    /// For a file whose format is known, the person is shown what changes in it.
    fn add_old_text(&mut self, preview: &mut Preview) {
        if preview.action == Action::Write && preview.text.is_some() {
            let old = self.access.old_contents(preview.path.as_ref());
            preview.old_text = old.and_then(|old| self.text_if_short(&old));
        }
    }

    fn text_if_short(&mut self, contents: &[u8]) -> Option<String> {
        let size = Some(contents.len() as u64).filter(|size| *size <= MAX_FILE_TEXT_BYTES)?;
        self.text_bytes_left = self.text_bytes_left.checked_sub(size)?;
        str::from_utf8(contents).ok().map(Into::into)
    }
}
