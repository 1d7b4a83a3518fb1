//! What the workspace remembers of hard links between calls.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use cap_std::fs::Metadata;
use parking_lot::Mutex;

/// How many times longer than a search took its result is used. A new link outdates an index at once. So for an index
/// this only bounds how long a folder that someone moved into a root goes unnoticed.
pub(super) const LIFETIME_FACTOR: u32 = 100;

/// Files that have several names, each by one of them.
pub(super) type LinkedFiles = Vec<(PathBuf, Metadata)>;

#[derive(Default)]
pub(crate) struct LinkCache {
    pub(super) index: Mutex<Option<LinkIndex>>,
    /// The linked files in large hidden folders, and until when each list is used.
    pub(super) in_large_folders: Mutex<HashMap<PathBuf, (Instant, LinkedFiles)>>,
}

pub(super) struct LinkIndex {
    pub began: SystemTime,
    pub began_at: Instant,
    pub expires: Instant,
    /// By device and inode.
    pub names: HashMap<(u64, u64), Vec<Box<Path>>>,
}
