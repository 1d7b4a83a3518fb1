//! Notes, in the state folder, on commits under way. The next start cleans up from them, and the undo store keeps
//! those that are done.
//!
//! A note is JSON Lines. Its server keeps it locked, so an unlocked one belongs to a dead server.

use std::borrow::Cow;
use std::fs::{File, TryLockError};
use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::OpenOptions;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::EntryChange;
use super::journal_v1::Renames;
use super::plan::Plan;
use crate::audit::Position;
use crate::base::any_path::AnyPath;
use crate::base::digest::random_id;
use crate::base::failure::Error;
use crate::platform::{self, Dir};
use crate::trusted::host;
use crate::workspace::Access;

/// The format's version is part of a note's name.
const SUFFIXES: [&str; 2] = [".v1.jsonl", Journal::SUFFIX];

#[derive(Default)]
pub(crate) struct Journal(Option<Dir>);

/// A note's first line.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub id: String,
    /// When its paths were claimed, so the order of calls that overlap.
    pub time: Timestamp,
    pub agent: String,
    pub tool: String,
    pub roots: Vec<AnyPath>,
    pub is_undo: bool,
    /// `None` if undo is off.
    pub expires: Option<Timestamp>,
}

impl Header {
    pub(super) fn new(access: &Access, is_undo: bool) -> Self {
        let time = Timestamp::now();
        let lasts = access.limits.undo_time;
        Self {
            id: access.recorder.id.clone(),
            time,
            agent: access.authorizer.agent().into(),
            tool: access.recorder.tool.into(),
            roots: access.outermost_roots().map(|root| AnyPath(root.into())).collect(),
            is_undo,
            expires: (!lasts.is_zero()).then(|| time.checked_add(lasts).unwrap_or(Timestamp::MAX)),
        }
    }
}

/// A later line of a kind stands in for an earlier one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line<'a> {
    Call(Cow<'a, Header>),
    #[serde(alias = "landing")]
    Plan(Cow<'a, Plan>),
    Changes(Cow<'a, [EntryChange]>),
    /// Where the log has those changes.
    Intent(Position),
    /// Another program appended first.
    Appended {
        swap: usize,
        change: usize,
        offset: u64,
    },
    /// Whether every step has happened.
    Landed(bool),
    /// This and the next are of version 1 alone.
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

/// What one note's lines add up to.
#[derive(Default)]
pub(crate) struct Noted {
    pub header: Option<Header>,
    pub changes: Vec<EntryChange>,
    pub intent: Option<Position>,
    pub(super) plan: Plan,
    pub(super) landed: Option<bool>,
    pub(super) version_1: Renames,
}

impl Noted {
    /// Reads up to `most` lines. A torn one was never acted on.
    pub(crate) fn read(note: impl io::Read, most: usize) -> io::Result<Self> {
        let mut noted = Self::default();
        for line in io::BufReader::new(note).split(b'\n').take(most) {
            match serde_json::from_slice(&line?) {
                Ok(Line::Call(header)) => noted.header = Some(header.into_owned()),
                Ok(Line::Plan(plan)) => noted.plan = plan.into_owned(),
                Ok(Line::Changes(changes)) => noted.changes = changes.into_owned(),
                Ok(Line::Intent(position)) => noted.intent = Some(position),
                Ok(Line::Appended { swap, change, offset }) => {
                    noted
                        .plan
                        .swaps
                        .get_mut(swap)
                        .into_iter()
                        .for_each(|swap| swap.appended_at(offset));
                    let appended = noted
                        .changes
                        .get_mut(change)
                        .and_then(|change| change.appended.as_mut());
                    appended.into_iter().for_each(|appended| appended.offset = offset);
                }
                Ok(Line::Landed(landed)) => noted.landed = Some(landed),
                Ok(Line::Scratch(path)) => noted.version_1.scratch.push(path),
                Ok(Line::Renames(renames)) => noted.version_1.renames = renames,
                Err(_) => {}
            }
        }
        Ok(noted)
    }
}

pub(super) struct Note<'a> {
    pub folder: &'a Dir,
    pub name: String,
    pub file: File,
}

impl Note<'_> {
    pub(super) fn add(&mut self, lines: &[Line]) -> io::Result<()> {
        let mut text = Vec::with_capacity(2048);
        for line in lines {
            serde_json::to_writer(&mut text, line)?;
            text.push(b'\n');
        }
        self.file.write_all(&text)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        platform::sync_folder(self.folder)
    }

    pub(super) fn written(&self) -> io::Result<SystemTime> {
        self.file.metadata()?.modified()
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        self.folder.remove_file(&self.name)
    }
}

impl Journal {
    pub(crate) const SUFFIX: &str = ".v2.jsonl";

    pub(crate) fn open(state: &Path) -> Result<Self, Error> {
        host::private_folder(&state.join("journal"))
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

    pub(super) fn note(&self, call: &str) -> io::Result<Note<'_>> {
        let folder = self.folder()?;
        let name = format!("{call}.{}{}", random_id(), Self::SUFFIX);
        // Windows does not lock a file that is open only for appending.
        let file = host::open_shared(folder, &name, platform::private_file().read(true).append(true))?.into_std();
        file.lock()?;
        Ok(Note { folder, name, file })
    }

    pub(super) fn names(&self) -> Vec<String> {
        let entries = self.folder().and_then(Dir::entries).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names
            .filter(|name| SUFFIXES.iter().any(|suffix| name.ends_with(suffix)))
            .collect()
    }

    /// `None` while its server lives.
    pub(super) fn take_over(&self, name: &str) -> io::Result<Option<Note<'_>>> {
        let folder = self.folder()?;
        let file = folder
            .open_with(name, OpenOptions::new().read(true).append(true))?
            .into_std();
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        // Its server may have finished with it in between.
        folder.metadata(name)?;
        Ok(Some(Note {
            folder,
            name: name.into(),
            file,
        }))
    }
}
