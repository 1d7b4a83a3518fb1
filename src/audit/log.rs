//! The log that all calls of a process share. It appends to the stream under a lock, and syncs and
//! signs it on timers. This module touches only the stream's own files, and reads the signing key.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::chain_end::{Body, start_record};
use super::key::AuditKey;
use super::position::Position;
use super::record::{Record, Start};
use super::stream::{HEADER_BYTES, Stream};
use crate::base::failure::{Code, Error, Failure, Outcome};
use crate::platform;

const SYNC_EVERY: Duration = Duration::from_millis(500);
const SIGN_EVERY: Duration = Duration::from_millis(500);
const SIGN_AFTER_RECORDS: u64 = 1000;

/// A record of changes that are about to be made. It must be confirmed before they are.
#[must_use]
pub(crate) struct Intent {
    pub(super) seq: u64,
    pub position: Position,
}

pub(crate) struct Log {
    stream: Mutex<Stream>,
    /// The last record known to be on disk. Its lock is held during a sync, so waiters share the next.
    synced: Mutex<u64>,
    /// True while syncs fail. A write then reaches only memory, so calls are refused.
    sync_failed: AtomicBool,
    sync_thread: OnceLock<Thread>,
    /// True while `audit.key` is unusable, so that this is logged once.
    key_unusable: AtomicBool,
}

impl Log {
    pub(crate) fn open(folder: &Path, key: AuditKey, segment_bytes: u64, start: &Start) -> Result<Arc<Self>, Error> {
        Self::start(folder, key, segment_bytes, start).map_err(|error| {
            Error::new(format!(
                "cannot write the audit log in {}: {error}. Mend it or choose another --audit-dir.",
                folder.display()
            ))
        })
    }

    /// Writes and signs the `start` record, and spawns the timers.
    fn start(folder: &Path, key: AuditKey, segment_bytes: u64, start: &Start) -> io::Result<Arc<Self>> {
        let mut stream = Stream::create(std::path::absolute(folder)?, key, segment_bytes)?;
        stream.append(&Body::new(&start_record(&stream.name, &stream.key, start.clone()))?, 0)?;
        stream.checkpoint(false)?;
        let log = Arc::new(Self::new(stream));
        let sync_thread = spawn_timer("audit", &log, SYNC_EVERY, Self::sync_on_timer)?;
        log.sync_thread.get_or_init(|| sync_thread);
        // Signing has its own thread, because a sync can take seconds.
        spawn_timer("sign", &log, SIGN_EVERY, Self::sign_on_timer)?;
        Ok(log)
    }

    fn new(stream: Stream) -> Self {
        Self {
            stream: stream.into(),
            synced: Mutex::new(0),
            sync_failed: AtomicBool::new(false),
            sync_thread: OnceLock::new(),
            key_unusable: AtomicBool::new(false),
        }
    }

    pub(crate) fn record(&self, record: &Record) -> Outcome<()> {
        self.append(record, 0)
    }

    /// Appends a record, and releases the `promised` bytes that its intents set aside.
    pub(super) fn append(&self, record: &Record, promised: u64) -> Outcome<()> {
        let body = Body::new(record).map_err(unavailable)?;
        let mut stream = self.stream.lock();
        stream.promised -= promised;
        if self.sync_failed.load(Relaxed) {
            return Err(unavailable(unconfirmed()));
        }
        stream.append(&body, 0).map_err(unavailable)?;
        if stream.unsigned() >= SIGN_AFTER_RECORDS {
            // The record is written even if this fails, and the timer signs it later.
            let _ = stream.checkpoint(false);
        }
        Ok(())
    }

    /// Appends and signs an intent. Sets space aside for the `call` record to come, and adds its size to `promised`.
    pub(super) fn write_ahead(&self, record: &Record, promised: &mut u64) -> Outcome<Intent> {
        let body = Body::new(record).map_err(unavailable)?;
        let promise = body.size() + 1024 + HEADER_BYTES;
        let mut stream = self.stream.lock();
        let offset = stream.append(&body, promise).map_err(unavailable)?;
        *promised += promise;
        stream.checkpoint(false).map_err(unavailable)?;
        Ok(Intent {
            seq: stream.end.seq,
            position: stream.position(offset),
        })
    }

    /// Starts a sync on another thread, so that [`Self::confirm`] has less to wait for.
    pub(super) fn sync_soon(&self) {
        if let Some(thread) = self.sync_thread.get() {
            thread.unpark();
        }
    }

    /// Returns once record `seq` is on disk.
    pub(super) fn confirm(&self, seq: u64) -> Outcome<()> {
        self.sync_through(seq).map_err(unavailable)
    }

    pub(super) fn is_sync_failing(&self) -> bool {
        self.sync_failed.load(Relaxed)
    }

