//! Turns the masks in a file's new contents back into the values that the file holds, and refuses any other mask.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::ops::Range;

use super::blocks::{Blocks, Stored};
use super::key::{MAX_MASK_BYTES, MaskKey, MaskShape, kind_and_id, mask_shapes};
use super::width::Width;
use crate::base::digest::BLOCK;
use crate::base::failure::{Code, Failure, Outcome};

/// What the masks of one file stand for.
#[derive(Default)]
pub(crate) struct StoredSecrets {
    values: Vec<StoredValue>,
    /// The index in `values` for each mask.
    by_mask: HashMap<String, usize>,
    /// Text in the shape of a mask that the file itself holds, as a pasted transcript does.
    literal: HashSet<String>,
}

struct StoredValue {
    mask: String,
    bytes: Vec<u8>,
    width: Width,
    is_restored: bool,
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
            for (span, bytes) in block.values() {
                let [mask, in_output] = masker.masks_of(span, bytes);
                if secrets.by_mask.contains_key(&mask) {
                    continue;
                }
                secrets.by_mask.insert(in_output, secrets.values.len());
                secrets.by_mask.insert(mask.clone(), secrets.values.len());
                secrets.values.push(StoredValue {
                    mask,
                    bytes: bytes.into(),
                    width: span.width,
                    is_restored: false,
                });
            }
        }
        Ok(secrets)
    }
}

/// Gives the secrets of the file as it is, or `None` if the agent may not read it. It is told whether they are needed
/// to go on, and may then fail instead.
type Load<'a> = &'a dyn Fn(bool) -> io::Result<Option<StoredSecrets>>;

/// A writer that restores what passes through it. The old file is searched only if the new one has a mask's shape in it.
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
    restored: Vec<Range<u64>>,
    /// The kinds and ids in shapes that are no masks of this gateway, and are new to the file.
    lookalikes: HashSet<String>,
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
            restored: Vec::new(),
            lookalikes: HashSet::new(),
        }
    }

    /// Returns where the restored values lie in what was written. `replaces` says that the old contents go.
    pub(crate) fn finish(mut self, replaces: bool) -> io::Result<Vec<Range<u64>>> {
        self.pass_on(self.pending.len())?;
        let values = self.stored.iter().flat_map(|stored| &stored.values);
        for lost in values.filter(|value| replaces && !value.is_restored) {
            let (kind, id) = kind_and_id(&lost.mask);
            if self.lookalikes.contains(kind) || self.lookalikes.contains(id) {
                let message = format!(
                    "The text has an altered mask where the file has {}, so that secret would be lost. Nothing was \
                     written. Copy the mask exactly as it was read.",
                    lost.mask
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
        for shape in mask_shapes(&pending) {
            if shape.range.start < copied || shape.range.start >= length {
                continue;
            }
            if let Some(value) = self.value_of(&shape)? {
                self.put(&pending[copied..shape.range.start])?;
                self.restored.push(self.written..self.written + value.len() as u64);
                self.put(&value)?;
                copied = shape.range.end;
            }
        }
        let end = copied.max(length);
        self.put(&pending[copied..end])?;
        self.passed = end % 2;
        pending.drain(..end - self.passed);
        self.pending = pending;
        Ok(())
    }

    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.written += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    /// `None` if the shape is ordinary text.
    fn value_of(&mut self, shape: &MaskShape) -> io::Result<Option<Vec<u8>>> {
        let is_mask = self.key.made(shape);
        if self.stored.is_none() {
            self.stored = (self.load)(is_mask)?;
        }
        let mut none = StoredSecrets::default();
        let stored = self.stored.as_mut().unwrap_or(&mut none);
        if let Some(value) = stored
            .by_mask
            .get(&shape.text)
            .and_then(|at| stored.values.get_mut(*at))
        {
            value.is_restored = true;
            return Ok(Some(value.in_width(shape.width)?));
        }
        if !stored.literal.contains(&shape.text) {
            if is_mask {
                return Err(misplaced_mask(&shape.text, "Nothing was written.").into());
            }
            let (kind, id) = kind_and_id(&shape.text);
            self.lookalikes.extend([kind.into(), id.into()]);
        }
        Ok(None)
    }
}

impl StoredValue {
    /// The agent may write a file back in another charset.
    fn in_width(&self, width: Width) -> Outcome<Vec<u8>> {
        if width == self.width {
            return Ok(self.bytes.clone());
        }
        let text = self.width.decode(&self.bytes);
        str::from_utf8(&text).map(|text| width.encode(text)).map_err(|_| {
            let message = format!(
                "The value of {} is not UTF-8, so it cannot be converted. Write the file in the charset that it has.",
                self.mask
            );
            Code::Validation.because("charset_mismatch", message)
        })
    }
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
