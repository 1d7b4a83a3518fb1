//! The folders that commands need in the state folder: one for each run, and a home for each agent.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::SystemTime;

use cap_std::fs::Metadata;
use parking_lot::Mutex;

use crate::base::digest::{random_id, sha256};
use crate::platform::{self, Dir};
use crate::trusted::host;
use crate::workspace::{CommandPermit, remove_tree};

/// How an error names these folders to the agent.
pub(super) const STATE: &str = "the state folder";
const RUNS: &str = "commands";

/// One run's folder. It is locked while in use, and removed after it is dropped.
pub(super) struct Scratch {
    pub path: PathBuf,
    pub dir: Dir,
    parent_and_lock: Option<(Dir, File)>,
    sweeper: Arc<Sweeper>,
}

/// Removes runs' folders behind the reply, which would otherwise wait for every file to go.
#[derive(Default)]
pub(super) struct Sweeper(Mutex<Vec<JoinHandle<()>>>);

impl Sweeper {
    pub(super) fn wait(&self) {
        std::mem::take(&mut *self.0.lock())
            .into_iter()
            .for_each(|sweep| drop(sweep.join()));
    }
}

impl Scratch {
    pub(super) fn new(state: &Path, sweeper: &Arc<Sweeper>) -> io::Result<Self> {
        let runs = host::private_folder(&state.join(RUNS))?;
        let name = random_id();
        // Another server that starts just now must not take the new folder for an abandoned one.
        let making = platform::lockable_folder(&runs, ".")?;
        making.lock_shared()?;
        platform::create_private_folder(&runs, name.as_ref())?;
        let dir = runs.open_dir(&name)?;
        let lock = platform::lockable_folder(&dir, ".")?;
        lock.lock()?;
        Ok(Self {
            path: host::real_path(&state.join(RUNS))?.join(name),
            dir,
            parent_and_lock: Some((runs, lock)),
            sweeper: Arc::clone(sweeper),
        })
    }

    pub(super) fn folder(&self, name: &str) -> io::Result<PathBuf> {
        self.dir.create_dir(name).map(|()| self.path.join(name))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let held = self.parent_and_lock.take();
        let name = self.path.file_name().unwrap_or_default().to_owned();
        // The folder must be closed before its removal begins, so the parent takes its place.
        if !platform::RENAMES_OPEN_FOLDERS
            && let Some(Ok(runs)) = held.as_ref().map(|(runs, _)| runs.try_clone())
        {
            self.dir = runs;
        }
        let mut sweeps = self.sweeper.0.lock();
        sweeps.retain(|sweep| !sweep.is_finished());
        // Without a thread to be had, the next start removes it.
        sweeps.extend(
            std::thread::Builder::new().spawn(move || held.iter().for_each(|(runs, _lock)| remove(runs, &name))),
        );
    }
}

fn remove(runs: &Dir, name: &OsStr) {
    if let Err(error) = remove_tree(runs, name) {
        tracing::error!("cannot remove {RUNS}/{} in the state folder: {error}", name.display());
    }
}

/// Removes what the commands of killed servers left.
pub(super) fn remove_abandoned(state: &Path) {
    let Ok(runs) = host::folder(&state.join(RUNS)) else {
        return;
    };
    let claim = |name: OsString| {
        let lock = platform::lockable_folder(&runs, &name).ok()?;
        lock.try_lock().ok().map(|()| (name, lock))
    };
    let listing = platform::lockable_folder(&runs, ".").and_then(|all| all.lock().map(|()| all));
    let abandoned: Vec<_> = runs
        .entries()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| claim(entry.file_name()))
        .collect();
    drop(listing);
    for (name, _lock) in abandoned {
        remove(&runs, &name);
    }
}

/// What one agent keeps between commands. Another set of roots gets another, so that nothing is
/// carried from project to project.
pub(super) fn kept_for(permit: &CommandPermit, state: &Path) -> io::Result<PathBuf> {
    let roots = permit.roots().map(|(_, root)| root.as_os_str().as_encoded_bytes());
    let key: Vec<&[u8]> = [permit.agent().as_bytes()].into_iter().chain(roots).collect();
    let kept = state.join("homes").join(format!("{:.32}", sha256(key.join(&0))));
    platform::create_private_folders(&kept.join("home"))?;
    host::real_path(&kept)
}

/// Whether anything in the folder from [`kept_for`] has changed after `time`. What cannot be looked at counts.
pub(super) fn has_changed_since(kept: &Path, time: SystemTime) -> bool {
    let is_newer = |entry: ignore::DirEntry| {
        let changed = platform::change_time(&Metadata::from_just_metadata(entry.path().symlink_metadata()?));
        // Any command makes the folders at the top, and mounting a cache marks its own.
        let is_agents = entry.depth() > 1 || (entry.file_name() == "home" && entry.path().read_dir()?.next().is_some());
        Ok::<_, io::Error>(is_agents && changed > time)
    };
    let mut entries = ignore::WalkBuilder::new(kept).standard_filters(false).build();
    entries.any(|entry| entry.map_or(true, |entry| is_newer(entry).unwrap_or(true)))
}
