//! A file's text, or its first or last lines, for tool sets that take no charset.
//!
//! It is UTF-8 unless a BOM says otherwise, and bytes that do not fit become U+FFFD.

use std::io;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use super::read::byte_range;
use crate::base::digest::BLOCK;
use crate::base::failure::{At, Outcome};
use crate::workspace::ReadPermit;

#[derive(Clone, Copy)]
pub(crate) enum Part {
    Whole,
    Head(u64),
    Tail(u64),
}

/// `None` if the part has more than `max_bytes` bytes. Lines are joined by LF. A UTF-8 BOM stays.
pub(crate) fn text(mut file: ReadPermit, part: Part, max_bytes: usize) -> Outcome<Option<String>> {
    read(&mut file, part, max_bytes as u64).at(file.path.display())
}

fn read(file: &mut ReadPermit, part: Part, max_bytes: u64) -> io::Result<Option<String>> {
    let wide = Encoding::for_bom(&byte_range(file, 0..2)?);
    let (encoding, bom) = wide.unwrap_or((UTF_8, 0));
    let newline: &[u8] = match wide {
        None => b"\n",
        Some(_) if encoding == UTF_16BE => b"\0\n",
        Some(_) => b"\n\0",
    };
    let all = bom as u64..file.size;
    let range = match part {
        Part::Whole => all,
        Part::Head(0) | Part::Tail(0) => 0..0,
        Part::Head(count) => head(file, all, newline, count, max_bytes)?,
        Part::Tail(count) => tail(file, all, newline, count, max_bytes)?,
    };
    if range.end.saturating_sub(range.start) > max_bytes {
        return Ok(None);
    }
    let bytes = byte_range(file, range)?;
    let text = encoding.decode_without_bom_handling(&bytes).0;
    Ok(Some(if matches!(part, Part::Whole) {
        text.into_owned()
    } else {
        Vec::from_iter(text.lines()).join("\n")
    }))
}

/// The offset after each newline in the block at `start`.
fn line_ends(file: &mut ReadPermit, start: u64, newline: &[u8]) -> io::Result<Vec<u64>> {
    let block = byte_range(file, start..start + BLOCK as u64)?;
    let ends = block
        .chunks(newline.len())
        .zip(1..)
        .filter(|(unit, _)| *unit == newline);
    Ok(ends.map(|(_, units)| start + units * newline.len() as u64).collect())
}

fn head(
    file: &mut ReadPermit,
    all: Range<u64>,
    newline: &[u8],
    mut count: u64,
    max_bytes: u64,
) -> io::Result<Range<u64>> {
    for start in (0..all.end.min(all.start + max_bytes)).step_by(BLOCK) {
        for end in line_ends(file, start, newline)? {
            count -= 1;
            if count == 0 {
                return Ok(all.start..end);
            }
        }
    }
    Ok(all)
}

fn tail(
    file: &mut ReadPermit,
    all: Range<u64>,
    newline: &[u8],
    mut count: u64,
    max_bytes: u64,
) -> io::Result<Range<u64>> {
    let size = BLOCK as u64;
    for block in (all.end.saturating_sub(max_bytes + 2) / size..all.end.div_ceil(size)).rev() {
        // A final newline begins no line.
        for end in line_ends(file, block * size, newline)?
            .into_iter()
            .rev()
            .filter(|end| *end < all.end)
        {
            count -= 1;
            if count == 0 {
                return Ok(end..all.end);
            }
        }
    }
    Ok(all)
}
