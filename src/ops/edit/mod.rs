//! Edits that replace passages of a file, and keep every byte that they do not touch.

mod diff;
mod document;
mod indentation;
mod matching;
mod nearest;

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;

use super::binary;
use super::charset::Charset;
use crate::base::control::CallControl;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::workspace::{Access, WritePermit};
use document::Document;
pub(crate) use matching::Edit;

pub(crate) struct Edits<'a> {
    pub path: &'a str,
    /// Each sees the outcome of those before it.
    pub edits: Vec<Edit<'a>>,
    /// `None` for a tool that takes no charset. A file that is not UTF-8 can then be given only ASCII.
    pub charset: Option<Charset>,
    pub expected_sha256: Option<&'a str>,
    pub is_dry_run: bool,
}

/// A change that is worked out and not yet written.
pub(crate) struct Edited<'a> {
    pub diff: String,
    /// The places that were replaced.
    pub count: usize,
    /// `None` for a dry run, or if the edits change no byte.
    write: Option<(WritePermit<'a>, Vec<u8>)>,
}

impl Edited<'_> {
    /// The first lines of the diff, and whether there are more.
    pub(crate) fn diff_within(&self, max_bytes: usize) -> (&str, bool) {
        let head = &self.diff[..self.diff.floor_char_boundary(max_bytes)];
        let end = head.rfind('\n').map_or(0, |at| at + 1);
        (&head[..end], end < self.diff.len())
    }

    pub(crate) fn write(self) -> Outcome<()> {
        self.write
            .map_or(Ok(()), |(permit, bytes)| permit.replace(|out| out.write_all(&bytes)))
    }
}

pub(crate) fn prepare<'a>(access: &'a Access<'a>, request: &Edits<'a>) -> Outcome<Edited<'a>> {
    let (mut file, permit) = if request.is_dry_run {
        (access.read_for_dry_run(request.path, request.expected_sha256)?, None)
    } else {
        let (file, permit) = access.edit(request.path, request.expected_sha256)?;
        (file, Some(permit))
    };
    let path = file.path.spelled().into_owned();
    let max_bytes = access.limits.request_bytes;
    let masks_in = file.mask_finder();
    binary::refuse_known_format(&mut file)?;
    let mut stored = Vec::new();
    if file
        .by_ref()
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut stored)
        .at(&path)?
        > max_bytes
    {
        return Err(too_large(&format!("'{path}' is"), max_bytes));
    }
    let mut document =
        Document::decode(&stored, request.charset).map_err(|charset| match Charset::of_bom(&stored) {
            Some(_) => {
                let message = "The file is not valid in the charset that its BOM declares. Write it anew instead.";
                Code::Validation.because("charset_mismatch", message)
            }
            None => binary::why_not_text(&mut file, charset),
        })?;
    document.require_same_bytes(&stored)?;
    if masks_in(document.text.as_bytes()).len() < masks_in(&stored).len() {
        let message =
            "This charset garbles the mask of a secret in the file, so it is not the file's. Give the right one.";
        return Err(Code::Validation.because("charset_mismatch", message));
    }
    let before = document.shown();
    let mut count = 0;
    for (edit, number) in request.edits.iter().zip(1..) {
        count += apply(&mut document, edit, &masks_in, max_bytes, access.control).map_err(|failure| Failure {
            message: format!(
                "Nothing was changed. Edit {number} of {}: {failure}",
                request.edits.len()
            ),
            ..failure
        })?;
    }
    let bytes = Some(document.encode()?).filter(|bytes| *bytes != stored);
    Ok(Edited {
        diff: diff::unified(&path, &before, &document.shown(), &document.origins, access.control)?,
        count,
        write: permit.zip(bytes),
    })
}

fn too_large(subject: &str, max_bytes: usize) -> Failure {
    let message = format!(
        "{subject} over the {max_bytes} bytes that an edit holds in memory (--max-request-bytes). \
         The operator can raise that. fs_file_replace has no such limit."
    );
    Code::LimitExceeded.because("file_too_large", message)
}

/// Returns the number of places.
fn apply(
    document: &mut Document,
    edit: &Edit,
    masks_in: &dyn Fn(&[u8]) -> Vec<Range<usize>>,
    max_bytes: usize,
    control: &CallControl,
) -> Outcome<usize> {
    let edit = Edit {
        old: &document.normalise(edit.old),
        new: &document.normalise(edit.new),
        ..*edit
    };
    // Decoding can make three bytes of one, and that is no growth.
    let max_length = document.text.len().max(max_bytes);
    let require_room = |length: usize| match length > max_length {
        true => Err(too_large("the file would grow to", max_bytes)),
        false => Ok(()),
    };
    let masks = masks_in(document.text.as_bytes());
    let splices = matching::find(&document.text, &masks, &edit, &require_room, control)?;
    // The real encoding is unknown, so only bytes that were there already are safe to write.
    if !document.knows_charset {
        let quoted = HashSet::<char>::from_iter(edit.old.chars());
        if edit.new.chars().any(|c| !c.is_ascii() && !quoted.contains(&c)) {
            let message = "the file is not UTF-8, so new text beyond ASCII would corrupt it. Keep to ASCII.";
            return Err(Code::Validation.because("charset_mismatch", message));
        }
    }
    let added: usize = splices.iter().map(|splice| splice.with.len()).sum();
    let removed: usize = splices.iter().map(|splice| splice.range.len()).sum();
    require_room(document.text.len() - removed + added)?;
    document.splice(&splices);
    Ok(splices.len())
}
