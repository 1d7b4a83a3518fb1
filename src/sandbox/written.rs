//! Finds what commands have written to the gateway's own folders: upper layers, `$HOME` and `/tmp`.
//!
//! Another command of the agent may be changing those, so they are walked by handles, and no link is followed.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use cap_std::fs::Metadata;

use super::plan::WORK_PREFIX;
use super::run_dir::RunDir;
use super::view::as_folder;
use crate::base::failure::{Code, Outcome};
use crate::platform;
use crate::trusted::host;
use crate::workspace::handle::{EntryHandle, Folder};

const MAX_DEPTH: usize = 200;
/// The audit log and the journal may share the disk, and every call fails once they cannot grow.
const RESERVED_BYTES: u64 = 256 << 20;
/// A command that has written less than this is not why the disk is full.
const NOTABLE_BYTES: u64 = 64 << 20;
const LARGE_FILE_BYTES: u64 = 1 << 20;
const COUNT_INTERVAL: Duration = Duration::from_secs(5);

type Visit<'a> = &'a mut dyn FnMut(&EntryHandle, &Metadata);

/// Visits each entry below `top` that has changed after `time`. Returns false if a folder could not be read.
pub(super) fn changed_since(top: &Path, time: SystemTime, visit: Visit) -> bool {
    let top = host::folder(top).and_then(|dir| as_folder(dir, top));
    top.is_ok_and(|top| walk(&top, time, 0, visit))
}

fn walk(folder: &Folder, time: SystemTime, depth: usize, visit: Visit) -> bool {
    let Ok(entries) = folder.entries() else { return false };
    let mut is_whole = depth < MAX_DEPTH;
    for (name, _) in entries.flatten().take_while(|_| depth < MAX_DEPTH) {
        let entry = folder.entry_handle(name);
        let Ok(Some(metadata)) = entry.metadata() else { continue };
        if platform::change_time(&metadata) > time {
            visit(&entry, &metadata);
        }
        if metadata.is_dir() {
            is_whole &= match entry.open_folder() {
                Ok((below, _)) => walk(&below, time, depth + 1, visit),
                Err(error) => error.kind() == io::ErrorKind::NotFound,
            };
        }
    }
    is_whole
}

/// Removes the files of at least `min_bytes` that have changed after `time`.
pub(super) fn remove_since(folders: &[PathBuf], time: SystemTime, min_bytes: u64) {
    for folder in folders {
        changed_since(folder, time, &mut |entry, metadata| {
            if !metadata.is_dir() && metadata.len() >= min_bytes {
                let _ = entry.folder.dir.remove_file(&entry.name);
            }
        });
    }
}

/// Holds a command to its limit on disk space. Counting takes a walk, so the disk's free space says when to count.
pub(super) struct DiskWatch<'a> {
    run_dir: &'a RunDir,
    /// The folders that the agent keeps. What its other commands write there meanwhile counts too.
    kept: &'a [PathBuf],
    started: SystemTime,
    limit: u64,
    /// As of the last count.
    used: u64,
    free: u64,
    next_count: Instant,
}

impl<'a> DiskWatch<'a> {
    pub(super) fn new(run_dir: &'a RunDir, kept: &'a [PathBuf], started: SystemTime, limit: u64) -> Self {
        Self {
            run_dir,
            kept,
            started,
            limit,
            used: 0,
            free: free_bytes(run_dir),
            next_count: Instant::now() + COUNT_INTERVAL,
        }
    }

    pub(super) fn check(&mut self) -> Outcome<()> {
        let free = free_bytes(self.run_dir);
        let estimate = self.used + self.free.saturating_sub(free);
        let is_too_much = |used| used > self.limit || (free < RESERVED_BYTES && used > NOTABLE_BYTES);
        let now = Instant::now();
        if !is_too_much(estimate) && now < self.next_count {
            return Ok(());
        }
        let (counted, is_whole) = self.count();
        let used = if is_whole { counted } else { counted.max(estimate) };
        if is_too_much(used) {
            let message = match used > self.limit {
                true => format!(
                    "The command was stopped at the limit of {} bytes of disk space (--exec-max-disk).",
                    self.limit
                ),
                false => "The command was stopped because it had nearly filled the disk.".into(),
            };
            let next_step = " The large files that it wrote to /tmp and $HOME were removed. Have it write less.";
            return Err(Code::LimitExceeded.because("too_much_disk", message + next_step));
        }
        self.used = used;
        self.free = free;
        self.next_count = now + COUNT_INTERVAL.max(50 * now.elapsed());
        Ok(())
    }

    /// To be called once the command is stopped.
    pub(super) fn free_space(&self) {
        remove_since(self.kept, self.started, LARGE_FILE_BYTES);
    }

    /// Also returns whether every folder could be read.
    fn count(&self) -> (u64, bool) {
        let own = self.run_dir.dir.entries().into_iter().flatten().flatten();
        // An overlay's work folder has mode 000, and is empty between its steps.
        let own = own.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(WORK_PREFIX.as_bytes()));
        let own = own.map(|entry| self.run_dir.path.join(entry.file_name()));
        let mut bytes = 0;
        let mut is_whole = true;
        for folder in own
            .filter(|path| host::is_folder(path))
            .chain(self.kept.iter().cloned())
        {
            is_whole &= changed_since(&folder, self.started, &mut |_, entry| {
                bytes += platform::bytes_on_disk(entry)
            });
        }
        (bytes, is_whole)
    }
}

fn free_bytes(run_dir: &RunDir) -> u64 {
    let folder = platform::folder_as_file(&run_dir.dir);
    folder
        .and_then(|folder| platform::free_bytes(&folder))
        .unwrap_or(u64::MAX)
}
