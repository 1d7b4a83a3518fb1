//! Takes what a change must hold: its claim, the locks on its roots that other servers respect, and the lock on each
//! file that other programs respect.

use std::fmt::Display;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt};
use cap_std::fs::{Metadata, OpenOptions};

use super::claims::{Claim, Reach};
use super::commit::{Version, in_use, lock_failed};
use super::handle::identity;
use super::resolve::Located;
use super::{Access, Workspace};

use crate::base::digest::sha256;
use crate::base::failure::{At, Code, Failure, Outcome, if_it_opens};
use crate::platform;

use crate::trusted::host;

const STATE: &str = "the state folder";
const MAX_WAIT_FOR_COMMANDS: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_millis(1);
/// An editor's save ends sooner. A lock that lasts longer belongs to a running program.
const MAX_WAIT_FOR_FILE: Duration = Duration::from_secs(10);

impl<'a> Access<'a> {
    pub(in crate::trusted) fn claim_paths(&self, reach: Reach, paths: &[PathBuf]) -> Outcome<Claim<'a>> {
        let mut holders: Vec<_> = paths
            .iter()
            .filter_map(|path| self.workspace.roots.outermost(path))
            .collect();
        holders.sort_by_key(|root| &root.path);
        holders.dedup_by_key(|root| &root.path);
        let mut claim = self.workspace.claims.claim(paths, self.control)?;
        let attempt = if reach == Reach::WholeRoots {
            File::try_lock
        } else {
            File::try_lock_shared
        };
        for root in holders {
            if reach == Reach::WholeRoots {
                root.refresh()?;
            }
            let folder = platform::lockable_folder(&root.folder().dir, ".").at(root.path.display())?;
            for file in [folder, self.workspace.lock_file_of(&root.path, "").at(STATE)?] {
                while !is_taken(attempt(&file), root.path.display())? {
                    self.control.check()?;
                    std::thread::sleep(RETRY_INTERVAL);
                }
                claim.roots.push(file);
            }
        }
        Ok(claim)
    }

    /// For as long as the result lives, no server moves a folder that holds a closed file. Whoever has noted where the
    /// closed files are, as a command's view does, would miss one under its new name.
    pub(in crate::trusted) fn keep_closed_files_in_place(&self) -> Outcome<Vec<File>> {
        let files = self.closed_files_locks()?;
        for file in &files {
            while !is_taken(file.try_lock_shared(), STATE)? {
                self.control.check()?;
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
        Ok(files)
    }

    /// The other side of [`Self::keep_closed_files_in_place`], for such a move.
    pub(super) fn keep_closed_files_unseen(&self) -> Outcome<Vec<File>> {
        let files = self.closed_files_locks()?;
        let started = Instant::now();
        for file in &files {
            while !is_taken(file.try_lock(), STATE)? {
                if started.elapsed() > MAX_WAIT_FOR_COMMANDS {
                    let message = "A command is running, and would get to see the closed files that this would move. \
                                   Nothing was changed; try again when that command has ended, or stop it if it is a job.";
                    return Err(Code::Io.because("command_running", message));
                }
                std::thread::sleep(RETRY_INTERVAL);
            }
        }
        Ok(files)
    }

    fn closed_files_locks(&self) -> Outcome<Vec<File>> {
        // A dry run has no state folder, and nothing to protect.
        if self.workspace.state_folder().is_err() {
            return Ok(Vec::new());
        }
        let mut roots: Vec<_> = self.outermost_roots().collect();
        roots.sort_unstable();
        let lock_file = |root| self.workspace.lock_file_of(root, "-closed");
        roots.into_iter().map(lock_file).collect::<io::Result<_>>().at(STATE)
    }

    /// Locates entries, claims them, and locates them again, until the claim covers the result.
    pub(super) fn claim<'p, const N: usize>(
        &self,
        reach: Reach,
        locate: impl Fn() -> Outcome<[Located<'p>; N]>,
    ) -> Outcome<([Located<'p>; N], Claim<'a>)> {
        let roots = &self.workspace.roots;
        let mut entries = locate()?;
        loop {
            let handles = entries.iter().map(|entry| entry.handle.path.as_path());
            let paths: Vec<PathBuf> = match reach {
                Reach::Entries => handles.map(Into::into).collect(),
                Reach::WholeRoots => handles
                    .filter_map(|path| Some(roots.outermost(path)?.path.clone()))
                    .collect(),
            };
            let claim = self.claim_paths(reach, &paths)?;
            entries = locate()?;
            let covered = |path: &Path| paths.iter().any(|claimed| path.starts_with(claimed));
            if entries.iter().all(|entry| covered(&entry.handle.path)) {
                return Ok((entries, claim));
            }
        }
    }

    /// Runs `attempt`, which decides a change and locks its files, until nothing is in its way. It waits
    /// for a lock without a claim, and so holds up no other call.
    pub(super) fn retry_while_locked<T>(&self, mut attempt: impl FnMut() -> Result<T, Retry>) -> Outcome<T> {
        let started = Instant::now();
        loop {
            match attempt() {
                Ok(done) => return Ok(done),
                Err(Retry::Failed(failure)) => return Err(failure),
                Err(Retry::Changed) => self.control.check()?,
                Err(Retry::Locked { file, asked }) => {
                    while !is_taken(platform::try_lock_file(&file), &asked)? {
                        self.control.check()?;
                        if started.elapsed() > MAX_WAIT_FOR_FILE {
                            return Err(in_use(&asked, "has locked it"));
                        }
                        std::thread::sleep(RETRY_INTERVAL);
                    }
                }
            }
        }
    }
}

/// Why an attempt at a change did not get its locks.
pub(super) enum Retry {
    Failed(Failure),
    Locked {
        file: cap_std::fs::File,
        asked: String,
    },
    /// Another server changed the file after it was looked at.
    Changed,
}

impl From<Failure> for Retry {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// Keeps other servers from a file for as long as the result lives. `None` for any other entry, and for a file that
/// cannot be opened. Unless the file `lives_on`, a database's lock on a part of it refuses the change.
pub(super) fn lock_entry(entry: &Located, lives_on: bool) -> Result<Option<cap_std::fs::File>, Retry> {
    let asked = entry.asked;
    let Some(found) = entry.found.as_ref().filter(|found| found.is_file()) else {
        return Ok(None);
    };
    let mut file = if_it_opens(entry.handle.open_file()).at(asked)?.map(|(file, _)| file);
    let mut locked = file.as_ref().map_or(Ok(()), platform::try_lock_file);
    if matches!(&locked, Err(TryLockError::Error(error)) if platform::lock_needs_write_access(error)) {
        let mut options = OpenOptions::new();
        let writable = entry.handle.folder.dir.open_with(
            &entry.handle.name,
            options.read(true).write(true).follow(FollowSymlinks::No),
        );
        file = if_it_opens(writable).at(asked)?.or(file);
        locked = file.as_ref().map_or(Ok(()), platform::try_lock_read_only);
    }
    if !is_taken(locked, asked)? {
        return Err(file.map_or(Retry::Changed, |file| Retry::Locked {
            file,
            asked: asked.into(),
        }));
    }
    let has_range_lock = file
        .as_ref()
        .filter(|_| !lives_on)
        .map_or(Ok(false), platform::has_range_lock);
    if has_range_lock.map_err(|error| lock_failed(asked, &error))? {
        return Err(in_use(asked, "has locked it").into());
    }
    let is_as_found =
        |now: Metadata| identity(&now) == identity(found) && Version::of(found).has_same_metadata(&Version::of(&now));
    if entry.handle.metadata().at(asked)?.is_some_and(is_as_found) {
        Ok(file)
    } else {
        Err(Retry::Changed)
    }
}

/// False while someone else holds the lock.
fn is_taken(attempt: Result<(), TryLockError>, path: impl Display) -> Outcome<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(lock_failed(path, &error)),
    }
}

impl Workspace {
    /// A lock on a folder stays on its host, even on NFS. One on this file reaches the replicas that share the state.
    fn lock_file_of(&self, root: &Path, purpose: &str) -> io::Result<File> {
        let state = self.state_folder()?;
        let name = format!("{:.32}{purpose}", sha256(root.as_os_str().as_encoded_bytes()));
        let folder = host::folder_in_state(state, "locks")?;
        host::open_lock_file(&folder, &name)
    }
}
