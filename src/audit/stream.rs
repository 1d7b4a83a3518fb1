//! Appends one server's records to its segment files, and reserves disk space for them.
//! This module touches only the audit folder.

use std::fs::TryLockError;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use cap_fs_ext::MetadataExt;
use cap_std::fs::File;

use super::chain_end::{Body, ChainEnd};
use super::key::AuditKey;
use super::position::Position;
use super::record::{NewSegment, Record};
use super::segments::{new_stream_name, segment_name};
use crate::platform;
use crate::trusted::host;

/// Enough for a record's header, or for a whole checkpoint.
pub(super) const HEADER_BYTES: u64 = 512;
const ORDINARY_RECORD_BYTES: u64 = 8 << 10;
const RESERVE_STEP_BYTES: u64 = 256 << 10;

pub(super) struct Stream {
    pub name: String,
    folder: PathBuf,
    pub key: AuditKey,
    /// No checkpoint has named `key` yet.
    is_new_key: bool,
    segment_bytes: u64,
    segment: u64,
    pub file: Arc<File>,
    length: u64,
    reserved: u64,
    /// Bytes set aside for the `call` records of changes in progress, so that a full disk cannot lose them.
    pub promised: u64,
    /// A failed write may have left part of a line.
    torn: bool,
    /// The last write failed.
    failing: bool,
    sealed: bool,
    pub end: ChainEnd,
    /// The last record that a failed sync may have lost.
    pub unconfirmed_through: u64,
    /// The last checkpoint.
    signed_through: u64,
}

impl Stream {
    pub(super) fn create(folder: PathBuf, key: AuditKey, segment_bytes: u64) -> io::Result<Self> {
        let name = new_stream_name();
        Ok(Self {
            file: Arc::new(create_segment(&folder, &name, 1)?),
            name,
            folder,
            key,
            is_new_key: false,
            segment_bytes,
            segment: 1,
            length: 0,
            reserved: 0,
            promised: 0,
            torn: false,
            failing: false,
            sealed: false,
            end: ChainEnd::of_new_stream(),
            unconfirmed_through: 0,
            signed_through: 0,
        })
    }

    /// Appends a record, and sets `promise` more bytes aside. Returns its offset in the segment.
    pub(super) fn append(&mut self, body: &Body, promise: u64) -> io::Result<u64> {
        self.make_room(body.size() + promise)?;
        let offset = self.length;
        self.write(self.end.next_line(body)?)?;
        self.promised += promise;
        Ok(offset)
    }

    /// Drops the old key. The next checkpoint is signed with `key`.
    pub(super) fn change_key(&mut self, key: AuditKey) {
        self.key = key;
        self.is_new_key = true;
    }

    pub(super) fn needs_signature(&self) -> bool {
        self.unsigned() > 0 || self.is_new_key
    }

    /// How many records follow the last checkpoint.
    pub(super) fn unsigned(&self) -> u64 {
        self.end.seq - self.signed_through
    }

    /// The position of an `offset` that [`Self::append`] has just returned.
    pub(super) fn position(&self, offset: u64) -> Position {
        Position {
            segment: self.folder.join(segment_name(&self.name, self.segment)),
            offset,
        }
    }

    /// The system reports a failed sync only once, so a later sync proves nothing about the records so far.
    pub(super) fn note_failed_sync(&mut self) {
        self.unconfirmed_through = self.end.seq;
    }

