//! Literal replacement on a file's own bytes, so that all else stays exactly as it was.

use std::io::{self, Read, Write};
use std::ops::Range;

use encoding_rs::ISO_2022_JP;
use memchr::memmem::Finder;

use super::binary::{refuse_known_format, why_not_text};
use super::charset::Charset;
use super::decode::{Characters, Decoded};
use crate::base::control::CallControl;
use crate::base::digest::BLOCK;
use crate::base::failure::{At, Code, Outcome};
use crate::base::spelling::Spelled;
use crate::secrets::{MAX_MASK_BYTES, mask_around};
use crate::workspace::{ReadPermit, WritePermit};

pub(crate) struct Replacement<'a> {
    pub term: &'a str,
    pub with: &'a str,
    /// What a newline in `with` becomes. `None` follows the file.
    pub newline: Option<&'a str>,
    /// A BOM overrules it.
    pub charset: Charset,
}

/// Returns the count of occurrences. With none, the file is left alone.
pub(crate) fn replace(
    mut file: ReadPermit,
    permit: WritePermit,
    edit: &Replacement,
    control: &CallControl,
) -> Outcome<u64> {
    let path = file.path.spelled().into_owned();
    refuse_known_format(&mut file)?;
    let mut bom = Vec::new();
    file.by_ref().take(3).read_to_end(&mut bom).at(&path)?;
    let (charset, length) = Charset::of_bom(&bom).unwrap_or((edit.charset, 0));
    bom.truncate(length);
    if charset == Charset::Web(ISO_2022_JP) {
        let message = "In ISO-2022-JP the bytes of a text depend on what comes before it. Use fs_edit_file.";
        return Err(Code::Validation.because("bad_charset", message));
    }
    // Without this, text beyond ASCII would be missed or would corrupt the file.
    let require_charset = |file: &mut ReadPermit| {
        file.rewind();
        let fits = !bom.is_empty() || is_utf8(Decoded::new(&mut *file, charset)).at(&path)?;
        if fits { Ok(()) } else { Err(why_not_text(file, charset)) }
    };
    let masks_in = file.mask_finder();
    let mut first = |term: &Term| {
        let mut found = None;
        term.scan(
            after_bom(&mut file, &bom)?,
            &mut io::sink(),
            &masks_in,
            control,
            |matched, _| {
                found = Some(term.has_crlf(matched));
                Ok(false)
            },
        )?;
        Ok(found)
    };

    let term = Term::new(edit.term, charset)?;
    if first(&term).at(&path)?.is_none() {
        if !edit.term.is_ascii() {
            require_charset(&mut file)?;
        }
        return Ok(0);
    }
    let file_has_crlf = edit.with.contains('\n') && first(&Term::new("\n", charset)?).at(&path)? == Some(true);
    if !edit.with.is_ascii() {
        require_charset(&mut file)?;
    }
    let lines: Vec<&str> = lines(edit.with).collect();
    let with_lf = charset.encode(&lines.join(edit.newline.unwrap_or("\n")))?;
    let with_crlf = charset.encode(&lines.join(edit.newline.unwrap_or("\r\n")))?;

    permit.replace(|out| {
        let mut count = 0;
        out.write_all(&bom)?;
        let may_split = term.scan(after_bom(&mut file, &bom)?, out, &masks_in, control, |matched, out| {
            // In a file of mixed endings, the replacement takes the ending of the lines that it replaces.
            let crlf = if term.later_lines.is_empty() {
                file_has_crlf
            } else {
                term.has_crlf(matched)
            };
            count += 1;
            out.write_all(if crlf { &with_crlf } else { &with_lf }).map(|()| true)
        })?;
        if may_split {
            require_charset(&mut file)?;
        }
        Ok(count)
    })
}

fn after_bom(file: &mut ReadPermit, bom: &[u8]) -> io::Result<impl Read> {
    file.rewind();
    file.read_exact(&mut bom.to_vec()).map(|()| file)
}

/// Splits at LF or CRLF, keeping an empty last line.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let (ended, last) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
    ended.lines().chain([last])
}

fn is_utf8(mut file: impl Read) -> io::Result<bool> {
    let mut window = Vec::new();
    while file.by_ref().take(BLOCK as u64).read_to_end(&mut window)? > 0 {
        window.drain(..encoding_rs::Encoding::utf8_valid_up_to(&window));
        // What is left can only be a character that the block's end cut in two.
        if window.len() > 3 {
            return Ok(false);
        }
    }
    Ok(window.is_empty())
}

/// A term in the file's encoding. Between its lines it takes LF or CRLF.
struct Term {
    first_line: Vec<u8>,
    later_lines: Vec<Vec<u8>>,
    lf: Vec<u8>,
    cr: Vec<u8>,
    charset: Charset,
}

#[expect(
    clippy::indexing_slicing,
    reason = "the offsets are those of matches in the window, in order"
)]
impl Term {
    fn new(text: &str, charset: Charset) -> Outcome<Self> {
        let mut lines = lines(text).map(|line| charset.encode(line));
        Ok(Self {
            first_line: lines.next().transpose()?.unwrap_or_default(),
            later_lines: lines.collect::<Outcome<_>>()?,
            lf: charset.encode("\n")?,
            cr: charset.encode("\r")?,
            charset,
        })
    }

