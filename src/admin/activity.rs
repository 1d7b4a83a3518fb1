//! The latest of the log, a page at a time, and its totals.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::log::LogFolders;
use crate::audit::{Event, Filter, Found, Merge, Summary, newest_first};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;

/// A page ends after this long, however little has matched.
const MAX_SEARCH_TIME: Duration = Duration::from_millis(150);

pub(crate) struct ActivityPage<T> {
    /// Newest first.
    pub items: Vec<T>,
    /// The end of the period with which the next page begins.
    pub next_until: Option<Timestamp>,
}

/// About `max` records, each as `describe` gives it from its stream's name and itself.
pub(crate) fn latest_records<T>(
    gateway: &Builder,
    filter: &Filter,
    max: usize,
    describe: impl Fn(&str, &Event) -> T,
) -> Result<ActivityPage<T>, Error> {
    let deadline = Instant::now() + MAX_SEARCH_TIME;
    let folders = LogFolders::new(gateway, Vec::new())?;
    // No server has run yet.
    let streams = host::exists(&folders.live)
        .then(|| folders.streams())
        .transpose()?
        .unwrap_or_default();
    let mut items = Vec::new();
    let next_until = newest_first(&streams, filter, deadline, |stream, event| {
        items.push(describe(stream, event));
        if items.len() < max {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    Ok(ActivityPage {
        next_until: next_until.map_err(|error| folders.unreadable(&error))?,
        items,
    })
}

/// It reads the whole log.
pub(crate) fn summary(gateway: &Builder, filter: &Filter) -> Result<Summary, Error> {
    let folders = LogFolders::new(gateway, Vec::new())?;
    let mut summary = Summary::default();
    let passed = Merge::default().pass(&folders.streams()?, filter, |found| {
        if let Found::Record { event, .. } = found {
            summary.add(event);
        }
        Ok(())
    });
    passed.map(|()| summary).map_err(|error| folders.unreadable(&error))
}
