//! Undo: a store for the files that commits displace, and the commit that restores them.
//!
//! While a commit runs, `capacity` decides what the `store` can keep, and has `inventory` evict older entries.
//! To undo calls, `rewind` works out what each path held before them, `restore` turns that into authorized changes,
//! and `rebuild` stages them. `set_aside` stores the work of a job that could not be committed.
//! `entry_points` has the methods that tools and the command line call.

mod caches;
mod capacity;
mod entry_points;
mod inventory;
mod rebuild;
mod report;
mod restore;
mod rewind;
mod set_aside;
mod store;

pub(crate) use caches::Caches;
pub(crate) use capacity::Retention;
pub(crate) use report::{Reason, Restoration};
pub(crate) use restore::{Diffs, Undo};
pub(crate) use set_aside::SetAside;
pub(crate) use store::{KeptCall, Store};
