//! A file's text with LF alone, and all that it takes to restore its bytes.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use encoding_rs::UTF_8;

use crate::base::failure::{Code, Outcome};
use crate::ops::charset::Charset;
use crate::ops::decode::Decoded;

pub(super) struct Splice<'a> {
    pub range: Range<usize>,
    pub with: Cow<'a, str>,
}

pub(super) fn newlines(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

pub(super) struct Document {
    pub text: String,
    /// For each LF, whether a CR comes before it.
    crlf: Vec<bool>,
    /// For each line that no edit has touched, its index in the file as it is stored.
    pub origins: Vec<Option<u32>>,
    /// Whether every line ends in a CR without an LF.
    has_cr_alone: bool,
    has_bom: bool,
    charset: Charset,
    /// If not, the file is read as Latin-1, which gives each byte a character of its own.
    pub knows_charset: bool,
}

impl Document {
    /// `named` is `None` for a tool that takes no charset. The error is the charset that the bytes do not fit.
    pub(super) fn decode(stored: &[u8], named: Option<Charset>) -> Result<Self, Charset> {
        let has_bom = Charset::of_bom(stored).is_some();
        let mut decoded = Decoded::new(stored, named.unwrap_or_default());
        let mut text = String::new();
        let knows_charset = decoded.read_to_string(&mut text).is_ok();
        let mut charset = decoded.charset;
        if !knows_charset {
            if has_bom || named.is_some() {
                return Err(charset);
            }
            charset = Charset::Latin1;
            text = encoding_rs::mem::decode_latin1(stored).into();
        }
        let has_cr_alone = text.contains('\r') && !text.contains('\n');
        if has_cr_alone {
            text = text.replace('\r', "\n");
        }
        let crlf = Vec::from_iter(text.match_indices('\n').map(|(at, _)| text[..at].ends_with('\r')));
        Ok(Self {
            text: text.replace("\r\n", "\n"),
            origins: (0..=crlf.len()).map(|line| line.try_into().ok()).collect(),
            crlf,
            has_cr_alone,
            has_bom,
            charset,
            knows_charset,
        })
    }

    /// Some charsets, such as Shift_JIS, have two spellings for a character, and write only one.
    pub(super) fn require_same_bytes(&self, stored: &[u8]) -> Outcome<()> {
        if self.charset == Charset::default() || self.encode().is_ok_and(|bytes| bytes == stored) {
            return Ok(());
        }
        let message = "Saving the file in this charset would change bytes outside the edits. Use fs_file_replace.";
        Err(Code::Validation.because("charset_mismatch", message))
    }

    pub(super) fn encode(&self) -> Outcome<Vec<u8>> {
        let mut text = String::from(if self.has_bom { "\u{feff}" } else { "" });
        let plain = if self.has_cr_alone { "\r" } else { "\n" };
        let mut endings = self.crlf.iter().map(|&crlf| if crlf { "\r\n" } else { plain });
        for line in self.text.split('\n') {
            text.extend([line, endings.next().unwrap_or_default()]);
        }
        self.charset.encode(&text)
    }

    /// A read shows a UTF-8 BOM, so the diff does too.
    pub(super) fn shown(&self) -> String {
        let bom = if self.has_bom && self.charset == Charset::Web(UTF_8) {
            "\u{feff}"
        } else {
            ""
        };
        format!("{bom}{}", self.text)
    }

    pub(super) fn normalise(&self, passage: &str) -> String {
        let without_bom = passage.strip_prefix('\u{feff}').filter(|_| self.has_bom);
        let passage = without_bom.unwrap_or(passage).replace("\r\n", "\n");
        if self.has_cr_alone {
            passage.replace('\r', "\n")
        } else {
            passage
        }
    }

    /// Makes all `splices`, which are in order, in one pass. Lines that a passage only quotes keep their endings. New
    /// ones end like the line they follow.
    #[expect(clippy::indexing_slicing, reason = "`line` counts the newlines of the text")]
    pub(super) fn splice(&mut self, splices: &[Splice]) {
        let mut text = String::with_capacity(self.text.len());
        let mut crlf = Vec::with_capacity(self.crlf.len());
        let mut origins = vec![self.origins[0]];
        let mut copied = 0;
        let mut line = 0;
        for Splice { range, with } in splices {
            let kept = &self.text[copied..range.start];
            let first = line + newlines(kept);
            text.extend([kept, with]);
            crlf.extend_from_slice(&self.crlf[line..first]);
            origins.extend_from_slice(&self.origins[line + 1..=first]);
            origins.pop();
            origins.resize(origins.len() + 1 + newlines(with), None);

            let old = &self.text[range.clone()];
            let pairs_from_end = old.rsplit('\n').zip(with.rsplit('\n')).skip(1);
            let same_at_end = pairs_from_end.take_while(|(a, b)| a == b).count();
            let removed = newlines(old) - same_at_end;
            let ending = |added: usize| {
                let like = self.crlf.get(first + added.min(removed.saturating_sub(1)));
                like.or(self.crlf.last()) == Some(&true)
            };
            crlf.extend((0..newlines(with) - same_at_end).map(ending));
            line = first + removed + same_at_end;
            crlf.extend_from_slice(&self.crlf[first + removed..line]);
            copied = range.end;
        }
        text.push_str(&self.text[copied..]);
        crlf.extend_from_slice(&self.crlf[line..]);
        origins.extend_from_slice(&self.origins[line + 1..]);
        self.text = text;
        self.crlf = crlf;
        self.origins = origins;
    }
}
