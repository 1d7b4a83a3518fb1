//! Turns the masks in a file's new contents back into the values that the file holds, and refuses any other mask.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;

use encoding_rs::Encoding;

use super::blocks::{Blocks, Stored};
use super::key::{MAX_MASK_BYTES, MaskKey, MaskShape, kind_and_id, mask_remnants, mask_shapes};
use super::mask::is_plain_byte;
use super::width::Width;
use crate::base::digest::BLOCK;
use crate::base::failure::{Code, Failure, Outcome};

/// What the masks of one file stand for.
#[derive(Default)]
pub(crate) struct StoredSecrets {
    values: Vec<StoredValue>,
    /// The index in `values` for each mask.
    by_mask: HashMap<String, usize>,
    /// The masks, and the kinds and ids in remnants of masks, that the file itself holds, as a pasted transcript does.
    literal: HashSet<String>,
    is_utf8: Option<bool>,
}

struct StoredValue {
    mask: String,
    bytes: Vec<u8>,
    width: Width,
    /// What stands before it, for each of its places: a quote, or `None`.
    quotes: HashSet<Option<u8>>,
    restored_as: Option<Width>,
}

impl StoredSecrets {
    pub(crate) fn of(mut file: Blocks<impl Stored>) -> io::Result<Self> {
        let masker = file.masker.clone();
        let mut secrets = Self::default();
        for block in file.iter() {
            let block = block?;
            secrets
                .literal
                .extend(mask_shapes(block.window()).into_iter().map(|shape| shape.text));
            secrets
                .literal
                .extend(mask_remnants(block.window()).into_iter().map(|(_, part)| part));
            secrets.is_utf8 = secrets.is_utf8.or_else(|| begins_as_utf8(block.window()));
            for (span, bytes) in block.values() {
                let [mask, in_output] = masker.masks_of(span, bytes);
                let quote = last_quote(block.window().split_at(span.range.start).0);
                if let Some(value) = secrets.value_mut(&mask) {
                    value.quotes.insert(quote);
                    continue;
                }
                secrets.by_mask.insert(in_output, secrets.values.len());
                secrets.by_mask.insert(mask.clone(), secrets.values.len());
                secrets.values.push(StoredValue {
                    mask,
                    bytes: bytes.into(),
                    width: span.width,
                    quotes: [quote].into(),
                    restored_as: None,
                });
            }
        }
        Ok(secrets)
    }

    fn value_mut(&mut self, mask: &str) -> Option<&mut StoredValue> {
        self.values.get_mut(*self.by_mask.get(mask)?)
    }
}

/// Gives the secrets of the file as it is, or `None` if the agent may not read it. It is told whether they are needed
/// to go on, and may then fail instead.
type Load<'a> = &'a dyn Fn(bool) -> io::Result<Option<StoredSecrets>>;

/// A writer that restores what passes through it. The old file is searched only if the new one resembles a mask
/// somewhere.
pub(crate) struct Restorer<'a> {
    out: &'a mut dyn Write,
    key: &'a MaskKey,
    load: Load<'a>,
    stored: Option<StoredSecrets>,
    /// Not yet searched for masks. It begins at an even offset, as UTF-16 needs.
    pending: Vec<u8>,
    /// 1 if its first byte is written already, and is kept only for that.
    passed: usize,
    written: u64,
    last_written: [u8; 2],
    restored: Vec<Range<u64>>,
    /// The kinds and ids in what only resembles a mask.
    remnants: HashSet<String>,
    is_utf8: Option<bool>,
}

impl<'a> Restorer<'a> {
    pub(crate) fn new(out: &'a mut dyn Write, key: &'a MaskKey, load: Load<'a>) -> Self {
        Self {
            out,
            key,
            load,
            stored: None,
            pending: Vec::new(),
            passed: 0,
            written: 0,
            last_written: [0; 2],
            restored: Vec::new(),
            remnants: HashSet::new(),
            is_utf8: None,
        }
    }

    /// Returns where the restored values lie in what was written. `replaces` says that the old contents go.
    pub(crate) fn finish(mut self, replaces: bool) -> io::Result<Vec<Range<u64>>> {
        self.pass_on(self.pending.len())?;
        if self.stored.is_none() && replaces && !self.remnants.is_empty() {
            self.stored = (self.load)(false)?;
        }
        let stored = self.stored.unwrap_or_default();
        let is_new = |part: &str| self.remnants.contains(part) && !stored.literal.contains(part);
        let is_recoded = |value: &StoredValue| {
            let differs = |old: Option<bool>| old.zip(self.is_utf8).is_some_and(|(old, new)| old != new);
            value.restored_as == Some(Width::Byte)
                && (value.width != Width::Byte || differs(stored.is_utf8))
                && differs(begins_as_utf8(&value.width.decode(&value.bytes)))
        };
        for value in &stored.values {
            let (kind, id) = kind_and_id(&value.mask);
            if is_recoded(value) {
                return Err(value.other_charset().into());
            }
            if replaces && value.restored_as.is_none() && (is_new(kind) || is_new(id)) {
                let message = format!(
                    "The text has an altered mask where the file has {}, so that secret would be lost. Nothing was \
                     written. Copy the mask exactly as it was read.",
                    value.mask
                );
                return Err(Code::Validation.because("altered_mask", message).into());
            }
        }
        Ok(self.restored)
    }

