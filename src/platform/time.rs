//! Converts the times in a file's metadata.

use std::time::{Duration, SystemTime};

/// From seconds and nanoseconds since 1970.
pub(crate) fn time_at((seconds, nanoseconds): (i64, i64)) -> SystemTime {
    let epoch = SystemTime::UNIX_EPOCH;
    let whole = Duration::from_secs(seconds.unsigned_abs());
    let second = if seconds < 0 {
        epoch.checked_sub(whole)
    } else {
        epoch.checked_add(whole)
    };
    second
        .and_then(|second| second.checked_add(Duration::from_nanos(nanoseconds.unsigned_abs())))
        .unwrap_or(epoch)
}
