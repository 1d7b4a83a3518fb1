//! One server's chain of records, and the segment files that hold it.

use std::fs::TryLockError;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cap_fs_ext::MetadataExt;
use cap_std::fs::File;
use ed25519_dalek::SigningKey;
use serde_json::json;

use super::Position;
use super::tip::{Tip, new_stream_name, segment_name};
use crate::platform;
use crate::trusted::host;

/// Room for a record's common fields, or for a whole checkpoint.
pub(super) const FRAME: u64 = 512;
const ORDINARY_RECORD: u64 = 8 << 10;
const RESERVE_STEP: u64 = 256 << 10;

pub(super) struct Stream {
    pub name: String,
    folder: PathBuf,
    key: SigningKey,
    segment_bytes: u64,
    segment: u64,
    pub file: Arc<File>,
    length: u64,
    reserved: u64,
    /// Space owed to the outcomes of changes under way, which a full disk must not lose.
    pub promised: u64,
    /// A failed write may have left part of a line.
    torn: bool,
    /// The last write failed.
    failing: bool,
    sealed: bool,
    pub tip: Tip,
    /// The last record that a failed sync may have lost.
    pub doubted_through: u64,
    /// Records since the last checkpoint.
    pub unsigned: u64,
}

impl Stream {
    pub(super) fn create(folder: PathBuf, key: SigningKey, segment_bytes: u64) -> io::Result<Self> {
        let name = new_stream_name();
        let file = Arc::new(create_segment(&folder, &name, 1, FRAME)?);
        Ok(Self {
            name,
            folder,
            key,
            segment_bytes,
            segment: 1,
            file,
            length: 0,
            reserved: 0,
            promised: 0,
            torn: false,
            failing: false,
            sealed: false,
            tip: Tip::of_new_stream(),
            doubted_through: 0,
            unsigned: 0,
        })
    }

    /// Appends a record whose own fields are the JSON object `body`, and sets `promise` more
    /// bytes aside. Returns its offset in the segment.
    pub(super) fn append(&mut self, kind: &str, body: &[u8], promise: u64) -> io::Result<u64> {
        self.make_room(body.len() as u64 + promise)?;
        let offset = self.length;
        self.write(self.tip.record(kind, body))?;
        self.promised += promise;
        self.unsigned += 1;
        Ok(offset)
    }

    /// Of an `offset` that [`Self::append`] has just returned.
    pub(super) fn position(&self, offset: u64) -> Position {
        Position {
            segment: self.folder.join(segment_name(&self.name, self.segment)),
            offset,
        }
    }

    /// Follows a failed sync. The system reports that only once, so a second sync proves nothing.
    pub(super) fn doubt(&mut self) {
        self.doubted_through = self.tip.seq;
    }

    /// Fails as the next ordinary record would.
    pub(super) fn probe(&mut self) -> io::Result<()> {
        self.make_room(ORDINARY_RECORD)?;
        // Only a write shows that writing works again, and a server that is not ready gets no calls.
        if self.failing { self.checkpoint(false) } else { Ok(()) }
    }

    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        if self.sealed {
            return Err(io::Error::other("the server is stopping"));
        }
        // Records written to a deleted file would be lost without anyone noticing.
        let deleted = self.file.metadata()?.nlink() == 0;
        // Space that is promised lies in this segment, but long commands must not keep it growing for ever.
        let most = self
            .segment_bytes
            .saturating_mul(if self.promised == 0 { 1 } else { 2 });
        if deleted || self.length >= most {
            self.roll_over()?;
        }
        self.reserve(bytes)
    }

    /// Signs the head. A seal says that nothing follows.
    pub(super) fn checkpoint(&mut self, seal: bool) -> io::Result<()> {
        if self.sealed {
            return Ok(());
        }
        self.write(self.tip.checkpoint(&self.key, seal))?;
        self.unsigned = 0;
        self.sealed = seal;
        if seal {
            self.release_reserve();
        }
        Ok(())
    }

    fn write(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        self.mend()?;
        let tip = self.tip.after(&line);
        line.push(b'\n');
        if let Err(error) = (&*self.file).write_all(&line) {
            self.torn = true;
            self.failing = true;
            let _ = self.mend();
            return Err(error);
        }
        self.length += line.len() as u64;
        self.tip = tip;
        self.failing = false;
        Ok(())
    }

    /// Cuts off what a failed write left, which was never a record.
    fn mend(&mut self) -> io::Result<()> {
        if self.torn && self.file.metadata()?.len() > self.length {
            platform::truncate(&self.file, self.length)?;
            self.reserved = 0;
        }
        self.torn = false;
        Ok(())
    }

    /// Makes sure of room for `bytes`, all that is promised, a checkpoint and a seal.
    fn reserve(&mut self, bytes: u64) -> io::Result<()> {
        let needed = self.length + bytes + self.promised + 3 * FRAME;
        if needed > self.reserved {
            let grow = |to| platform::reserve_space(&self.file, self.length, to).map(|()| to);
            self.reserved = grow(needed + RESERVE_STEP).or_else(|_| grow(needed))?;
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
        if self.unsigned > 0 {
            self.checkpoint(false)?;
        }
        self.file.sync_data().inspect_err(|_| self.doubt())?;
        let next = create_segment(&self.folder, &self.name, self.segment + 1, FRAME)?;
        self.release_reserve();
        self.file = Arc::new(next);
        self.length = 0;
        self.torn = false;
        self.segment += 1;
        let body = json!({ "stream": self.name, "segment": self.segment });
        self.write(self.tip.record("segment", body.to_string().as_bytes()))?;
        self.unsigned += 1;
        Ok(())
    }
}

fn create_segment(folder: &std::path::Path, stream: &str, number: u64, room: u64) -> io::Result<File> {
    let folder = host::private_folder(folder)?;
    let name = segment_name(stream, number);
    let file = host::open_shared(&folder, &name, platform::private_file().read(true).append(true))?;
    mark_as_live(&file);
    match platform::reserve_space(&file, 0, room).and_then(|()| platform::sync_folder(&folder)) {
        Ok(()) => Ok(file),
        Err(error) => {
            let _ = folder.remove_file(&name);
            Err(error)
        }
    }
}

/// The lock tells readers that the stream's server is alive. One of them may hold it for a moment to find that out.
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
