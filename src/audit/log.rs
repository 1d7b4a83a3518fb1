//! The log that calls share: appends, shared syncs, and timed checkpoints.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::thread::Thread;
use std::time::Duration;

use ed25519_dalek::SigningKey;
use parking_lot::Mutex;
use serde::Serialize;

use super::Intent;
use super::record::{Record, Start};
use super::stream::{FRAME, Stream};
use super::tip::Opening;
use crate::base::failure::{Code, Error, Failure, Outcome};
use crate::platform;

const SYNC_EVERY: Duration = Duration::from_millis(500);
const SIGN_EVERY: Duration = Duration::from_millis(500);
const SIGN_AFTER_RECORDS: u64 = 1000;

pub(crate) struct Log {
    stream: Mutex<Stream>,
    /// The last record known to be on disk. Its lock is held during a sync, so waiters share the next.
    synced: Mutex<u64>,
    /// While syncs fail, writes only reach memory, and so do not count.
    sync_failed: AtomicBool,
    tender: OnceLock<Thread>,
}

impl Log {
    pub(crate) fn open(folder: &Path, key: SigningKey, segment_bytes: u64, start: &Start) -> Result<Arc<Self>, Error> {
        let open = || {
            let mut stream = Stream::create(std::path::absolute(folder)?, key.clone(), segment_bytes)?;
            stream.append(
                "start",
                &serde_json::to_vec(&Opening::new(&stream.name, &key, start))?,
                0,
            )?;
            stream.checkpoint(false)?;
            let (synced, sync_failed, tender) = Default::default();
            let log = Arc::new(Self {
                stream: stream.into(),
                synced,
                sync_failed,
                tender,
            });
            let [to_sync, to_sign] = [(); 2].map(|()| Arc::downgrade(&log));
            let tender = std::thread::Builder::new()
                .name("audit".into())
                .spawn(move || keep_synced(&to_sync))?;
            // On its own thread, since a sync can take seconds.
            std::thread::Builder::new()
                .name("sign".into())
                .spawn(move || keep_signed(&to_sign))?;
            log.tender.get_or_init(|| tender.thread().clone());
            Ok(log)
        };
        open().map_err(|error: io::Error| {
            let folder = folder.display();
            Error::new(format!(
                "cannot write the audit log in {folder}: {error}. Mend it or choose another --audit-dir."
            ))
        })
    }

    pub(crate) fn record(&self, record: &Record) -> Outcome<()> {
        self.append(record.kind(), record, 0)
    }

    /// Appends a record, using up `promised` bytes that an intent set aside.
    pub(super) fn append(&self, kind: &str, body: &impl Serialize, promised: u64) -> Outcome<()> {
        let body = spell(body)?;
        let mut stream = self.stream.lock();
        stream.promised -= promised;
        if self.sync_failed.load(Relaxed) {
            return Err(unavailable(unconfirmed()));
        }
        stream.append(kind, &body, 0).map_err(unavailable)?;
        if stream.unsigned >= SIGN_AFTER_RECORDS {
            // The record stands either way, and the timer tries again.
            let _ = stream.checkpoint(false);
        }
        Ok(())
    }

    /// Appends and signs an intent, and sets space aside for its outcome. Adds that to `promised`.
    pub(super) fn write_ahead(&self, body: &impl Serialize, promised: &mut u64) -> Outcome<Intent> {
        let body = spell(body)?;
        let promise = body.len() as u64 + 1024 + FRAME;
        let mut stream = self.stream.lock();
        let offset = stream.append("intent", &body, promise).map_err(unavailable)?;
        *promised += promise;
        stream.checkpoint(false).map_err(unavailable)?;
        Ok(Intent {
            seq: stream.tip.seq,
            position: stream.position(offset),
        })
    }

    /// Starts a sync on another thread, so that [`Self::confirm`] has less to wait for.
    pub(super) fn sync_soon(&self) {
        self.tender.get().into_iter().for_each(Thread::unpark);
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

    /// Signs the head as final. Later records are refused.
    pub(crate) fn seal(&self) -> io::Result<()> {
        self.stream.lock().checkpoint(true)?;
        self.sync_through(u64::MAX)
    }

    fn sync_through(&self, seq: u64) -> io::Result<()> {
        let mut synced = self.synced.lock();
        let (file, head) = {
            let stream = self.stream.lock();
            (Arc::clone(&stream.file), stream.tip.seq)
        };
        if *synced < seq.min(head) {
            let result = file.sync_data();
            self.sync_failed.store(result.is_err(), Relaxed);
            result.inspect_err(|_| self.stream.lock().doubt())?;
            *synced = head;
        }
        if seq <= self.stream.lock().doubted_through {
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

/// Runs until the log is dropped.
fn keep_signed(log: &Weak<Log>) {
    loop {
        std::thread::sleep(SIGN_EVERY);
        let Some(log) = log.upgrade() else { return };
        let mut stream = log.stream.lock();
        if stream.unsigned > 0 {
            // A failure shows at the next record, and the next round tries again.
            let _ = stream.checkpoint(false);
        }
    }
}

/// Runs until the log is dropped.
fn keep_synced(log: &Weak<Log>) {
    loop {
        std::thread::park_timeout(SYNC_EVERY);
        let Some(log) = log.upgrade() else { return };
        if let Err(error) = log.sync_through(u64::MAX) {
            tracing::error!("cannot sync the audit log: {error}");
        }
    }
}

fn spell(body: &impl Serialize) -> Outcome<Vec<u8>> {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, body)
        .map(|()| json)
        .map_err(|error| unavailable(error.into()))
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
    use serde_json::json;

    use super::*;
    use crate::trusted::host;

    #[test]
    fn an_intent_is_refused_whoever_heard_that_its_sync_failed() {
        let by_the_timer = |log: &Log| log.sync_through(u64::MAX).is_err();
        let by_a_roll_over = |log: &Log| log.append("call", &json!({ "id": "b" }), 0).is_err();
        for (segment_bytes, fails) in [(u64::MAX, by_the_timer as fn(&Log) -> bool), (1, by_a_roll_over)] {
            let folder = tempfile::tempdir().unwrap();
            let stream = Stream::create(folder.path().into(), SigningKey::from_bytes(&[1; 32]), segment_bytes).unwrap();
            let (synced, sync_failed, tender) = Default::default();
            let log = Log {
                stream: stream.into(),
                synced,
                sync_failed,
                tender,
            };
            let intend = || log.write_ahead(&json!({ "id": "a" }), &mut 0).unwrap().seq;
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
