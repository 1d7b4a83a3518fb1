//! What each server is running, as a file of its own in `running` in the state folder.
//!
//! A server keeps its file locked, so an unlocked one belongs to a dead server, and is removed by whoever finds it.
//! The file is rewritten in place, which keeps the lock and needs no further descriptor.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Seek, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::base::digest::random_id;
use crate::platform;
use crate::trusted::host;

const FOLDER: &str = "running";
const VERSION: u32 = 1;
const MAX_READS: usize = 20;
const REREAD_AFTER: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Running {
    pub calls: Vec<RunningCall>,
    pub connected: Vec<Connected>,
    /// One message for each live server whose file cannot be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunningCall {
    /// The call's id in the log, which is also that of its job.
    pub id: String,
    pub agent: String,
    pub tool: String,
    /// The start of its command line or path, masked as in the log. It is not escaped.
    pub subject: String,
    pub started: Timestamp,
    pub is_job: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Connected {
    pub agent: String,
    pub transport: String,
    pub peer: Option<IpAddr>,
    pub last_call: Option<Timestamp>,
    /// The server's process id, on its own host.
    pub pid: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    #[serde(flatten)]
    running: T,
}

/// This server's file. Dropping it removes the file.
pub(super) struct StatusFile {
    path: PathBuf,
    file: cap_std::fs::File,
    /// Other hosts see a write to a network's disk only once it is synced.
    needs_sync: bool,
}

impl StatusFile {
    pub(super) fn create(state: &Path) -> io::Result<Self> {
        let folder = host::folder_in_state(state, FOLDER)?;
        for path in host::files_in(&state.join(FOLDER), "json")? {
            let _ = open_if_live(&path);
        }
        let name = format!("{}.json", random_id());
        let mut status = Self {
            file: host::open_shared(&folder, &name, platform::private_file().read(true).write(true))?,
            path: state.join(FOLDER).join(name),
            needs_sync: !platform::is_on_local_disk(state),
        };
        platform::try_lock_file(&status.file)?;
        status.write(&Running::default())?;
        Ok(status)
    }

    pub(super) fn write(&mut self, running: &Running) -> io::Result<()> {
        let mut line = serde_json::to_vec(&Stored {
            version: VERSION,
            running,
        })?;
        line.push(b'\n');
        let written = self.file.rewind().and_then(|()| self.file.write_all(&line));
        // After a failure it is cut to a stub, so that nobody takes what it held for the present.
        let cut = self.file.set_len(if written.is_ok() { line.len() as u64 } else { 1 });
        written.and(cut)?;
        if self.needs_sync { self.file.sync_data() } else { Ok(()) }
    }
}

impl Drop for StatusFile {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

impl Running {
    /// Of every live server that uses this state folder. Calls are oldest first.
    pub(in crate::trusted) fn of_all_servers(state: &Path) -> io::Result<Self> {
        let mut all = Self::default();
        let paths = match host::files_in(&state.join(FOLDER), "json") {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(all),
            listed => listed?,
        };
        for path in paths {
            match open_if_live(&path).and_then(|live| live.as_ref().map(read).transpose()) {
                Ok(None) => {}
                Ok(Some(one)) => {
                    all.calls.extend(one.calls);
                    all.connected.extend(one.connected);
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => all.problems.push(format!(
                    "a server is left out, as {} cannot be read: {error}",
                    path.display()
                )),
            }
        }
        all.calls.sort_by_key(|call| call.started);
        all.connected.sort_by_key(|one| (one.agent.clone(), one.pid));
        Ok(all)
    }
}

/// Removes the file if its server is dead.
fn open_if_live(path: &Path) -> io::Result<Option<File>> {
    let file = host::open(path)?;
    // A server writes only once it holds the lock, so an empty file may be that of one which is just starting.
    if file.metadata()?.len() == 0 {
        return Ok(None);
    }
    // Shared, or one reader's test would make a dead server look alive to another.
    match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Ok(Some(file)),
        Err(TryLockError::Error(error)) => Err(error),
        Ok(()) => {
            remove(path);
            Ok(None)
        }
    }
}

fn remove(path: &Path) {
    if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
        let _ = host::folder(folder).and_then(|folder| folder.remove_file(name));
    }
}

/// A read may meet a write, so it counts only if the next one agrees.
fn read(mut file: &File) -> io::Result<Running> {
    let mut problem = io::Error::other("it keeps changing");
    let mut earlier = Vec::new();
    for _ in 0..MAX_READS {
        let mut line = Vec::new();
        file.rewind()?;
        BufReader::new(file).read_until(b'\n', &mut line)?;
        if line == earlier {
            match parse(&line) {
                Ok(running) => return Ok(running),
                Err(error) => problem = error,
            }
            std::thread::sleep(REREAD_AFTER);
        }
        earlier = line;
    }
    Err(problem)
}

fn parse(line: &[u8]) -> io::Result<Running> {
    let stored: Stored<serde_json::Value> = serde_json::from_slice(line)?;
    if stored.version != VERSION {
        return Err(io::Error::other(format!(
            "this fsgate knows only format version {VERSION}"
        )));
    }
    Ok(serde_json::from_value(stored.running)?)
}