    /// Whether a record could be written now.
    pub(crate) fn is_writable(&self) -> bool {
        !self.sync_failed.load(Relaxed) && self.stream.lock().probe().is_ok()
    }

    pub(crate) fn free_bytes(&self) -> io::Result<u64> {
        platform::free_bytes(&self.stream.lock().file)
    }

    /// Signs the stream as complete. Later records are refused.
    pub(crate) fn seal(&self) -> io::Result<()> {
        self.stream.lock().checkpoint(true)?;
        self.sync_through(u64::MAX)
    }

    /// Goes over to the key that `audit rotate-key` has stored. Until then the old key signs, which verifies too.
    fn follow_rotation(&self) {
        let stream = self.stream.lock();
        let file = stream.key.file.clone();
        let current = stream.key.secret.clone();
        drop(stream);
        let found = AuditKey::successor(&file, &current);
        let was_unusable = self.key_unusable.swap(found.is_err(), Relaxed);
        match found {
            Ok(Some(key)) => self.stream.lock().change_key(key),
            Err(error) if !was_unusable => {
                tracing::warn!(
                    "cannot use {}: {error}. This server keeps its signing key.",
                    file.display()
                );
            }
            Ok(None) | Err(_) => {}
        }
    }

    fn sign_on_timer(&self) {
        self.follow_rotation();
        let mut stream = self.stream.lock();
        if stream.needs_signature() {
            // A failure shows at the next record, and the next round tries again.
            let _ = stream.checkpoint(false);
        }
    }

    fn sync_on_timer(&self) {
        if let Err(error) = self.sync_through(u64::MAX) {
            tracing::error!("cannot sync the audit log: {error}");
        }
    }

    fn sync_through(&self, seq: u64) -> io::Result<()> {
        let mut synced = self.synced.lock();
        let (file, last) = {
            let stream = self.stream.lock();
            (Arc::clone(&stream.file), stream.end.seq)
        };
        if *synced < seq.min(last) {
            let result = file.sync_data();
            self.sync_failed.store(result.is_err(), Relaxed);
            result.inspect_err(|_| self.stream.lock().note_failed_sync())?;
            *synced = last;
        }
        if seq <= self.stream.lock().unconfirmed_through {
            Err(unconfirmed())
        } else {
            Ok(())
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Err(error) = self.seal() {
            tracing::error!("cannot seal the audit log: {error}");
        }
    }
}

/// Spawns a thread that does `work` after each `period`, or sooner if it is unparked. It holds the
/// log weakly, and ends once the log is dropped.
fn spawn_timer(name: &str, log: &Arc<Log>, period: Duration, work: fn(&Log)) -> io::Result<Thread> {
    let log = Arc::downgrade(log);
    let handle = std::thread::Builder::new().name(name.into()).spawn(move || {
        loop {
            std::thread::park_timeout(period);
            match log.upgrade() {
                Some(log) => work(&log),
                None => return,
            }
        }
    })?;
    Ok(handle.thread().clone())
}

fn unconfirmed() -> io::Error {
    io::Error::other("the disk does not confirm writes")
}

fn unavailable(error: io::Error) -> Failure {
    tracing::error!("cannot write the audit log: {error}");
    let message = format!(
        "The audit log cannot be written ({error}), so the call was refused. \
         The operator must free space or mend the audit folder; then try again."
    );
    Code::AuditUnavailable.because("audit_unavailable", message)
}

#[cfg(all(test, unix))]
mod tests {
    use cap_std::fs::OpenOptions;

    use super::*;
    use crate::base::caller::Caller;
    use crate::trusted::host;

    #[test]
    fn an_intent_is_refused_whoever_heard_that_its_sync_failed() {
        let by_the_timer = |log: &Log| log.sync_through(u64::MAX).is_err();
        let by_a_roll_over = |log: &Log| log.record(&Record::invalid(&Caller::local(), "b")).is_err();
        for (segment_bytes, fails) in [(u64::MAX, by_the_timer as fn(&Log) -> bool), (1, by_a_roll_over)] {
            let folder = tempfile::tempdir().unwrap();
            let key = AuditKey::first(&[1; 32], folder.path().join("audit.key"));
            let stream = Stream::create(folder.path().into(), key, segment_bytes).unwrap();
            let log = Log::new(stream);
            let intend = || {
                log.write_ahead(&Record::invalid(&Caller::local(), "a"), &mut 0)
                    .unwrap()
                    .seq
            };
            let seq = intend();

            // It takes writes, but cannot be synced.
            let null = host::folder("/dev".as_ref())
                .unwrap()
                .open_with("null", OpenOptions::new().write(true))
                .unwrap();
            let real = std::mem::replace(&mut log.stream.lock().file, null.into());
            assert!(fails(&log));
            log.stream.lock().file = real;

            assert_eq!(log.confirm(seq).unwrap_err().reason, "audit_unavailable");
            assert!(log.confirm(intend()).is_ok());
        }
    }
}
