//! The values that are masked in open files, so that a command's output hides them too.
//!
//! A rule finds a password by the name beside it or by its file's format, and `git diff`, `tail` or a program that
//! prints it leaves those behind. Scanning every file would cost too much. So this keeps the values of the files that an
//! agent has read, that a command's line names, and of the settings near where it runs.
//!
//! They are kept for each agent, and only from files that it may read: a mask on a value confirms a guess at it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;

use super::stamp::Stamp;
use super::sweep::Sweep;
use crate::base::failure::if_it_opens;
use crate::policy::{Action, Kind};
use crate::secrets::{Blocks, Format, KnownValues, Origin, guarded, is_guessable};
use crate::workspace::Access;
use crate::workspace::handle::EntryHandle;
use crate::workspace::open_file::OpenFile;

/// Beyond these, an agent's values are forgotten, and learned again as they are needed.
const MAX_FILES: usize = 4096;
const MAX_BYTES: usize = 256 << 10;
const MAX_AGENTS: usize = 64;
/// A larger file is not scanned for a command's sake.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// How far the search for settings goes before each command. A folder counts as [`FOLDER_COST`] names.
const MAX_NEARBY_NAMES: usize = 1000;
const MAX_NEARBY_FILES: usize = 64;
const FOLDER_COST: usize = 16;
const MIN_VALUE_BYTES: usize = 8;

#[derive(Default)]
pub(in crate::trusted) struct OpenValues(Mutex<HashMap<String, AgentValues>>);

#[derive(Default)]
struct AgentValues {
    files: BTreeMap<PathBuf, FileValues>,
    bytes: usize,
    /// The search for all of them, once it is needed.
    search: Option<Arc<KnownValues>>,
}

#[derive(Default)]
struct FileValues {
    /// The version that was scanned whole.
    scanned: Option<Stamp>,
    /// Those of earlier versions stay, since a diff shows them.
    values: BTreeSet<Vec<u8>>,
}

impl OpenValues {
    pub(in crate::trusted::workspace) fn add(&self, agent: &str, path: &Path, values: impl Iterator<Item = Vec<u8>>) {
        let agents = &mut *self.0.lock();
        if agents.len() > MAX_AGENTS {
            agents.clear();
        }
        let known = agents.entry(agent.into()).or_default();
        if known.files.len() >= MAX_FILES || known.bytes >= MAX_BYTES {
            *known = AgentValues::default();
        }
        let file = known.files.entry(path.into()).or_default();
        for value in values.filter(|value| stands_out(value)) {
            let length = value.len();
            if known.bytes < MAX_BYTES && file.values.insert(value) {
                known.bytes += length;
                known.search = None;
            }
        }
    }

    fn with_file<T>(&self, agent: &str, path: &Path, use_it: impl FnOnce(&mut FileValues) -> T) -> Option<T> {
        self.0.lock().get_mut(agent)?.files.get_mut(path).map(use_it)
    }

    /// `None` if the file is not known to hold any.
    pub(crate) fn of_file(&self, agent: &str, path: &Path) -> Option<Arc<KnownValues>> {
        let values = self.with_file(agent, path, |file| file.values.clone())?;
        (!values.is_empty()).then(|| Arc::new(KnownValues::all(values)))
    }

    pub(crate) fn of_all_files(&self, agent: &str) -> Option<Arc<KnownValues>> {
        let agents = &mut *self.0.lock();
        let known = agents.get_mut(agent).filter(|known| known.bytes > 0)?;
        let values = known.files.values().flat_map(|file| file.values.iter().cloned());
        let search = known.search.get_or_insert_with(|| Arc::new(KnownValues::all(values)));
        Some(Arc::clone(search))
    }
}

/// A password such as `postgres` is also a word that output is full of.
fn stands_out(value: &[u8]) -> bool {
    !is_guessable(value) || (value.len() >= MIN_VALUE_BYTES && !value.iter().all(u8::is_ascii_alphabetic))
}

impl Access<'_> {
    /// To be called before a command starts in `working_dir`. `named` are the files in its line.
    pub(in crate::trusted) fn learn_open_values(&self, named: &[&Path], working_dir: &Path) -> io::Result<()> {
        let mut opener = self.opener();
        for path in named {
            if_it_opens(
                opener
                    .entry_handle(path)
                    .and_then(|handle| self.learn_open_file(&handle)),
            )?;
        }
        let mut sweep = Sweep::new([working_dir.into()]);
        let mut names_left = MAX_NEARBY_NAMES;
        let mut files_left = MAX_NEARBY_FILES;
        while names_left > 0
            && let Some(folder) = sweep.next_folder(&mut opener, &self.workspace.boundary)?
        {
            // The guards pass over what comes with dependencies.
            if !guarded::has_guarded_name(&folder.path.join(".env")) || folder.path.ends_with(".git/objects") {
                continue;
            }
            let entries = if_it_opens(folder.entries())?.into_iter().flatten();
            for (name, file_type) in entries.take(names_left).flatten() {
                names_left -= 1;
                if file_type.is_dir() {
                    sweep.add(&folder, &name);
                } else if files_left > 0 && holds_settings(name.as_ref()) {
                    files_left -= 1;
                    if_it_opens(self.learn_open_file(&folder.entry_handle(name)))?;
                }
            }
            names_left = names_left.saturating_sub(FOLDER_COST);
        }
        Ok(())
    }

    fn learn_open_file(&self, handle: &EntryHandle) -> io::Result<()> {
        let now = SystemTime::now();
        let secrecy = &self.workspace.secrecy;
        let agent = self.authorizer.agent();
        let path = &handle.path;
        let found = handle.metadata()?;
        let Some(found) = found.filter(|found| found.is_file() && found.len() <= MAX_FILE_BYTES) else {
            return Ok(());
        };
        let stamp = Stamp::of(&found);
        if secrecy.open_values.with_file(agent, path, |file| file.scanned) == Some(Some(stamp)) {
            return Ok(());
        }
        let names = [path.clone()];
        let is_masked = self
            .authorizer
            .allows(&[Action::List, Action::Read], &names, Kind::File)
            && !self.authorizer.allows(&[Action::Reveal], &names, Kind::File)
            && path
                .ancestors()
                .skip(1)
                .all(|folder| self.authorizer.allows_passing(folder))
            && self.closed_hard_link(|| path.clone(), &found)?.is_none();
        let (file, opened) = handle.open_file()?;
        if !is_masked || Stamp::of(&opened) != stamp {
            return Ok(());
        }
        let file = OpenFile::new(file, opened.len(), self.control);
        let block = Blocks::new(file, secrecy.masker(Origin::File(path.clone()))).get(0)?;
        secrecy.open_values.add(agent, path, block.secret_values());
        let scanned = stamp.is_settled_at(now).then_some(stamp);
        secrecy
            .open_values
            .with_file(agent, path, |file| file.scanned = scanned);
        Ok(())
    }
}

fn holds_settings(name: &Path) -> bool {
    let stem = name.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    matches!(Format::of(name), Format::Settings | Format::QuotedSettings)
        || ["conf", "settings", "secret", "credentials"]
            .iter()
            .any(|word| stem.contains(word))
}
