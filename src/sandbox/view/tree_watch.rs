//! A log of the paths that changed in the roots, whoever changed them. A scan then skips the folders in which nothing
//! did, and a running command learns what to catch up with.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::platform::{self, EntryWatch, Interest, WatchEvent};

const MAX_LOGGED: usize = 32 << 10;

#[derive(Default)]
pub(super) struct TreeWatch(Mutex<State>);

#[derive(Default)]
struct State {
    watch: Option<EntryWatch>,
    log: VecDeque<PathBuf>,
    /// The position of the log's first path.
    first: u64,
    /// When the latest change was learnt of.
    changed: Option<SystemTime>,
}

/// A point in the log.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position(u64);

pub(super) type Changes = BTreeSet<PathBuf>;

/// Whether one of `paths` is `top` or lies in it.
pub(super) fn has_any_in(paths: &BTreeSet<PathBuf>, top: &Path) -> bool {
    let mut later = paths.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    later.next().is_some_and(|next| next.starts_with(top))
}

impl TreeWatch {
    /// Call this before reading the folder. Returns whether its changes will be logged.
    pub(super) fn add(&self, folder: &Path) -> bool {
        let State { watch, changed, .. } = &mut *self.0.lock();
        *watch = watch.take().or_else(|| EntryWatch::new(Interest::Changes));
        let Some(watch) = watch.as_mut().filter(|_| platform::is_on_local_disk(folder)) else {
            return false;
        };
        let count = watch.count();
        let is_added = watch.add(folder).is_ok();
        // A folder that was not watched before may have changed just now.
        if watch.count() != count {
            *changed = Some(SystemTime::now());
        }
        is_added
    }

    /// Every change that was made before this call lies before the result.
    pub(super) fn position(&self) -> Position {
        let state = &mut *self.0.lock();
        for event in state.watch.as_mut().map(EntryWatch::take_events).unwrap_or_default() {
            state.changed = Some(SystemTime::now());
            match event {
                WatchEvent::File(path) | WatchEvent::Folder(path) => state.log.push_back(path),
                WatchEvent::Opened(_) | WatchEvent::Read(_) => {}
                WatchEvent::Lost => state.first += std::mem::take(&mut state.log).len() as u64 + 1,
            }
        }
        let excess = state.log.len().saturating_sub(MAX_LOGGED);
        state.log.drain(..excess);
        state.first += excess as u64;
        Position(state.first + state.log.len() as u64)
    }

    /// `None` if the log does not reach back that far.
    pub(super) fn between(&self, Position(from): Position, Position(to): Position) -> Option<Changes> {
        let state = self.0.lock();
        let later = state.log.iter().skip(from.checked_sub(state.first)? as usize);
        Some(later.take(to.checked_sub(from)? as usize).cloned().collect())
    }

    /// Whether no change that is logged was made after `time`.
    pub(super) fn is_quiet_since(&self, time: SystemTime) -> bool {
        self.0.lock().changed.is_none_or(|changed| changed < time)
    }
}
