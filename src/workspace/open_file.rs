//! An open file's bytes as they are stored. What an agent gets of them is decided in `read`.

use std::borrow::Borrow;
use std::cell::Cell;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::time::UNIX_EPOCH;

use cap_std::fs::File;

use super::handle::identity;
use crate::base::control::CallControl;
use crate::platform;
use crate::secrets::Stored;

/// Reading fails once the call must stop.
pub(super) struct OpenFile<'a, F = File> {
    file: F,
    /// When it was opened.
    pub size: u64,
    control: &'a CallControl,
    /// Where the descriptor stands, if that is known.
    offset: Cell<Option<u64>>,
    is_at_end: Cell<bool>,
}

impl<'a> OpenFile<'a> {
    /// `file` must have just been opened.
    pub(super) fn new(file: File, size: u64, control: &'a CallControl) -> Self {
        Self {
            file,
            size,
            control,
            offset: Cell::new(Some(0)),
            is_at_end: Cell::new(false),
        }
    }

    /// Differs between files, and once the file has changed.
    pub(super) fn version(&self) -> io::Result<Vec<u8>> {
        let metadata = self.file.metadata()?;
        let changed = platform::change_time(&metadata)
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let (device, inode) = identity(&metadata);
        let numbers = [device, inode, metadata.len(), changed.as_nanos() as u64];
        Ok(numbers.map(u64::to_be_bytes).concat())
    }
}

impl<'a> OpenFile<'a, &'a File> {
    pub(super) fn borrowing(file: &'a File, control: &'a CallControl) -> io::Result<Self> {
        Ok(Self {
            size: file.metadata()?.len(),
            file,
            control,
            offset: Cell::new(None),
            is_at_end: Cell::new(false),
        })
    }
}

impl<F: Borrow<File>> OpenFile<'_, F> {
    fn read_on(&self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_at_end.get() {
            return Ok(0);
        }
        let length = self.control.reader(self.file.borrow()).read(buffer)?;
        self.offset.set(self.offset.get().map(|offset| offset + length as u64));
        // A short read that ends at the size which the file had when opened needs no second one to confirm it.
        self.is_at_end
            .set(length < buffer.len() && self.offset.get() == Some(self.size));
        Ok(length)
    }
}

impl Read for OpenFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_on(buffer)
    }
}

impl<F: Borrow<File>> Stored for OpenFile<'_, F> {
    fn read_range(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if self.offset.replace(Some(range.start)) != Some(range.start) {
            self.is_at_end.set(false);
            self.file.borrow().seek(SeekFrom::Start(range.start))?;
        }
        let wanted = range.end.saturating_sub(range.start) as usize;
        // One byte more than is expected, so that the read is a short one.
        let expected = self.size.saturating_sub(range.start).saturating_add(1);
        let mut bytes = vec![0; expected.min(wanted as u64) as usize];
        let mut filled = 0;
        while filled < wanted {
            if filled == bytes.len() {
                bytes.resize(wanted, 0);
            }
            match self.read_on(bytes.split_at_mut(filled).1)? {
                0 => break,
                length => filled += length,
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }
}
