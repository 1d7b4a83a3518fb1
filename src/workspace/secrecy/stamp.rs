//! Tells from its metadata that an entry has not changed.

use std::time::{Duration, SystemTime};

use cap_std::fs::Metadata;

use crate::platform;
use crate::workspace::handle::identity;

/// Two equal stamps mean equal contents, if the earlier one was settled when it was taken.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Stamp {
    identity: (u64, u64),
    size: u64,
    changed: SystemTime,
}

impl Stamp {
    pub(super) const CLOCK_TICK: Duration = Duration::from_millis(20);

    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            identity: identity(metadata),
            size: metadata.len(),
            changed: platform::change_time(metadata),
        }
    }

    /// Whether any change after `time` gives another stamp. Two changes can share one time for a clock tick, or for 2 s
    /// on disks that count whole seconds.
    pub(crate) fn is_settled_at(&self, time: SystemTime) -> bool {
        let since_epoch = self.changed.duration_since(SystemTime::UNIX_EPOCH);
        let is_whole = since_epoch.is_ok_and(|since| since.subsec_nanos() == 0);
        let resolution = Self::CLOCK_TICK + Duration::from_secs(if is_whole { 2 } else { 0 });
        time.duration_since(self.changed).is_ok_and(|age| age > resolution)
    }
}
