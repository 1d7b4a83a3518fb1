//! Keeps this server's changes apart, so that what was authorized is still true when it is committed.
//!
//! Without this, one call could rename `a` to `.git` while another writes `a/hooks/x`, and each
//! would be allowed on its own.

use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::base::control::CallControl;
use crate::base::failure::Outcome;
use crate::policy::fold;

/// Claims on paths, in order of arrival. A claim covers all that lies below its paths.
#[derive(Default)]
pub(super) struct Claims {
    queue: Mutex<Queue>,
    released: Condvar,
}

#[derive(Default)]
struct Queue {
    tickets: u64,
    claims: Vec<(u64, Vec<PathBuf>)>,
}

pub(in crate::trusted) struct Claim<'a> {
    claims: &'a Claims,
    ticket: u64,
    /// Locks on the roots, which other servers on the same roots respect.
    pub(super) roots: Vec<File>,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::trusted) enum Reach {
    Entries,
    /// For renaming a folder, which changes the path of everything in it.
    WholeRoots,
}

impl Claims {
    pub(super) fn claim(&self, paths: &[PathBuf], control: &CallControl) -> Outcome<Claim<'_>> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| fold(&path.to_string_lossy()).into()).collect();
        let overlaps = |other: &PathBuf| {
            paths
                .iter()
                .any(|path| path.starts_with(other) || other.starts_with(path))
        };
        let claim = {
            let mut queue = self.queue.lock();
            queue.tickets += 1;
            let ticket = queue.tickets;
            queue.claims.push((ticket, paths.clone()));
            Claim {
                claims: self,
                ticket,
                roots: Vec::new(),
            }
        };
        let mut queue = self.queue.lock();
        while queue
            .claims
            .iter()
            .any(|(ticket, others)| *ticket < claim.ticket && others.iter().any(overlaps))
        {
            control.check()?;
            self.released.wait_for(&mut queue, Duration::from_millis(50));
        }
        drop(queue);
        Ok(claim)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.roots.clear();
        self.claims
            .queue
            .lock()
            .claims
            .retain(|(ticket, _)| *ticket != self.ticket);
        self.claims.released.notify_all();
    }
}
