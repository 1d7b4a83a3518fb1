//! Reads a file whole, by lines or by bytes, never holding more than a reply can carry.

use std::io::{self, Read, Seek, SeekFrom};

use memchr::memmem::Finder;

use super::binary::{refuse_known_format, require_text};
use super::charset::Charset;
use super::decode::{Decoded, Lf};
use crate::base::digest::BLOCK;
use crate::base::failure::{At, Outcome};
use crate::base::limits::Limits;
use crate::base::spelling::Spelled;
use crate::workspace::ReadPermit;

pub(crate) fn whole_text(mut file: ReadPermit, charset: Charset, limits: &Limits) -> Outcome<String> {
    let max_bytes = (limits.reply_bytes / limits.copies()) as u64;
    let path = file.path.clone();
    let mut bytes = Vec::with_capacity(file.size.min(max_bytes) as usize + 8);
    let mut text = Decoded::new(&mut file, charset);
    if text
        .by_ref()
        .take(max_bytes)
        .read_to_end(&mut bytes)
        .at(path.spelled())? as u64
        == max_bytes
    {
        refuse_known_format(&mut file)?;
        return Err(limits.reply_too_large("Read the file in parts with fs_read_text_range."));
    }
    let charset = text.charset;
    require_text(bytes, &mut file, charset)
}

pub(crate) struct Lines<'a> {
    pub skip: u64,
    /// 0 means all the remaining lines.
    pub max: u64,
    pub separator: &'a str,
}

/// The lines asked for, joined, and their count.
pub(crate) fn lines(mut file: ReadPermit, wanted: &Lines, charset: Charset, limits: &Limits) -> Outcome<(String, u64)> {
    let path = file.path.clone();
    let mut text = Decoded::new(&mut file, charset);
    let (bytes, count) = match wanted.separator {
        "\n" | "\r\n" | "\r" => split(Lf::new(&mut text), "\n", wanted, limits),
        other => split(&mut text, other, wanted, limits),
    }
    .at(path.spelled())?;
    let charset = text.charset;
    Ok((require_text(bytes, &mut file, charset)?, count))
}

#[expect(
    clippy::indexing_slicing,
    reason = "the offsets are those of matches in the window, in order"
)]
fn split(mut text: impl Read, ending: &str, wanted: &Lines, limits: &Limits) -> io::Result<(Vec<u8>, u64)> {
    let finder = Finder::new(ending);
    let mut window = Vec::with_capacity(BLOCK + ending.len());
    let mut content = Vec::new();
    // `line` counts the lines that have ended; `count` those of which the content has a part.
    let mut line = 0;
    let mut count = 0;
    let mut add = |line: u64, part: &[u8]| {
        if line - wanted.skip == count {
            content.extend_from_slice(if count > 0 { wanted.separator.as_bytes() } else { &[] });
            count += 1;
        }
        content.extend_from_slice(part);
        if content.len() > limits.reply_bytes / limits.copies() {
            return Err(
                limits.reply_too_large("Ask for fewer lines, or read a very long line with fs_read_binary_chunk.")
            );
        }
        Ok(())
    };
    'file: loop {
        let at_end = text.by_ref().take(BLOCK as u64).read_to_end(&mut window)? == 0;
        let mut from = 0;
        for end in finder.find_iter(&window) {
            if line >= wanted.skip {
                add(line, &window[from..end])?;
                if line - wanted.skip + 1 == wanted.max {
                    break 'file;
                }
            }
            line += 1;
            from = end + ending.len();
        }
        // The last bytes may be the start of an ending.
        let settled = if at_end {
            window.len()
        } else {
            from.max(window.len().saturating_sub(ending.len() - 1))
        };
        if line >= wanted.skip && settled > from {
            add(line, &window[from..settled])?;
        }
        if at_end {
            break;
        }
        window.drain(..settled);
    }
    Ok((content, count))
}

/// Up to `max_bytes` bytes (0 for the rest) after `skip`, and whether they reach the end.
pub(crate) fn bytes(mut file: ReadPermit, skip: u64, max_bytes: u64, limits: &Limits) -> Outcome<(Vec<u8>, bool)> {
    let left = file.size.saturating_sub(skip);
    let length = if max_bytes == 0 { left } else { left.min(max_bytes) };
    // Base64 makes four bytes of three.
    let max_length = (limits.reply_room() / limits.copies()) as u64 / 4 * 3;
    if length > max_length {
        return Err(limits.reply_too_large(&format!("Set max_bytes_to_read to at most {max_length}.")));
    }
    let start = skip.min(file.size);
    let path = file.path.clone();
    let mut bytes = Vec::with_capacity(length as usize);
    let mut stored = file.stored_bytes();
    stored
        .seek(SeekFrom::Start(start))
        .and_then(|_| stored.take(length).read_to_end(&mut bytes))
        .at(path.spelled())?;
    let at_end = length == left || (bytes.len() as u64) < length;
    Ok((bytes, at_end))
}

/// All of a file's bytes, for tools that cannot ask for a part.
pub(crate) fn all_bytes(file: ReadPermit, limits: &Limits) -> Outcome<Vec<u8>> {
    bytes(file, 0, 0, limits)
        .map(|(bytes, _)| bytes)
        .map_err(|failure| match failure.reason {
            "reply_too_large" => {
                limits.reply_too_large("The operator can raise the limit, or serve fs_read_binary_chunk.")
            }
            _ => failure,
        })
}
