//! Finds out whether another program is writing to a file, or has locked it.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::TryLockError;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use cap_std::fs::File;

use crate::base::failure::{Code, Failure, is_exhaustion};
use crate::platform;

/// How long to wait for another program to close a file. An editor's save or a script's `>>` ends within this time,
/// and so does the moment for which a forked child of the gateway holds the gateway's files.
const MAX_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Writing {
    Nobody,
    /// Every writer that can be seen has the file open for appending.
    Appending,
    /// Some writer can write at any offset.
    Anywhere,
}

/// Tells which files the host's other processes have open. It caches that, so use one for a single pass over files.
#[derive(Default)]
pub(crate) struct OtherProcesses {
    /// Each file that some process has open for writing, and whether all of those append. It is listed lazily.
    open_files: Option<HashMap<(u64, u64), bool>>,
    waiting_since: Option<Instant>,
}

impl OtherProcesses {
    /// `file` is open for reading, or `None` if it cannot be.
    pub(crate) fn writing(&mut self, file: Option<&File>, identity: (u64, u64)) -> Writing {
        let has_writer = file.and_then(platform::has_writer);
        if has_writer == Some(false) {
            return Writing::Nobody;
        }
        match self
            .open_files
            .get_or_insert_with(platform::files_open_for_writing)
            .get(&identity)
        {
            Some(false) => Writing::Anywhere,
            None if has_writer.is_none() => Writing::Nobody,
            _ => Writing::Appending,
        }
    }

    pub(crate) fn require_no_writer(
        &mut self,
        file: Option<&File>,
        identity: (u64, u64),
        path: &Path,
        may_append: bool,
    ) -> Result<(), Failure> {
        loop {
            let why = match self.writing(file, identity) {
                Writing::Nobody => return Ok(()),
                Writing::Appending if may_append => return Ok(()),
                Writing::Anywhere if may_append => "has it open for writing, and would write over what is appended",
                _ => "has it open for writing",
            };
            self.wait_or(|| in_use(path.display(), why))?;
        }
    }

    /// If `is_locked_by_call`, the call already holds the whole-file lock and has checked for other programs' locks.
    pub(super) fn require_unlocked(
        &mut self,
        file: &File,
        path: &Path,
        is_locked_by_call: bool,
    ) -> Result<(), Failure> {
        let is_locked = || match platform::try_lock_read_only(file) {
            Ok(()) => platform::has_range_lock(file),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        };
        while !is_locked_by_call && is_locked().map_err(|error| lock_failed(path.display(), &error))? {
            self.wait_or(|| in_use(path.display(), "has locked it"))?;
        }
        Ok(())
    }

    fn wait_or(&mut self, failure: impl FnOnce() -> Failure) -> Result<(), Failure> {
        if self.waiting_since.get_or_insert_with(Instant::now).elapsed() > MAX_WAIT {
            return Err(failure());
        }
        std::thread::sleep(Duration::from_millis(5));
        self.open_files = None;
        Ok(())
    }
}

pub(crate) fn in_use(path: impl Display, why: &str) -> Failure {
    let message = format!(
        "'{path}' was left alone, because another program {why}. Try again when that program has closed it, \
         or work on a copy."
    );
    Code::Io.because("in_use", message)
}

pub(crate) fn lock_failed(path: impl Display, error: &io::Error) -> Failure {
    let message = format!(
        "'{path}' cannot be locked ({error}), so nothing was changed: calls could overwrite each other. \
         The operator must mount the disk with locks; `fsgate doctor` tries them."
    );
    Failure {
        is_exhaustion: is_exhaustion(error),
        ..Code::Io.because("lock_failed", message)
    }
}
