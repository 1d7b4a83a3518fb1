//! Keeps changes apart, so that what was decided is still true when it lands.
//!
//! Without this, one call could rename `a` to `.git` while another writes `a/hooks/x`, and each
//! would be allowed on its own.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Access;
use super::resolve::Located;
use crate::failure::{At, Outcome};
use crate::pace::Pace;
use crate::platform;
use crate::policy::fold;

/// Claims on paths, in order of arrival. A claim covers all that lies below its paths.
#[derive(Default)]
pub(super) struct Locks {
    queue: Mutex<Queue>,
    released: Condvar,
}

#[derive(Default)]
struct Queue {
    tickets: u64,
    claims: Vec<(u64, Vec<PathBuf>)>,
}

pub(super) struct Claim<'a> {
    locks: &'a Locks,
    ticket: u64,
    /// Locks on the roots, which other servers on the same roots respect.
    roots: Vec<File>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Entries,
    /// For renaming a folder, which changes the path of everything in it.
    WholeRoots,
}

impl Locks {
    fn claim(&self, paths: &[PathBuf], pace: &Pace) -> Outcome<Claim<'_>> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| fold(&path.to_string_lossy()).into()).collect();
        let overlaps = |other: &PathBuf| paths.iter().any(|path| path.starts_with(other) || other.starts_with(path));
        let claim = {
            let mut queue = self.queue.lock();
            queue.tickets += 1;
            let ticket = queue.tickets;
            queue.claims.push((ticket, paths.clone()));
            Claim { locks: self, ticket, roots: Vec::new() }
        };
        let mut queue = self.queue.lock();
        while queue.claims.iter().any(|(ticket, others)| *ticket < claim.ticket && others.iter().any(overlaps)) {
            pace.check()?;
            self.released.wait_for(&mut queue, Duration::from_millis(50));
        }
        drop(queue);
        Ok(claim)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.roots.clear();
        self.locks.queue.lock().claims.retain(|(ticket, _)| *ticket != self.ticket);
        self.locks.released.notify_all();
    }
}

impl<'a> Access<'a> {
    pub(super) fn claim_paths(&self, reach: Reach, paths: &[PathBuf]) -> Outcome<Claim<'a>> {
        let mut holders: Vec<_> = paths.iter().filter_map(|path| self.workspace.roots.outermost(path)).collect();
        holders.sort_by_key(|root| &root.path);
        holders.dedup_by_key(|root| &root.path);
        let mut claim = self.workspace.locks.claim(paths, self.pace)?;
        for root in holders {
            let file = platform::lockable_folder(&root.folder.dir, ".").at(root.path.display())?;
            let attempt = if reach == Reach::WholeRoots { File::try_lock } else { File::try_lock_shared };
            wait_for_lock(|| attempt(&file), self.pace)?;
            claim.roots.push(file);
        }
        Ok(claim)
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
            let spots = entries.iter().map(|entry| entry.spot.path.as_path());
            let paths: Vec<PathBuf> = match reach {
                Reach::Entries => spots.map(Into::into).collect(),
                Reach::WholeRoots => spots.filter_map(|path| Some(roots.outermost(path)?.path.clone())).collect(),
            };
            let claim = self.claim_paths(reach, &paths)?;
            entries = locate()?;
            let covered = |path: &Path| paths.iter().any(|claimed| path.starts_with(claimed));
            if entries.iter().all(|entry| covered(&entry.spot.path)) {
                return Ok((entries, claim));
            }
        }
    }
}

/// Polls an advisory file lock. A disk without such locks leaves only this server's own claims.
pub(super) fn wait_for_lock(attempt: impl Fn() -> Result<(), TryLockError>, pace: &Pace) -> Outcome<()> {
    while let Err(TryLockError::WouldBlock) = attempt() {
        pace.check()?;
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
