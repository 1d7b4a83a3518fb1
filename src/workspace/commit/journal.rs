//! The journal: one file in the state folder for each commit under way. After a crash, the next start recovers from
//! these files. The undo store keeps those of finished commits, and messages about it call them notes.
//!
//! A journal file is JSON Lines. Its server keeps it locked, so an unlocked one belongs to a dead server.

use std::borrow::Cow;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::OpenOptions;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::EntryChange;
use super::plan::Plan;
use crate::audit::Position;
use crate::base::any_path::AnyPath;
use crate::base::digest::random_id;
use crate::base::failure::Error;
use crate::platform::{self, Dir};
use crate::trusted::host;

/// The format's version is part of a journal file's name.
const SUFFIXES: [&str; 2] = [".v1.jsonl", Journal::SUFFIX];

/// The journal's folder, or `None` in a workspace that changes nothing.
#[derive(Default)]
pub(crate) struct Journal(Option<Dir>);

/// The first line of a journal file.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub id: String,
    /// Taken while the call holds its claim on its paths, so it orders calls that touch the same paths.
    pub time: Timestamp,
    pub agent: String,
    pub tool: String,
    pub roots: Vec<AnyPath>,
    pub is_undo: bool,
    /// The changes were never made. They stand for the files of a job that could not be committed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_set_aside: bool,
    /// `None` if undo is off.
    pub expires: Option<Timestamp>,
}

/// A later line replaces an earlier one of the same kind.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line<'a> {
    Call(Cow<'a, Header>),
    #[serde(alias = "landing")]
    Plan(Cow<'a, Plan>),
    Changes(Cow<'a, [EntryChange]>),
    /// Where the audit log records those changes.
    Intent(Position),
    /// An append began at another offset than planned, because another program appended first.
    Appended {
        swap: usize,
        change: usize,
        offset: u64,
    },
    /// Whether every step has happened.
    #[serde(rename = "landed")]
    Committed(bool),
    /// This line and the next occur only in version 1.
    Scratch(PathBuf),
    Renames(Vec<(PathBuf, PathBuf)>),
}

impl<'a> Line<'a> {
    pub(super) fn call(header: &'a Header) -> Self {
        Self::Call(Cow::Borrowed(header))
    }

    pub(super) fn plan(plan: &'a Plan) -> Self {
        Self::Plan(Cow::Borrowed(plan))
    }

    pub(super) fn changes(changes: &'a [EntryChange]) -> Self {
        Self::Changes(Cow::Borrowed(changes))
    }
}

/// What the lines of one journal file add up to.
#[derive(Default)]
pub(crate) struct JournalContents {
    pub header: Option<Header>,
    pub changes: Vec<EntryChange>,
    pub intent: Option<Position>,
    pub(super) plan: Plan,
    pub(super) committed: Option<bool>,
    pub(super) version_1: Version1Plan,
}

/// The plan in a journal file of version 1: staged entries, and renames of which the last one commits.
#[derive(Default)]
pub(super) struct Version1Plan {
    pub scratch: Vec<PathBuf>,
    pub renames: Vec<(PathBuf, PathBuf)>,
}

fn to_text(lines: &[Line]) -> io::Result<Vec<u8>> {
    let mut text = Vec::with_capacity(2048);
    for line in lines {
        serde_json::to_writer(&mut text, line)?;
        text.push(b'\n');
    }
    Ok(text)
}

impl JournalContents {
    /// A file that has only these two.
    pub(crate) fn text_for(header: &Header, changes: &[EntryChange]) -> io::Result<Vec<u8>> {
        to_text(&[Line::call(header), Line::changes(changes)])
    }

    /// Reads up to `max_lines` lines. A torn line is skipped, since nothing was done on the strength of it.
    pub(crate) fn read(file: impl io::Read, max_lines: usize) -> io::Result<Self> {
        let mut contents = Self::default();
        for line in io::BufReader::new(file).split(b'\n').take(max_lines) {
            match serde_json::from_slice(&line?) {
                Ok(Line::Call(header)) => contents.header = Some(header.into_owned()),
                Ok(Line::Plan(plan)) => contents.plan = plan.into_owned(),
                Ok(Line::Changes(changes)) => contents.changes = changes.into_owned(),
                Ok(Line::Intent(position)) => contents.intent = Some(position),
                Ok(Line::Appended { swap, change, offset }) => {
                    if let Some(swap) = contents.plan.swaps.get_mut(swap) {
                        swap.set_append_offset(offset);
                    }
                    if let Some(appended) = contents
                        .changes
                        .get_mut(change)
                        .and_then(|change| change.appended.as_mut())
                    {
                        appended.offset = offset;
                    }
                }
                Ok(Line::Committed(committed)) => contents.committed = Some(committed),
                Ok(Line::Scratch(path)) => contents.version_1.scratch.push(path),
                Ok(Line::Renames(renames)) => contents.version_1.renames = renames,
                Err(_) => {}
            }
        }
        Ok(contents)
    }
}

/// An open journal file, which this process has locked.
pub(super) struct JournalFile<'a> {
    pub folder: &'a Dir,
    pub name: String,
    pub file: File,
}

impl JournalFile<'_> {
    pub(super) fn add(&mut self, lines: &[Line]) -> io::Result<()> {
        self.file.write_all(&to_text(lines)?)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        platform::sync_folder(self.folder)
    }

    pub(super) fn modified(&self) -> io::Result<SystemTime> {
        self.file.metadata()?.modified()
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        self.folder.remove_file(&self.name)
    }
}

impl Journal {
    pub(super) const FOLDER: &str = "journal";
    pub(crate) const SUFFIX: &str = ".v2.jsonl";

    pub(crate) fn open(state: &Path) -> Result<Self, Error> {
        host::private_folder(&state.join(Self::FOLDER))
            .map(|folder| Self(Some(folder)))
            .map_err(|error| {
                Error::new(format!(
                    "cannot use the state folder {}: {error}. Choose another with --state-dir.",
                    state.display()
                ))
            })
    }

    fn folder(&self) -> io::Result<&Dir> {
        self.0.as_ref().ok_or_else(|| io::Error::other("there is no journal"))
    }

    pub(super) fn create(&self, call: &str) -> io::Result<JournalFile<'_>> {
        let folder = self.folder()?;
        let name = format!("{call}.{}{}", random_id(), Self::SUFFIX);
        // Windows does not lock a file that is open only for appending.
        let file = host::open_shared(folder, &name, platform::private_file().read(true).append(true))?.into_std();
        file.lock()?;
        Ok(JournalFile { folder, name, file })
    }

    pub(super) fn names(&self) -> Vec<String> {
        let entries = self.folder().and_then(Dir::entries).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| SUFFIXES.iter().any(|suffix| name.ends_with(suffix)))
            .collect()
    }

    /// Opens and locks the journal file of a dead server. Returns `None` if its server is alive.
    pub(super) fn take_over(&self, name: &str) -> io::Result<Option<JournalFile<'_>>> {
        let folder = self.folder()?;
        let file = folder
            .open_with(name, OpenOptions::new().read(true).append(true))?
            .into_std();
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        // Its server may have finished and removed it between the open and the lock.
        folder.metadata(name)?;
        Ok(Some(JournalFile {
            folder,
            name: name.into(),
            file,
        }))
    }
}
