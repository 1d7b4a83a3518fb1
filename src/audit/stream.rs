//! One server's chain of records, and the segment files that hold it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use cap_fs_ext::MetadataExt;
use cap_std::fs::File;
use ed25519_dalek::{Signer, SigningKey};
use jiff::Timestamp;
use serde_json::json;

use super::record::{NO_PREVIOUS, SIGNATURE_FIELD, VERSION};
use crate::digest::{random, sha256};
use crate::{host, platform};

/// Room for a record's common fields, or for a whole checkpoint.
const FRAME: u64 = 512;
const ORDINARY_RECORD: u64 = 8 << 10;
const RESERVE_STEP: u64 = 256 << 10;

pub(super) struct Stream {
    pub name: String,
    folder: PathBuf,
    key: SigningKey,
    segment_bytes: u64,
    segment: u32,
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
    pub seq: u64,
    /// The last record that a failed sync may have lost.
    pub doubted_through: u64,
    /// Records since the last checkpoint.
    pub unsigned: u64,
    prev: String,
}

impl Stream {
    pub(super) fn create(folder: PathBuf, key: SigningKey, segment_bytes: u64) -> io::Result<Self> {
        let name = format!("{}-{}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"), hex::encode(random::<4>()));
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
            seq: 0,
            doubted_through: 0,
            unsigned: 0,
            prev: NO_PREVIOUS.into(),
        })
    }

    /// Appends a record whose own fields are the JSON object `body`, and sets `promise` more
    /// bytes aside.
    pub(super) fn append(&mut self, kind: &str, body: &[u8], promise: u64) -> io::Result<()> {
        self.make_room(body.len() as u64 + promise)?;
        self.write(self.frame(kind, body))?;
        self.promised += promise;
        self.unsigned += 1;
        Ok(())
    }

    /// Follows a failed sync. The system reports that only once, so a second sync proves nothing.
    pub(super) fn doubt(&mut self) {
        self.doubted_through = self.seq;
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
        let most = self.segment_bytes.saturating_mul(if self.promised == 0 { 1 } else { 2 });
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
        let mut line = self.frame("checkpoint", json!({ "sealed": seal }).to_string().as_bytes());
        line.pop();
        let signature = hex::encode(self.key.sign(&line).to_bytes());
        write!(line, "{SIGNATURE_FIELD}{signature}\"}}")?;
        self.write(line)?;
        (self.unsigned, self.sealed) = (0, seal);
        if seal {
            self.release_reserve();
        }
        Ok(())
    }

    fn frame(&self, kind: &str, body: &[u8]) -> Vec<u8> {
        let (seq, time, prev) = (self.seq + 1, Timestamp::now(), &self.prev);
        let mut line = Vec::with_capacity(body.len() + 192);
        let _ = write!(line, r#"{{"v":{VERSION},"seq":{seq},"time":"{time:.6}","kind":"{kind}","prev":"{prev}","#);
        line.extend_from_slice(body.strip_prefix(b"{").unwrap_or(body));
        line
    }

    fn write(&mut self, mut line: Vec<u8>) -> io::Result<()> {
        self.mend()?;
        let digest = sha256(&line);
        line.push(b'\n');
        if let Err(error) = (&*self.file).write_all(&line) {
            (self.torn, self.failing) = (true, true);
            let _ = self.mend();
            return Err(error);
        }
        self.length += line.len() as u64;
        self.seq += 1;
        (self.prev, self.failing) = (digest, false);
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
        let _ = self.file.metadata().and_then(|metadata| platform::truncate(&self.file, metadata.len()));
        self.reserved = 0;
    }

    fn roll_over(&mut self) -> io::Result<()> {
        if self.unsigned > 0 {
            self.checkpoint(false)?;
        }
        self.file.sync_data().inspect_err(|_| self.doubt())?;
        let next = create_segment(&self.folder, &self.name, self.segment + 1, FRAME)?;
        self.release_reserve();
        (self.file, self.length, self.torn) = (Arc::new(next), 0, false);
        self.segment += 1;
        let body = json!({ "stream": self.name, "segment": self.segment });
        self.write(self.frame("segment", body.to_string().as_bytes()))
    }
}

fn create_segment(folder: &std::path::Path, stream: &str, number: u32, room: u64) -> io::Result<File> {
    let (folder, name) = (host::private_folder(folder)?, format!("{stream}-{number:06}.jsonl"));
    let file = folder.open_with(&name, platform::private_file().append(true))?;
    match platform::reserve_space(&file, 0, room).and_then(|()| platform::sync_folder(&folder)) {
        Ok(()) => Ok(file),
        Err(error) => {
            let _ = folder.remove_file(&name);
            Err(error)
        }
    }
}