    /// Writes the first `length` pending bytes, and the whole of a mask that begins in them.
    #[expect(clippy::indexing_slicing, reason = "the shapes were found in these bytes, in order")]
    fn pass_on(&mut self, length: usize) -> io::Result<()> {
        let mut pending = std::mem::take(&mut self.pending);
        let mut copied = self.passed;
        let mut remnants = mask_remnants(&pending);
        let mut restored_starts = HashSet::new();
        self.is_utf8 = self.is_utf8.or_else(|| begins_as_utf8(&pending));
        for shape in mask_shapes(&pending) {
            if shape.range.start < copied || shape.range.start >= length {
                continue;
            }
            self.put(&pending[copied..shape.range.start])?;
            copied = shape.range.start;
            if let Some(value) = self.value_of(&shape)? {
                self.restored.push(self.written..self.written + value.len() as u64);
                self.put(&value)?;
                copied = shape.range.end;
                restored_starts.insert(shape.range.start);
            }
        }
        remnants.retain(|(start, _)| *start < length && !restored_starts.contains(start));
        self.remnants.extend(remnants.into_iter().map(|(_, part)| part));
        let end = copied.max(length);
        self.put(&pending[copied..end])?;
        self.passed = end % 2;
        pending.drain(..end - self.passed);
        self.pending = pending;
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written += bytes.len() as u64;
        for byte in bytes.split_at(bytes.len().saturating_sub(2)).1 {
            self.last_written = [self.last_written[1], *byte];
        }
        self.out.write_all(bytes)
    }

    /// `None` if the shape is ordinary text.
    fn value_of(&mut self, shape: &MaskShape) -> io::Result<Option<Vec<u8>>> {
        if !self.key.made(shape) {
            return Ok(None);
        }
        if self.stored.is_none() {
            self.stored = (self.load)(true)?;
        }
        let stored = self.stored.get_or_insert_default();
        if let Some(value) = stored.value_mut(&shape.text) {
            value.require_same_meaning(last_quote(&self.last_written))?;
            value.restored_as = Some(shape.width);
            return Ok(Some(value.in_width(shape.width)?));
        }
        if stored.literal.contains(&shape.text) {
            return Ok(None);
        }
        Err(misplaced_mask(&shape.text, "Nothing was written.").into())
    }
}

impl StoredValue {
    /// The agent cannot see the escapes in a value, so it could not tell that other quotes change what they mean.
    fn require_same_meaning(&self, quote: Option<u8>) -> Outcome<()> {
        let is_plain = |byte: &u8| is_plain_byte(*byte) || !byte.is_ascii();
        if self.quotes.contains(&quote) || self.width.decode(&self.bytes).iter().all(is_plain) {
            return Ok(());
        }
        let message = format!(
            "The value of {} has characters whose meaning may depend on its quotes. Nothing was written. Keep the quotes \
             around it as they were.",
            self.mask
        );
        Err(Code::Validation.because("altered_mask", message))
    }

    /// The agent may write a file back in another charset.
    fn in_width(&self, width: Width) -> Outcome<Vec<u8>> {
        if width == self.width {
            return Ok(self.bytes.clone());
        }
        let text = self.width.decode(&self.bytes);
        let text = str::from_utf8(&text).map_err(|_| self.other_charset())?;
        Ok(width.encode(text))
    }

    fn other_charset(&self) -> Failure {
        let message = format!(
            "The value of {} has characters beyond ASCII, and would be corrupted in this charset. Nothing was written. \
             Write the file in the charset that it has.",
            self.mask
        );
        Code::Validation.because("charset_mismatch", message)
    }
}

/// The quote that `text` ends with, in any width.
fn last_quote(text: &[u8]) -> Option<u8> {
    let last = text.iter().rev().take(2).find(|byte| **byte != 0);
    last.copied().filter(|byte| b"\"'`".contains(byte))
}

/// Whether the first character beyond ASCII is UTF-8, if there is one.
fn begins_as_utf8(bytes: &[u8]) -> Option<bool> {
    let rest = bytes.split_at(Encoding::ascii_valid_up_to(bytes)).1;
    let first = rest.get(..4).unwrap_or(rest).utf8_chunks().next()?;
    Some(!first.valid().is_empty())
}

impl Write for Restorer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.split_at(bytes.len().min(BLOCK)).0;
        self.pending.extend_from_slice(taken);
        if self.pending.len() >= BLOCK {
            // The last bytes may be the start of a mask.
            self.pass_on(self.pending.len() - MAX_MASK_BYTES)?;
        }
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The refusal of a mask anywhere but in the file that holds its value. `outcome` says what did not happen.
pub(crate) fn misplaced_mask(mask: &str, outcome: &str) -> Failure {
    let message = format!(
        "{mask} is a mask for a secret, and turns into its value only in the file that holds it. {outcome} If this is \
         that file, read it again. Otherwise refer to the secret by its name, or ask the user to put it in."
    );
    Code::Validation.because("misplaced_mask", message)
}
