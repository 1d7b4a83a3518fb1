//! Waits for the commits that other processes have begun. It only reads the journal.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use super::journal::{Journal, JournalContents};
use crate::trusted::host;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Returns whether the commits of `agent`, or of anyone, that are under way now have ended within `patience`.
///
/// A commit locks its journal file and writes the header before its last check of access, and holds the lock to its
/// end. So one that is not found here has that check still ahead of it.
pub(crate) fn await_commits(state: &Path, agent: Option<&str>, patience: Duration) -> io::Result<bool> {
    let deadline = Instant::now() + patience;
    let paths = match host::files_in(&state.join(Journal::FOLDER), "jsonl") {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(true),
        listed => listed?,
    };
    for path in paths {
        let file = match host::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            opened => opened?,
        };
        if !may_belong_to(&file, agent) {
            continue;
        }
        while let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
            if Instant::now() >= deadline {
                return Ok(false);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    Ok(true)
}

/// On Windows a locked file cannot be read.
fn may_belong_to(file: &File, agent: Option<&str>) -> bool {
    JournalContents::read(file, 1).map_or(true, |contents| {
        contents
            .header
            .is_some_and(|header| agent.is_none_or(|agent| header.agent == agent))
    })
}
