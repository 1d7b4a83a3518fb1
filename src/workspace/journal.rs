//! Notes, in the state folder, on changes under way, from which the next start cleans up.
//!
//! A note is JSON Lines. Its server keeps it locked, so an unlocked one belongs to a dead server.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use serde::{Deserialize, Serialize};

use super::reserved::is_staging;
use super::roots::Roots;
use super::spot::Spot;
use super::staging::{self, Rename};
use crate::audit::{Log, Record};
use crate::digest::random_id;
use crate::failure::Error;
use crate::{host, platform};

/// The format's version is part of a note's name.
const SUFFIX: &str = ".v1.jsonl";

pub(super) struct Journal(Dir);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line {
    /// A staging name, to be removed in the end.
    Scratch(PathBuf),
    /// Renames, from and to. The change has happened once the last one has.
    Renames(Vec<(PathBuf, PathBuf)>),
}

impl Line {
    /// Follows an undo. Once the staged copy is removed, its rename would look as if it had happened.
    pub(super) const UNDONE: Self = Self::Renames(Vec::new());
}

pub(super) struct Note<'a> {
    folder: &'a Dir,
    name: String,
    file: File,
}

impl Note<'_> {
    pub(super) fn add(&mut self, line: &Line) -> io::Result<()> {
        self.file.write_all(format!("{}\n", serde_json::to_string(line)?).as_bytes())
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        platform::sync_folder(self.folder)
    }

    pub(super) fn remove(&self) -> io::Result<()> {
        self.folder.remove_file(&self.name)
    }
}

impl Journal {
    pub(super) fn open(state: &Path) -> Result<Self, Error> {
        host::private_folder(&state.join("journal")).map(Self).map_err(|error| {
            Error::new(format!(
                "cannot use the state folder {}: {error}. Choose another with --state-dir.",
                state.display()
            ))
        })
    }

    pub(super) fn note(&self, call: &str) -> io::Result<Note<'_>> {
        let name = format!("{call}.{}{SUFFIX}", random_id());
        let file = self.0.open_with(&name, platform::private_file().append(true))?.into_std();
        file.lock()?;
        Ok(Note { folder: &self.0, name, file })
    }

    pub(super) fn recover(&self, roots: &Roots, log: &Log) {
        let names =
            self.0.entries().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
        for name in names.filter(|name| name.ends_with(SUFFIX)) {
            match self.recover_one(&name, roots, log) {
                // Its server finished with it just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => tracing::error!("cannot clean up after the interrupted change journal/{name}: {error}"),
                Ok(()) => {}
            }
        }
    }

    fn recover_one(&self, name: &str, roots: &Roots, log: &Log) -> io::Result<()> {
        let mut file = self.0.open_with(name, OpenOptions::new().read(true).append(true))?.into_std();
        if file.try_lock().is_err() {
            return Ok(());
        }
        self.0.metadata(name)?;
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        let (mut scratch, mut renames) = (Vec::new(), Vec::new());
        // A torn line was never acted on.
        for line in text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Scratch(path) => scratch.push(path),
                Line::Renames(list) => renames = list,
            }
        }
        let named = || renames.iter().flat_map(|(from, to)| [from, to]);
        if scratch.is_empty() && renames.is_empty() {
            // A fresh one may be a live server's, not locked yet.
            let is_old = file.metadata()?.modified()?.elapsed().is_ok_and(|age| age.as_secs() > 60);
            return if is_old { self.0.remove_file(name) } else { Ok(()) };
        }
        if !scratch.iter().chain(named()).all(|path| roots.outermost(path).is_some()) {
            return Ok(());
        }
        let rename = |(from, to): &(PathBuf, PathBuf)| Some(Rename { from: spot(roots, from)?, to: spot(roots, to)? });
        let finished = match renames.last().and_then(rename) {
            Some(last) => last.has_happened()?,
            None => false,
        };
        if !finished {
            staging::undo(&renames.iter().filter_map(rename).collect::<Vec<_>>())?;
            // The newline ends a torn last line.
            writeln!(file, "\n{}", serde_json::to_string(&Line::UNDONE)?)?;
        }
        for leftover in scratch.iter().filter_map(|path| spot(roots, path)).filter(|spot| is_staging(&spot.name)) {
            leftover.remove_all()?;
        }
        let (id, outcome) = (name.split('.').next().unwrap_or(name), if finished { "finished" } else { "undone" });
        let paths =
            named().filter(|path| !path.iter().any(is_staging)).map(|path| path.display().to_string()).collect();
        tracing::warn!("call {id} was interrupted by a crash; its change is now {outcome}");
        log.record(&Record::Recovery { id, outcome, paths })?;
        self.0.remove_file(name)
    }
}

/// Opens the folder of a noted path, if that is still there.
fn spot(roots: &Roots, path: &Path) -> Option<Spot> {
    let root = roots.outermost(path)?;
    let mut folder = root.folder.clone();
    for name in path.parent()?.strip_prefix(&root.path).ok()? {
        folder = folder.spot(name).open_folder().ok()?.0;
    }
    Some(folder.spot(path.file_name()?))
}
