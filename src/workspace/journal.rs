//! Notes, in the state folder, on changes under way, from which the next start cleans up.
//!
//! A note is JSON Lines. Its server keeps it locked, so an unlocked one belongs to a dead server.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::OpenOptions;
use serde::{Deserialize, Serialize};

use super::command::swaps::Landing;
use super::opener::Opener;
use super::reserved::is_staging;
use super::roots::Roots;
use super::spot::Spot;
use super::staging::{self, Rename};
use crate::audit::{Log, Record};
use crate::digest::random_id;
use crate::failure::{Error, if_it_opens};
use crate::host;
use crate::platform::{self, Dir};

/// The format's version is part of a note's name.
const SUFFIX: &str = ".v1.jsonl";

#[derive(Default)]
pub(super) struct Journal(Option<Dir>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Line {
    /// A staging name, to be removed in the end.
    Scratch(PathBuf),
    /// Renames, from and to. The change has happened once the last one has.
    Renames(Vec<(PathBuf, PathBuf)>),
    /// A command's changes. A later line of this kind stands in for an earlier one.
    Landing(Landing),
    /// Whether they have all happened.
    Landed(bool),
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
        host::private_folder(&state.join("journal")).map(|folder| Self(Some(folder))).map_err(|error| {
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
        let name = format!("{call}.{}{SUFFIX}", random_id());
        // Windows does not lock a file that is open only for appending.
        let file = self.folder()?.open_with(&name, platform::private_file().read(true).append(true))?.into_std();
        file.lock()?;
        Ok(Note { folder: self.folder()?, name, file })
    }

    pub(super) fn recover(&self, roots: &Roots, log: &Log) {
        let names = self
            .folder()
            .and_then(Dir::entries)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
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
        let mut file = self.folder()?.open_with(name, OpenOptions::new().read(true).append(true))?.into_std();
        if file.try_lock().is_err() {
            return Ok(());
        }
        self.folder()?.metadata(name)?;
        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        let mut noted = Noted::default();
        // A torn line was never acted on.
        for line in text.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()) {
            match line {
                Line::Scratch(path) => noted.scratch.push(path),
                Line::Renames(list) => noted.renames = list,
                Line::Landing(landing) => noted.landing = Some(landing),
                Line::Landed(landed) => noted.landed = landed,
            }
        }
        let written = file.metadata()?.modified()?;
        if noted.paths().next().is_none() {
            // A fresh one may be a live server's, not locked yet.
            let is_old = written.elapsed().is_ok_and(|age| age.as_secs() > 60);
            return if is_old { self.folder()?.remove_file(name) } else { Ok(()) };
        }
        if !noted.paths().all(|path| roots.outermost(path).is_some()) {
            return Ok(());
        }
        let finished = match &noted.landing {
            Some(landing) => {
                landing.settle(&mut Opener::within(roots), noted.landed, written).map(|()| noted.landed)?
            }
            None => noted.settle_renames(&mut Opener::within(roots), &mut file)?,
        };
        let (id, outcome) = (name.split('.').next().unwrap_or(name), if finished { "finished" } else { "undone" });
        let paths =
            noted.paths().filter(|path| !path.iter().any(is_staging)).map(|path| path.display().to_string()).collect();
        tracing::warn!("call {id} was interrupted by a crash; its change is now {outcome}");
        log.record(&Record::Recovery { id, outcome, paths })?;
        self.folder()?.remove_file(name)
    }
}

/// What one note's lines add up to.
#[derive(Default)]
struct Noted {
    scratch: Vec<PathBuf>,
    renames: Vec<(PathBuf, PathBuf)>,
    landing: Option<Landing>,
    landed: bool,
}

impl Noted {
    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        let renamed = self.renames.iter().flat_map(|(from, to)| [from, to]);
        self.scratch.iter().chain(renamed).chain(self.landing.iter().flat_map(Landing::paths))
    }

    /// Returns whether the change had finished.
    fn settle_renames(&self, opener: &mut Opener, note: &mut File) -> io::Result<bool> {
        let rename = |(from, to): &(PathBuf, PathBuf)| {
            let Some(to) = unless_gone(opener.spot(to))? else { return Ok(None) };
            let from = match unless_gone(opener.spot(from))? {
                // Under a staging name it would be removed, and it may be the only copy.
                None if to.path.iter().any(is_staging) => refuge(opener, from)?,
                from => from,
            };
            Ok(from.map(|from| Rename { from, to }))
        };
        let renames = self.renames.iter().map(rename).collect::<io::Result<Vec<_>>>()?;
        let finished = renames.last().and_then(Option::as_ref).map(Rename::has_happened).transpose()? == Some(true);
        if !finished {
            staging::undo(&renames.into_iter().flatten().collect::<Vec<_>>())?;
            // The newline ends a torn last line.
            writeln!(note, "\n{}", serde_json::to_string(&Line::UNDONE)?)?;
        }
        for path in &self.scratch {
            unless_gone(opener.spot(path))?
                .iter()
                .filter(|spot| is_staging(&spot.name))
                .try_for_each(Spot::remove_all)?;
        }
        Ok(finished)
    }
}

/// `None` if the folder has gone. One that merely cannot be opened now keeps its note for a later start.
fn unless_gone(opened: io::Result<Spot>) -> io::Result<Option<Spot>> {
    match opened {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Err(error),
        opened => if_it_opens(opened),
    }
}

/// A new name for `path`, whose folder has gone, in the nearest folder that is left.
fn refuge(opener: &mut Opener, path: &Path) -> io::Result<Option<Spot>> {
    let mut name = path.file_name().unwrap_or_default().to_owned();
    name.push(staging::recovered_suffix());
    path.ancestors().find_map(|lost| unless_gone(opener.spot(&lost.with_file_name(&name))).transpose()).transpose()
}
