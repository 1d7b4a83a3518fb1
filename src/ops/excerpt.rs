//! A file's text, or its first or last lines, for tool sets that take no charset.
//!
//! It is UTF-8 unless a BOM says otherwise. Bytes that do not fit become U+FFFD, and a last line says so.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use super::binary::Head;
use crate::base::digest::BLOCK;
use crate::base::failure::{At, Outcome};
use crate::base::spelling::Spelled;
use crate::workspace::ReadPermit;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Whole,
    Head(u64),
    Tail(u64),
}

/// `None` if the part has more than `max_bytes` bytes. Lines are joined by LF. A UTF-8 BOM stays.
pub(crate) fn text(mut file: ReadPermit, part: Part, max_bytes: usize) -> Outcome<Option<String>> {
    let excerpt = read(&mut file, part, max_bytes as u64).at(file.path.spelled())?;
    let is_lossy = excerpt.as_ref().is_some_and(|excerpt| excerpt.misfit.is_some());
    if is_lossy || excerpt.as_ref().is_none_or(|excerpt| excerpt.text.contains('\0')) {
        // A NUL alone makes no file binary here: a log that was truncated while open begins with many.
        let head = Head::of(&mut file);
        if head.format.is_some() || head.has_nul && is_lossy {
            return Err(head.refusal(&file));
        }
    }
    Ok(excerpt.map(|Excerpt { text, misfit }| match misfit {
        Some(charset) => format!(
            "{text}\n[Not part of the file: each \u{fffd} above stands for bytes that are not {charset}. \
             Writing this text back would lose them.]"
        ),
        None => text,
    }))
}

struct Excerpt {
    text: String,
    /// The name of the charset, if some bytes did not fit it.
    misfit: Option<&'static str>,
}

fn read(file: &mut ReadPermit, part: Part, max_bytes: u64) -> io::Result<Option<Excerpt>> {
    let mut bytes = Vec::new();
    file.take(2).read_to_end(&mut bytes)?;
    let wide = Encoding::for_bom(&bytes);
    let (encoding, bom) = wide.unwrap_or((UTF_8, 0));
    let newline: &[u8] = match wide {
        None => b"\n",
        Some(_) if encoding == UTF_16BE => b"\0\n",
        Some(_) => b"\n\0",
    };
    bytes.drain(..bom);
    match part {
        Part::Whole => {
            bytes.reserve(file.size.min(max_bytes) as usize + 8);
            file.take(max_bytes + 1).read_to_end(&mut bytes)?;
        }
        Part::Head(0) | Part::Tail(0) => bytes.clear(),
        Part::Head(count) => head(file, &mut bytes, newline, count, max_bytes)?,
        Part::Tail(count) => bytes = tail(file, bom, newline, count, max_bytes)?,
    }
    if bytes.len() as u64 > max_bytes {
        return Ok(None);
    }
    let (text, is_lossy) = encoding.decode_without_bom_handling(&bytes);
    let text = match part {
        Part::Whole => text.into_owned(),
        _ => Vec::from_iter(text.lines()).join("\n"),
    };
    Ok(Some(Excerpt {
        text,
        misfit: is_lossy.then(|| encoding.name()),
    }))
}

/// The offset after each newline in `bytes`.
fn line_ends<'a>(bytes: &'a [u8], newline: &'a [u8]) -> impl DoubleEndedIterator<Item = usize> + 'a {
    let units = bytes.chunks(newline.len()).enumerate();
    units.filter_map(move |(index, unit)| (unit == newline).then_some((index + 1) * newline.len()))
}

/// Adds to `bytes` up to the end of line `count`, or until they are more than `max_bytes`.
fn head(file: &mut ReadPermit, bytes: &mut Vec<u8>, newline: &[u8], mut count: u64, max_bytes: u64) -> io::Result<()> {
    let mut counted = 0;
    loop {
        let is_at_end = file.take(BLOCK as u64).read_to_end(bytes)? == 0;
        let last = line_ends(bytes.split_at(counted).1, newline).find(|_| {
            count -= 1;
            count == 0
        });
        if let Some(end) = last {
            bytes.truncate(counted + end);
        }
        if last.is_some() || is_at_end || bytes.len() as u64 > max_bytes {
            return Ok(());
        }
        counted = bytes.len();
    }
}

/// The last `count` lines, or else more than `max_bytes` bytes.
fn tail(file: &mut ReadPermit, bom: usize, newline: &[u8], mut count: u64, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut pieces = Vec::new();
    let mut length = 0;
    let mut start = bom;
    for piece in file.pieces_from_end() {
        let piece = piece?;
        // A final newline begins no line.
        let line_starts = line_ends(&piece, newline).rev();
        let first = line_starts.filter(|at| length > 0 || *at < piece.len()).find(|_| {
            count -= 1;
            count == 0
        });
        length += piece.len();
        pieces.push(piece);
        start = first.unwrap_or(start);
        if first.is_some() || length as u64 > max_bytes + bom as u64 {
            break;
        }
    }
    pieces.reverse();
    let mut bytes = pieces.concat();
    bytes.drain(..start.min(length));
    Ok(bytes)
}
