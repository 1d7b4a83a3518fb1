//! The values that are masked in open files, so that a command's output hides them too.
//!
//! A rule finds a password by the name beside it or by its file's format, and `git diff`, `tail` or a program that
//! prints it leaves those behind. Scanning every file would cost too much. So this keeps the values of the files that an
//! agent has read, that a command's line names, and of the settings near where it runs.
//!
//! They are kept for each agent, and only from files that it may read: a mask on a value confirms a guess at it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::stamp::Stamp;
use crate::secrets::{KnownValues, is_guessable};

/// Beyond these, an agent's values are forgotten, and learned again as they are needed.
const MAX_FILES: usize = 4096;
const MAX_BYTES: usize = 256 << 10;
const MAX_AGENTS: usize = 64;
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

    pub(super) fn has_scanned(&self, agent: &str, path: &Path, version: Stamp) -> bool {
        self.with_file(agent, path, |file| file.scanned) == Some(Some(version))
    }

    pub(super) fn mark_scanned(&self, agent: &str, path: &Path, version: Stamp) {
        self.with_file(agent, path, |file| file.scanned = Some(version));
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
