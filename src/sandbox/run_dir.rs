//! The folder that each run has in the state folder, for its upper layers and temporary files, and its removal.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use crate::base::digest::random_id;
use crate::base::failure::{At, Outcome};
use crate::platform::{self, Dir};
use crate::trusted::host;
use crate::workspace::remove_tree;

/// How an error names these folders to the agent.
pub(super) const STATE: &str = "the state folder";
const RUNS: &str = "commands";
/// Work in the background waits this long, so that it does not compete with the reply for a processor.
pub(super) const REPLY_TIME: Duration = Duration::from_millis(5);

/// One run's folder. It is locked while in use, and removed after it is dropped.
pub(super) struct RunDir {
    pub path: PathBuf,
    pub dir: Dir,
    parent_and_lock: Option<(Dir, File)>,
    cleaner: Arc<Cleaner>,
}

/// Tidies up after runs in the background, so that the reply does not wait for it.
#[derive(Default)]
pub(super) struct Cleaner(Mutex<Vec<JoinHandle<()>>>);

impl Cleaner {
    /// If no thread can be started, `chore` is only dropped. The next server to start removes any folder that is left.
    pub(super) fn run(&self, chore: impl FnOnce() + Send + 'static) {
        let started = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(REPLY_TIME);
            chore();
        });
        let mut chores = self.0.lock();
        chores.retain(|chore| !chore.is_finished());
        chores.extend(started);
    }

    /// Unmounting a sandbox and closing its watch each take the kernel some milliseconds.
    pub(super) fn dispose(&self, value: impl Send + 'static) {
        self.run(move || drop(value));
    }

    /// One chore may start another.
    pub(super) fn wait(&self) {
        let next = || self.0.lock().pop();
        while let Some(chore) = next() {
            let _ = chore.join();
        }
    }
}

impl RunDir {
    pub(super) fn new(state: &Path, cleaner: &Arc<Cleaner>) -> io::Result<Self> {
        let runs = host::private_folder(&state.join(RUNS))?;
        let name = random_id();
        // Another server that starts just now must not take the new folder for an abandoned one.
        let parent_lock = platform::lockable_folder(&runs, ".")?;
        parent_lock.lock_shared()?;
        platform::create_private_folder(&runs, name.as_ref())?;
        let dir = runs.open_dir(&name)?;
        let lock = platform::lockable_folder(&dir, ".")?;
        lock.lock()?;
        Ok(Self {
            path: host::real_path(&state.join(RUNS))?.join(name),
            dir,
            parent_and_lock: Some((runs, lock)),
            cleaner: Arc::clone(cleaner),
        })
    }

    pub(super) fn create_folder(&self, name: &str) -> Outcome<PathBuf> {
        self.dir.create_dir(name).map(|()| self.path.join(name)).at(STATE)
    }
}

/// A folder for the files that a command is given. Most commands get none, so it is made when it is first needed.
pub(super) struct InputDir {
    state: Arc<Path>,
    cleaner: Arc<Cleaner>,
    made: OnceCell<RunDir>,
}

impl InputDir {
    pub(super) fn new(state: &Arc<Path>, cleaner: &Arc<Cleaner>) -> Self {
        Self {
            state: Arc::clone(state),
            cleaner: Arc::clone(cleaner),
            made: OnceCell::new(),
        }
    }

    pub(super) fn get(&self) -> Outcome<&RunDir> {
        match self.made.get() {
            Some(made) => Ok(made),
            None => RunDir::new(&self.state, &self.cleaner)
                .map(|made| self.made.get_or_init(|| made))
                .at(STATE),
        }
    }
}

impl Drop for RunDir {
    fn drop(&mut self) {
        let parent_and_lock = self.parent_and_lock.take();
        let name = self.path.file_name().unwrap_or_default().to_owned();
        // On Windows the folder must be closed before its removal begins, so its handle is replaced by the parent's.
        if !platform::RENAMES_OPEN_FOLDERS
            && let Some(Ok(runs)) = parent_and_lock.as_ref().map(|(runs, _)| runs.try_clone())
        {
            self.dir = runs;
        }
        self.cleaner.run(move || {
            if let Some((runs, _lock)) = &parent_and_lock {
                remove(runs, &name)
            }
        });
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
    let parent_lock = platform::lockable_folder(&runs, ".").and_then(|all| all.lock().map(|()| all));
    let abandoned: Vec<_> = runs
        .entries()
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| claim(entry.file_name()))
        .collect();
    drop(parent_lock);
    for (name, _lock) in abandoned {
        remove(&runs, &name);
    }
}
