//! Edits that each replace one passage of a file, and keep every byte that they do not touch.

mod diff;
mod matching;
mod nearest;

use std::io::Read;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::charset::Charset;
use crate::base::control::CallControl;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::base::limits::Limits;
use crate::workspace::ReadPermit;

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Edit<'a> {
    old_text: &'a str,
    new_text: &'a str,
}

pub(crate) struct Edited {
    pub diff: String,
    /// The new contents. `None` if the edits change no byte.
    pub bytes: Option<Vec<u8>>,
}

/// Works out what the edits, in order, make of the file. Nothing is written.
pub(crate) fn apply(file: ReadPermit, edits: &[Edit], limits: &Limits, control: &CallControl) -> Outcome<Edited> {
    let path = file.path.display().to_string();
    let max_bytes = limits.request_bytes;
    let masks_in = file.mask_finder();
    let mut stored = Vec::new();
    if file.take(max_bytes as u64 + 1).read_to_end(&mut stored).at(&path)? > max_bytes {
        let message = format!(
            "'{path}' is over the {max_bytes} bytes that an edit holds in memory (--max-request-bytes). \
             The operator can raise that, or serve fs_file_replace, which streams."
        );
        return Err(Code::LimitExceeded.because("file_too_large", message));
    }
    let mut document = Document::decode(&stored)?;
    let before = document.shown();
    for (edit, number) in edits.iter().zip(1..) {
        if let Err(failure) = document.apply(edit, &masks_in, control) {
            let message = format!("Nothing was changed. Edit {number} of {}: {failure}", edits.len());
            return Err(Failure { message, ..failure });
        }
    }
    let diff = diff::unified(&path, &before, &document.shown(), control)?;
    Ok(Edited {
        diff,
        bytes: Some(document.encode()?).filter(|bytes| *bytes != stored),
    })
}

/// A file's text with LF alone, and all that it takes to restore its bytes.
struct Document {
    text: String,
    /// For each LF, whether a CR comes before it.
    crlf: Vec<bool>,
    has_bom: bool,
    charset: Charset,
}

impl Document {
    fn decode(stored: &[u8]) -> Outcome<Self> {
        let (encoding, bom) = Encoding::for_bom(stored).unwrap_or((UTF_8, 0));
        let (charset, text) = match encoding.decode_without_bom_handling_and_without_replacement(stored.split_at(bom).1)
        {
            Some(text) => (Charset::Web(encoding), text),
            // Latin-1 gives each byte a character of its own, so any encoding comes back whole.
            None if bom == 0 => (Charset::Latin1, encoding_rs::mem::decode_latin1(stored)),
            None => {
                let name = encoding.name();
                let message = format!("The file has a {name} BOM but is not valid {name}. Write it anew instead.");
                return Err(Code::Validation.because("charset_mismatch", message));
            }
        };
        Ok(Self {
            text: text.replace("\r\n", "\n"),
            crlf: text
                .match_indices('\n')
                .map(|(at, _)| text[..at].ends_with('\r'))
                .collect(),
            has_bom: bom > 0,
            charset,
        })
    }

    fn apply(
        &mut self,
        edit: &Edit,
        masks_in: &dyn Fn(&[u8]) -> Vec<Range<usize>>,
        control: &CallControl,
    ) -> Outcome<()> {
        let old = self.normalise(edit.old_text);
        let new = self.normalise(edit.new_text);
        let masks = masks_in(self.text.as_bytes());
        let (range, with) = matching::find(&self.text, &masks, &old, &new, control)?;
        // The real encoding is unknown, so only bytes that were there already are safe to write.
        if self.charset == Charset::Latin1 && new.chars().any(|c| !c.is_ascii() && !old.contains(c)) {
            let message = "the file is not UTF-8, so new text beyond ASCII would corrupt it. Keep to ASCII.";
            return Err(Code::Validation.because("charset_mismatch", message));
        }
        self.splice(range, &with);
        Ok(())
    }

    fn encode(&self) -> Outcome<Vec<u8>> {
        let mut text = String::from(if self.has_bom { "\u{feff}" } else { "" });
        let mut endings = self.crlf.iter().map(|&crlf| if crlf { "\r\n" } else { "\n" });
        for line in self.text.split('\n') {
            text.extend([line, endings.next().unwrap_or_default()]);
        }
        self.charset.encode(&text)
    }

    /// A read shows a UTF-8 BOM, so the diff does too.
    fn shown(&self) -> String {
        let bom = if self.has_bom && self.charset == Charset::Web(UTF_8) {
            "\u{feff}"
        } else {
            ""
        };
        format!("{bom}{}", self.text)
    }

    fn normalise(&self, passage: &str) -> String {
        passage
            .strip_prefix('\u{feff}')
            .filter(|_| self.has_bom)
            .unwrap_or(passage)
            .replace("\r\n", "\n")
    }

    /// Lines that the passage only quotes keep their endings. New ones end like the line they follow.
    fn splice(&mut self, range: Range<usize>, with: &str) {
        let newlines = |text: &str| memchr::memchr_iter(b'\n', text.as_bytes()).count();
        let old = &self.text[range.clone()];
        let first = newlines(&self.text[..range.start]);
        let same_at_end = old
            .rsplit('\n')
            .zip(with.rsplit('\n'))
            .skip(1)
            .take_while(|(a, b)| a == b)
            .count();
        let removed = newlines(old) - same_at_end;
        let added = newlines(with) - same_at_end;
        let ending = |line: usize| {
            self.crlf
                .get(first + line.min(removed.saturating_sub(1)))
                .or(self.crlf.last())
        };
        let endings: Vec<bool> = (0..added).map(|line| ending(line) == Some(&true)).collect();
        self.crlf.splice(first..first + removed, endings);
        self.text.replace_range(range, with);
    }
}
