//! Readers that turn a file's bytes into UTF-8, and its line endings into LF, in flat memory.

use std::io::{self, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, UTF_8, UTF_16BE};

use super::charset::Charset;
use crate::base::digest::BLOCK;

/// Never part of UTF-8, so text that holds it fails validation.
const INVALID_BYTE: u8 = 0xff;

/// Yields UTF-8 without the BOM. Bytes that do not fit the charset come out as invalid UTF-8, so
/// that the caller can reject only the part that it needs, and UTF-8 passes through uncopied.
pub(super) struct Decoded<R> {
    inner: R,
    /// As asked for, until a BOM overrules it.
    pub charset: Charset,
    decoder: Option<Decoder>,
    ready: Cursor<Vec<u8>>,
    begun: bool,
    ended: bool,
}

impl<R: Read> Decoded<R> {
    pub(super) fn new(inner: R, charset: Charset) -> Self {
        Self {
            inner,
            charset,
            decoder: None,
            ready: Cursor::default(),
            begun: false,
            ended: false,
        }
    }

    fn passes_through(&self) -> bool {
        self.charset == Charset::Web(UTF_8)
    }

    fn decode(&mut self, mut raw: &[u8]) -> Vec<u8> {
        let encoding = match self.charset {
            _ if self.passes_through() => return raw.into(),
            Charset::Ascii => {
                return raw
                    .iter()
                    .map(|&b| if b.is_ascii() { b } else { INVALID_BYTE })
                    .collect();
            }
            Charset::Latin1 => return encoding_rs::mem::decode_latin1(raw).as_bytes().into(),
            Charset::Utf16 => UTF_16BE,
            Charset::Web(encoding) => encoding,
        };
        let decoder = self
            .decoder
            .get_or_insert_with(|| encoding.new_decoder_without_bom_handling());
        let mut text = Vec::new();
        let mut piece = [0; 4096];
        loop {
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(raw, &mut piece, self.ended);
            text.extend_from_slice(piece.split_at(written).0);
            raw = raw.split_at(read).1;
            match result {
                DecoderResult::InputEmpty => return text,
                DecoderResult::Malformed(..) => text.push(INVALID_BYTE),
                DecoderResult::OutputFull => {}
            }
        }
    }
}

impl<R: Read> Read for Decoded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let ready = self.ready.read(buffer)?;
            if ready > 0 || self.ended || buffer.is_empty() {
                return Ok(ready);
            }
            let mut spare = [0; 3];
            let room = if buffer.len() < spare.len() {
                &mut spare[..]
            } else {
                buffer.split_at_mut(buffer.len().min(BLOCK)).0
            };
            let length = self.inner.read(room)?;
            let mut raw = room.split_at(length).0;
            self.ended = length == 0;
            if !std::mem::replace(&mut self.begun, true)
                && let Some((declared, bom)) = Charset::of_bom(raw)
            {
                self.charset = declared;
                raw = raw.split_at(bom).1;
            } else if self.passes_through() && room.len() > 3 {
                return Ok(length);
            }
            self.ready = Cursor::new(self.decode(raw));
        }
    }
}

/// Tells where characters begin in a window that moves through a file. In Shift_JIS, GBK and the like, the later bytes of
/// a character are characters too.
pub(super) struct Characters {
    /// `None` for a charset in which no text can match inside a character.
    decoder: Option<Decoder>,
    /// How far into the window the decoder has come.
    fed: usize,
}

impl Characters {
    pub(super) fn new(charset: Charset) -> Self {
        let decoder = match charset {
            Charset::Web(encoding) if encoding.output_encoding() != UTF_8 && !encoding.is_single_byte() => {
                Some(encoding.new_decoder_without_bom_handling())
            }
            _ => None,
        };
        Self { decoder, fed: 0 }
    }

    /// `at` must not go back from one call to the next.
    pub(super) fn one_begins(&mut self, window: &[u8], at: usize) -> bool {
        let Some(decoder) = &mut self.decoder else { return true };
        let mut rest = window.get(self.fed..at).unwrap_or_default();
        self.fed = self.fed.max(at);
        while !rest.is_empty() {
            let (_, read, ..) = decoder.decode_to_utf8(rest, &mut [0; 256], false);
            rest = rest.split_at(read).1;
        }
        // This has an answer only between characters.
        decoder.latin1_byte_compatible_up_to(&[]).is_some()
    }

    /// The window moves past `passed`.
    pub(super) fn leave(&mut self, passed: &[u8]) {
        self.one_begins(passed, passed.len());
        self.fed -= passed.len().min(self.fed);
    }
}

/// Yields LF for each CRLF and each lone CR.
pub(super) struct Lf<R> {
    pub inner: R,
    pub is_on: bool,
    after_cr: bool,
}

impl<R> Lf<R> {
    pub(super) fn new(inner: R) -> Self {
        Self {
            inner,
            is_on: true,
            after_cr: false,
        }
    }
}

impl<R: Read> Read for Lf<R> {
    #[expect(clippy::indexing_slicing, reason = "kept <= at < length <= buffer.len()")]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.inner.read(buffer)?;
            if length == 0 || !self.is_on || (!self.after_cr && memchr::memchr(b'\r', &buffer[..length]).is_none()) {
                return Ok(length);
            }
            let mut kept = 0;
            for at in 0..length {
                let byte = buffer[at];
                if !(self.after_cr && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_cr = byte == b'\r';
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_reads_makes_no_difference() {
        let text = "\u{feff}a\r\n日本\r😀\n\r\n".repeat(3);
        for label in ["utf-8", "utf-16le", "utf-16be"] {
            let bytes = Charset::named(label).unwrap().encode(&text).unwrap();
            for size in 1..12 {
                let mut reader = Lf::new(Decoded::new(bytes.as_slice(), Charset::Latin1));
                let mut got = Vec::new();
                let mut buffer = vec![0; size];
                while let length @ 1.. = reader.read(&mut buffer).unwrap() {
                    got.extend_from_slice(&buffer[..length]);
                }
                assert_eq!(
                    String::from_utf8(got).unwrap(),
                    "\u{feff}a\n日本\n😀\n\n".repeat(3)[3..],
                    "{label} by {size}"
                );
            }
        }
    }
}
