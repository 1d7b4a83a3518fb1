//! Keeps the [`History`] of each file for secrets that an agent has changed, in one file of the state folder.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Metadata;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::history::History;
use super::stamp::Stamp;
use crate::base::any_path::AnyPath;
use crate::base::failure::Code;
use crate::trusted::host;

const FILE: &str = "authors.json";
const VERSION: u32 = 1;
const MAX_PATHS: usize = 20_000;

/// By real path.
pub(crate) type Histories = BTreeMap<PathBuf, History>;

#[derive(Serialize, Deserialize)]
struct Stored<H> {
    version: u32,
    files: Vec<(AnyPath, H)>,
}

#[derive(Default)]
pub(crate) struct Authors {
    /// `None` in a workspace that changes nothing.
    state: Option<PathBuf>,
    cached: Mutex<Option<(Stamp, Arc<Histories>)>>,
}

/// The right to change the histories. Other servers wait for it.
pub(crate) struct AuthorsLock<'a> {
    state: &'a Path,
    _file: File,
}

impl Authors {
    pub(super) fn new(state: &Path) -> Self {
        Self {
            state: Some(state.into()),
            cached: Mutex::default(),
        }
    }

    pub(crate) fn load(&self) -> io::Result<Arc<Histories>> {
        let now = SystemTime::now();
        let file = match self.state.as_ref().map(|state| host::open(&state.join(FILE))) {
            Some(Ok(file)) => file,
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => return Ok(Arc::default()),
        };
        let stamp = Stamp::of(&Metadata::from_file(&file)?);
        if let Some((_, histories)) = self.cached.lock().as_ref().filter(|(cached, _)| *cached == stamp) {
            return Ok(Arc::clone(histories));
        }
        let stored = serde_json::from_reader::<_, Stored<History>>(BufReader::new(file)).ok();
        let stored = stored.filter(|stored| stored.version == VERSION).ok_or_else(damaged)?;
        let by_path = stored.files.into_iter().map(|(path, history)| (path.0, history));
        let histories = Arc::new(by_path.collect());
        *self.cached.lock() = stamp.is_settled_at(now).then(|| (stamp, Arc::clone(&histories)));
        Ok(histories)
    }

    pub(crate) fn lock(&self) -> io::Result<AuthorsLock<'_>> {
        let state = self.state.as_deref().ok_or(io::ErrorKind::NotFound)?;
        let file = host::open_lock_file(&host::folder_in_state(state, "locks")?, "authors")?;
        file.lock()?;
        Ok(AuthorsLock { state, _file: file })
    }
}

impl AuthorsLock<'_> {
    pub(crate) fn save(&self, histories: &Histories) -> io::Result<()> {
        let kept = histories.iter().filter(|(_, history)| !history.is_empty());
        let stored = Stored {
            version: VERSION,
            files: kept.map(|(path, history)| (AnyPath(path.clone()), history)).collect(),
        };
        host::replace(&host::folder(self.state)?, FILE, &serde_json::to_vec(&stored)?)
    }
}

/// Makes room for `count` more paths. Only files that are gone can be forgotten: any other would pass as a person's.
pub(crate) fn make_room(histories: &mut Histories, count: usize) -> io::Result<()> {
    if histories.len() + count > MAX_PATHS {
        histories.retain(|path, _| host::exists(path));
    }
    if histories.len() + count > MAX_PATHS {
        let message = format!(
            "Agents would have written more than {MAX_PATHS} files whose names are for secrets, so nothing was changed. \
             Delete those that are no longer needed."
        );
        return Err(Code::LimitExceeded.because("too_many_secret_files", message).into());
    }
    Ok(())
}

fn damaged() -> io::Error {
    let message = format!(
        "{FILE} in the state folder is damaged or from a later fsgate, so no file for secrets can be changed. \
         The operator must restore or delete it."
    );
    Code::Io.because("authors_unavailable", message).into()
}
