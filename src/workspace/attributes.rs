//! An entry's mode, owner and time, in the form that the journal and the sandbox's helper are given.

use std::time::SystemTime;

use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use crate::platform;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attributes {
    pub mode: u32,
    pub owner: (u32, u32),
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

impl Attributes {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            mode: platform::mode(metadata) & 0o7777,
            owner: platform::owner(metadata),
            modified: platform::modified(metadata),
        }
    }

    /// The present time, in the form of `modified`.
    pub(crate) fn now() -> (i64, i64) {
        let now = jiff::Timestamp::now();
        (now.as_second(), now.subsec_nanosecond().into())
    }

    pub(crate) fn modified_time(&self) -> SystemTime {
        platform::time_at(self.modified)
    }

    /// Only root's commands see true owners, or can change them.
    pub(crate) fn has_other_rights(&self, other: &Self) -> bool {
        self.mode != other.mode || (self.owner != other.owner && platform::is_root())
    }

    pub(crate) fn differs_from(&self, other: &Self) -> bool {
        self.has_other_rights(other) || self.modified != other.modified
    }
}