    fn has_crlf(&self, matched: &[u8]) -> bool {
        let mut units = matched.chunks(self.lf.len());
        let before_first_lf = units.by_ref().take_while(|unit| *unit != self.lf).last();
        before_first_lf == Some(&self.cr)
    }

    /// Copies `file` to `out`, but hands each occurrence to `found`, until that returns false. A mask is replaced whole or
    /// not at all, so an occurrence that begins or ends inside one is none.
    ///
    /// Returns whether an occurrence could be the end of a character in some other charset, as `\` can in Shift_JIS.
    fn scan(
        &self,
        mut file: impl Read,
        out: &mut dyn Write,
        masks_in: &dyn Fn(&[u8]) -> Vec<Range<usize>>,
        control: &CallControl,
        mut found: impl FnMut(&[u8], &mut dyn Write) -> io::Result<bool>,
    ) -> io::Result<bool> {
        let unit = self.lf.len();
        let max_match_bytes =
            self.first_line.len() + self.later_lines.iter().map(|line| line.len() + 2 * unit).sum::<usize>();
        let finder = Finder::new(if self.first_line.is_empty() {
            &self.lf
        } else {
            &self.first_line
        });
        let mut characters = Characters::new(self.charset);
        let can_end_character = unit == 1 && matches!(self.first_line.first(), Some(b'@'..=b'~'));
        let mut may_split = false;
        let mut before_window = 0;
        let mut window = Vec::new();
        loop {
            let at_end = file
                .by_ref()
                .take(BLOCK.max(max_match_bytes + MAX_MASK_BYTES) as u64)
                .read_to_end(&mut window)?
                == 0;
            let masks = masks_in(&window);
            let mask_around = |at| mask_around(&masks, at);
            // An occurrence that starts before this lies wholly in the window, and so does a mask that it ends in.
            let settled = if at_end {
                window.len()
            } else {
                let at = window.len().saturating_sub(max_match_bytes + MAX_MASK_BYTES) / unit * unit;
                mask_around(at).map_or(at, |mask| mask.start)
            };
            let mut copied = 0;
            let mut from = 0;
            while let Some(at) = finder.find(&window[from..]).map(|offset| from + offset) {
                let is_whole = |range: &Range<usize>| mask_around(range.start).or(mask_around(range.end)).is_none();
                match self.occurrence(&window, copied, at).filter(is_whole) {
                    Some(range) if range.start < settled && characters.one_begins(&window, at) => {
                        may_split |= can_end_character && !window[..at].last().unwrap_or(&before_window).is_ascii();
                        out.write_all(&window[copied..range.start])?;
                        copied = range.end;
                        from = range.end;
                        if !found(&window[range], out)? {
                            return Ok(may_split);
                        }
                    }
                    _ if at >= settled => break,
                    _ => from = control.check().map(|()| at + 1)?,
                }
            }
            let done = copied.max(settled);
            out.write_all(&window[copied..done])?;
            if at_end {
                return Ok(may_split);
            }
            characters.leave(&window[..done]);
            before_window = *window[..done].last().unwrap_or(&before_window);
            window.drain(..done);
        }
    }

    /// The whole occurrence whose first line, or else first LF, was found `at`.
    fn occurrence(&self, window: &[u8], floor: usize, at: usize) -> Option<Range<usize>> {
        if !at.is_multiple_of(self.lf.len()) {
            return None;
        }
        let takes_cr = self.first_line.is_empty() && window[floor..at].ends_with(&self.cr);
        let mut rest = &window[at + self.first_line.len()..];
        for line in &self.later_lines {
            rest = rest.strip_prefix(self.cr.as_slice()).unwrap_or(rest);
            rest = rest.strip_prefix(self.lf.as_slice())?.strip_prefix(line.as_slice())?;
        }
        Some(at - if takes_cr { self.cr.len() } else { 0 }..window.len() - rest.len())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_occurrence_is_found_wherever_a_block_ends() {
        for label in ["utf-8", "utf-16le"] {
            let charset = Charset::named(label).unwrap();
            let unit = charset.encode(".").unwrap().len();
            for (term, stored) in [("ab\ncd", "ab\r\ncd"), ("\ncd\n", "\r\ncd\r\n"), ("abc", "abc")] {
                for padding in ((BLOCK - MAX_MASK_BYTES) / unit - 16..BLOCK / unit + 2).map(|count| ".".repeat(count)) {
                    let bytes = charset.encode(&format!("{padding}{stored}{stored}.")).unwrap();
                    let mut out = Vec::new();
                    let with = charset.encode("X").unwrap();
                    let put = |_: &[u8], out: &mut dyn Write| out.write_all(&with).map(|()| true);
                    Term::new(term, charset)
                        .unwrap()
                        .scan(
                            &bytes[..],
                            &mut out,
                            &|_| Vec::new(),
                            &CallControl::new(Duration::MAX),
                            put,
                        )
                        .unwrap();
                    assert!(
                        out == charset.encode(&format!("{padding}XX.")).unwrap(),
                        "{label} {term:?} {}",
                        padding.len()
                    );
                }
            }
        }
    }
}
