//! Reads what a change would put in place, so that the person who approves it sees its contents.

use std::io::{self, Read};

use super::handle::EntryHandle;
use crate::approval::Preview;
use crate::base::control::CallControl;
use crate::base::digest::sha256_of;
use crate::policy::Kind;

const MAX_FILE_TEXT_BYTES: u64 = 64 << 10;
const MAX_REQUEST_TEXT_BYTES: u64 = 1 << 20;

pub(crate) struct Previewer<'a> {
    control: &'a CallControl,
    text_bytes_left: u64,
}

impl<'a> Previewer<'a> {
    pub(crate) fn new(control: &'a CallControl) -> Self {
        Self {
            control,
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
                    .to_string_lossy()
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
            preview.sha256 = Some(sha256_of(head.chain(self.control.reader(file)))?);
            preview.text = String::from_utf8(head).ok().filter(|_| is_shown);
        }
        Ok(())
    }
}
