//! How far the search for secret values has come. Calls and the searching thread share this.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use crate::authz::Boundary;
use crate::platform::EntryWatch;
use crate::workspace::roots::Roots;

pub(super) struct ValueScan {
    pub roots: Arc<Roots>,
    pub boundary: Arc<Boundary>,
    /// Held while the values are brought up to date, so that no call overtakes that.
    pub top: Mutex<Top>,
    /// Since when that has been under way, if there is anything to do.
    pub busy_since: Mutex<Option<Instant>>,
    pub watch: Mutex<Option<EntryWatch>>,
    /// When the thread is to search again. `None` while it does.
    pub next_search: Mutex<Option<Instant>>,
}

/// The latest search of the top of the roots.
#[derive(Default)]
pub(super) struct Top {
    /// Those that the roots had. It is empty if they must be searched again.
    pub identities: Vec<(u64, u64)>,
    /// Without a watch, when they must be searched again.
    pub expires: Option<Instant>,
}
