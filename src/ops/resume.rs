//! Goes on with a file at the line where an earlier page ended, without reading the lines before it.

use std::io::{self, BufRead, Cursor, Read};

use super::charset::Charset;
use crate::workspace::ReadPermit;

/// Where a page begins in a file.
#[derive(Clone, Default)]
pub(crate) struct Place {
    /// Counted from 1. The start of the file is 0 too.
    pub line: u64,
    /// Lines of context that the last match of the page before is still owed.
    pub context_left: u64,
    /// Leads straight to `line`. If it is empty, or the file has changed, the lines are counted from the start.
    pub bookmark: String,
}

impl Place {
    pub(super) fn at(line: u64) -> Self {
        Self {
            line,
            ..Self::default()
        }
    }

    pub(super) fn is_start(&self) -> bool {
        self.line <= 1
    }
}

/// How a file writes its line breaks.
struct Breaks {
    bom: Vec<u8>,
    lf: Vec<u8>,
    cr: Vec<u8>,
}

impl Breaks {
    fn of(file: &mut ReadPermit, asked: Charset) -> io::Result<Self> {
        file.rewind();
        let head = file.fill_buf()?;
        let (charset, bom_length) = Charset::of_bom(head).unwrap_or((asked, 0));
        Ok(Self {
            bom: head.split_at(bom_length).0.into(),
            lf: charset.encode("\n")?,
            cr: charset.encode("\r")?,
        })
    }

    /// A bookmark is good for one line, in one way of counting them.
    fn label(&self, line: u64) -> Vec<u8> {
        [&line.to_be_bytes()[..], &self.lf].concat()
    }

    fn go_to(&self, file: &mut ReadPermit, place: &Place) -> io::Result<()> {
        if file.go_to_bookmark(&place.bookmark, &self.label(place.line))? {
            return Ok(());
        }
        self.skip_lines(file, place.line.saturating_sub(1))
    }

    fn skip_lines(&self, file: &mut ReadPermit, mut count: u64) -> io::Result<()> {
        let width = self.lf.len();
        while count > 0 {
            let bytes = file.fill_buf()?;
            if bytes.is_empty() {
                break;
            }
            let found = memchr::memchr2_iter(b'\n', b'\r', bytes).find_map(|at| {
                let end = at - at % width + width;
                let unit = bytes.get(end - width..end)?;
                (unit == self.lf || unit == self.cr).then(|| (end, unit == self.cr))
            });
            let (end, is_cr) = found.unwrap_or((bytes.len(), false));
            file.consume(end);
            if is_cr && file.fill_buf()?.starts_with(&self.lf) {
                file.consume(width);
            }
            count -= u64::from(found.is_some());
        }
        Ok(())
    }
}

/// The file's BOM, an empty line that stands for all before `place`, and the rest of the file. With that line, no text
/// at `place` can be taken for a BOM.
pub(super) fn rest_from<'f, 'a>(
    file: &'f mut ReadPermit<'a>,
    charset: Charset,
    place: &Place,
) -> io::Result<impl Read + use<'f, 'a>> {
    let breaks = Breaks::of(file, charset)?;
    breaks.go_to(file, place)?;
    Ok(Cursor::new([breaks.bom, breaks.lf].concat()).chain(file))
}

/// The bookmark of `line`, which lies at or after `from`. It is empty if counting is as quick.
pub(super) fn bookmark(file: &mut ReadPermit, charset: Charset, from: &Place, line: u64) -> io::Result<String> {
    if !file.has_use_for_bookmarks() {
        return Ok(String::new());
    }
    let version = file.version()?;
    let breaks = Breaks::of(file, charset)?;
    breaks.go_to(file, from)?;
    breaks.skip_lines(file, line.saturating_sub(from.line.max(1)))?;
    Ok(file.bookmark(&version, &breaks.label(line)))
}