    /// Fails if writing an ordinary record would.
    pub(super) fn probe(&mut self) -> io::Result<()> {
        self.make_room(ORDINARY_RECORD_BYTES)?;
        // Only a write shows that writing works again, and a server that is not ready gets no calls.
        if self.failing { self.checkpoint(false) } else { Ok(()) }
    }

    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        if self.sealed {
            return Err(io::Error::other("the server is stopping"));
        }
        // Records written to a deleted file would be lost without anyone noticing.
        let deleted = self.file.metadata()?.nlink() == 0;
        // Promised space is reserved in this segment, so the segment may grow while a promise is open.
        // It is capped at twice its size, because a command can run for long.
        let max_bytes = self
            .segment_bytes
            .saturating_mul(if self.promised == 0 { 1 } else { 2 });
        if deleted || self.length >= max_bytes {
            self.roll_over()?;
        }
        self.reserve(bytes)
    }

    /// Signs all records so far. After a `seal`, no record may follow.
    pub(super) fn checkpoint(&mut self, seal: bool) -> io::Result<()> {
        if self.sealed {
            return Ok(());
        }
        self.write(self.end.checkpoint_line(&self.key, seal, self.is_new_key)?)?;
        self.is_new_key = false;
        self.signed_through = self.end.seq;
        self.sealed = seal;
        if seal {
            self.release_reserve();
        }
        Ok(())
    }

    fn write(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        self.truncate_torn_line()?;
        let end = self.end.after(&line);
        line.push(b'\n');
        if let Err(error) = (&*self.file).write_all(&line) {
            self.torn = true;
            self.failing = true;
            let _ = self.truncate_torn_line();
            return Err(error);
        }
        self.length += line.len() as u64;
        self.end = end;
        self.failing = false;
        Ok(())
    }

    /// Removes the part of a line that a failed write left.
    fn truncate_torn_line(&mut self) -> io::Result<()> {
        if self.torn && self.file.metadata()?.len() > self.length {
            platform::truncate(&self.file, self.length)?;
            self.reserved = 0;
        }
        self.torn = false;
        Ok(())
    }

    /// Reserves disk space for a record of `bytes` with its header, all that is promised, a checkpoint and a seal.
    fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        let needed = self.length + bytes + self.promised + 3 * HEADER_BYTES;
        if needed > self.reserved {
            let grow = |to| platform::reserve_space(&self.file, self.length, to).map(|()| to);
            self.reserved = grow(needed + RESERVE_STEP_BYTES).or_else(|_| grow(needed))?;
        }
        Ok(())
    }

    fn release_reserve(&mut self) {
        // Truncating to the file's own length frees the spare blocks. An append-only file keeps them.
        let _ = self
            .file
            .metadata()
            .and_then(|metadata| platform::truncate(&self.file, metadata.len()));
        self.reserved = 0;
    }

    fn roll_over(&mut self) -> io::Result<()> {
        if self.unsigned() > 0 {
            self.checkpoint(false)?;
        }
        self.file.sync_data().inspect_err(|_| self.note_failed_sync())?;
        let next = create_segment(&self.folder, &self.name, self.segment + 1)?;
        self.release_reserve();
        self.file = Arc::new(next);
        self.length = 0;
        self.torn = false;
        self.segment += 1;
        let opening = Record::Segment(NewSegment {
            stream: self.name.clone(),
            segment: self.segment,
            torn_sha256: None,
        });
        self.write(self.end.next_line(&Body::new(&opening)?)?)
    }
}

fn create_segment(folder: &Path, stream: &str, number: u64) -> io::Result<File> {
    let folder = host::private_folder(folder)?;
    let name = segment_name(stream, number);
    let file = host::open_shared(&folder, &name, platform::private_file().read(true).append(true))?;
    mark_as_live(&file);
    match platform::reserve_space(&file, 0, HEADER_BYTES).and_then(|()| platform::sync_folder(&folder)) {
        Ok(()) => Ok(file),
        Err(error) => {
            let _ = folder.remove_file(&name);
            Err(error)
        }
    }
}

/// Takes the lock that tells readers that the stream's server is alive. It retries, because a reader
/// holds the lock for a moment to test it.
fn mark_as_live(file: &File) {
    for _ in 0..100 {
        match platform::try_lock_file(file) {
            Ok(()) => return,
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
            Err(TryLockError::Error(_)) => break,
        }
    }
    tracing::warn!("cannot lock the audit log's file. Run `fsgate audit seal` only while this server is stopped.");
}
