//! Keeps a repository's ledger in the state folder, as `git/ledgers/DIGEST-OF-ITS-PATH`.
//!
//! The file has a header line, and then batches that are only ever appended: a length, a CRC-32, and records. A record
//! is a name (0, its parent, its length, its bytes) or a fact (its role, its path, the id's length, the id). Numbers
//! are big-endian. Names are numbered in order, so a server reads what others have appended before it adds any, and holds
//! a lock from then until it has written them.

use std::fs::{File, TryLockError};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::id::Id;
use super::ledger::{Ledger, Role};
use super::object::{damaged, if_readable, read_exactly};
use crate::base::control::CallControl;
use crate::base::digest::{random_id, sha256};
use crate::base::failure::Code;
use crate::platform::Dir;
use crate::trusted::host;

pub(crate) const STATE_FOLDER: &str = "git";
const LEDGERS: &str = "git/ledgers";
const VERSION: &str = "fsgate-git-ledger-v1 ";
/// The version is followed by a random id, which tells a file from one that was made anew.
const HEADER_BYTES: usize = VERSION.len() + 17;
const BATCH_BYTES: usize = 1 << 20;
const NAME: u8 = 0;
const DAY: Duration = Duration::from_secs(24 * 3600);
const KEPT_UNUSED_DAYS: u32 = 180;

/// How much of the file is in the ledger.
#[derive(Default)]
pub(super) struct Progress {
    header: Vec<u8>,
    offset: u64,
}

/// The file, locked.
pub(super) struct LedgerFile(File);

pub(crate) fn wait_for_lock(file: &File, control: &CallControl) -> io::Result<()> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::WouldBlock) => control.check()?,
            Err(TryLockError::Error(error)) => return Err(error),
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl LedgerFile {
    pub(super) fn lock(state: &Path, git_dir: &Path, control: &CallControl) -> io::Result<Self> {
        host::make_private_folder_like(&state.join(STATE_FOLDER), state)?;
        let folder = host::folder_in_state(state, LEDGERS)?;
        let mut file = host::open_lock_file(&folder, &sha256(git_dir.as_os_str().as_encoded_bytes()))?;
        wait_for_lock(&file, control)?;
        let metadata = file.metadata()?;
        if metadata.len() < HEADER_BYTES as u64 {
            file.write_all(format!("{VERSION}{}\n", random_id()).as_bytes())?;
            remove_unused(&folder);
        } else if metadata.modified()?.elapsed().is_ok_and(|age| age > DAY) {
            let _ = file.set_modified(SystemTime::now());
        }
        Ok(Self(file))
    }

    /// Adds what others have appended. Returns false if this is not the file that the ledger was read from.
    pub(super) fn catch_up(&mut self, ledger: &mut Ledger, progress: &mut Progress) -> io::Result<bool> {
        let length = self.0.metadata()?.len();
        self.0.rewind()?;
        let header = read_exactly(&self.0, HEADER_BYTES as u64)?;
        if !header.starts_with(VERSION.as_bytes()) {
            let message = "What is known of git's history was stored by another version of fsgate. Ask the user to \
                           upgrade this one, or to remove git/ledgers from the state folder.";
            return Err(Code::Io.because("git_history", message).into());
        }
        if progress.header.is_empty() {
            progress.header = header;
            progress.offset = HEADER_BYTES as u64;
        } else if progress.header != header || length < progress.offset {
            return Ok(false);
        }
        self.0.seek(SeekFrom::Start(progress.offset))?;
        let mut reader = BufReader::new(&self.0);
        while progress.offset < length {
            let read = read_batch(&mut reader).and_then(|batch| add_batch(ledger, &batch).map(|()| batch.len()));
            if read.is_err() {
                ledger.discard_new();
            }
            let Some(batch_length) = if_readable(read)? else {
                // A server died while it wrote this batch.
                self.0.set_len(progress.offset)?;
                break;
            };
            ledger.keep_new();
            progress.offset += 8 + batch_length as u64;
        }
        Ok(true)
    }

    /// Appends what is new in the ledger. Facts keep their order, so any first part of them is true by itself.
    pub(super) fn append(&mut self, ledger: &Ledger, progress: &mut Progress) -> io::Result<()> {
        let names = ledger.new_names().map(|(parent, name)| {
            [
                &[NAME][..],
                &parent.to_be_bytes(),
                &(name.len() as u32).to_be_bytes(),
                name,
            ]
            .concat()
        });
        let facts = ledger.new_facts().iter().map(|fact| {
            let id = fact.id.as_bytes();
            [&[fact.role as u8][..], &fact.path.to_be_bytes(), &[id.len() as u8], id].concat()
        });
        let mut records = names.chain(facts).peekable();
        let mut offset = progress.offset;
        while records.peek().is_some() {
            let mut batch = Vec::new();
            while let Some(record) = records.next_if(|_| batch.len() < BATCH_BYTES) {
                batch.extend(record);
            }
            let head = [batch.len() as u32, crc(&batch)].map(u32::to_be_bytes).concat();
            self.0.seek(SeekFrom::Start(offset))?;
            self.0.write_all(&[head, batch].concat())?;
            offset = self.0.stream_position()?;
        }
        progress.offset = offset;
        Ok(())
    }
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

fn read_number(reader: &mut impl Read) -> io::Result<u32> {
    let mut bytes = [0; 4];
    reader.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes))
}

fn read_batch(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = read_number(reader)?;
    let checksum = read_number(reader)?;
    let mut batch = Vec::new();
    reader.take(length.into()).read_to_end(&mut batch)?;
    let is_whole = length > 0 && batch.len() == length as usize && crc(&batch) == checksum;
    if is_whole { Ok(batch) } else { Err(damaged()) }
}

fn add_batch(ledger: &mut Ledger, mut rest: &[u8]) -> io::Result<()> {
    while let Some(&tag) = rest.split_off_first() {
        let path = read_number(&mut rest)?;
        if tag == NAME {
            let length = read_number(&mut rest)? as usize;
            ledger.child(path, rest.split_off(..length).ok_or(ErrorKind::UnexpectedEof)?)?;
        } else {
            let length = usize::from(*rest.split_off_first().ok_or(ErrorKind::UnexpectedEof)?);
            let id = rest.split_off(..length).and_then(Id::from_bytes);
            let role = Role::ALL.into_iter().find(|role| *role as u8 == tag);
            ledger.add(role.ok_or_else(damaged)?, id.ok_or_else(damaged)?, path)?;
        }
    }
    Ok(())
}

/// Removes the ledgers of repositories that no server has seen for half a year.
fn remove_unused(folder: &Dir) {
    for entry in folder.entries().into_iter().flatten().flatten() {
        let used = entry.metadata().and_then(|metadata| metadata.modified());
        if used.is_ok_and(|used| used.into_std().elapsed().is_ok_and(|age| age > DAY * KEPT_UNUSED_DAYS)) {
            let _ = folder.remove_file(entry.file_name());
        }
    }
}
