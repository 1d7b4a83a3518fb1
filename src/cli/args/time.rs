//! Times in flags: `--since` and `--until` take a time, a date or an age, and `--expires` a length of time.

use std::ops::RangeInclusive;

use clap::Args;
use jiff::{Span, Timestamp};

use crate::base::failure::Error;
use crate::base::times::{from_now, since, until};

// Both ends are included.
#[derive(Args, Clone, Copy)]
pub(crate) struct Period {
    /// From this time (2026-03-14T09:15:00Z), day in UTC (2026-03-14) or age (90m, 2h, 7d) on
    #[arg(long, value_name = "WHEN", value_parser = since)]
    pub since: Option<Timestamp>,
    /// Up to this time or age, or to the end of this day
    #[arg(long, value_name = "WHEN", value_parser = until)]
    pub until: Option<Timestamp>,
}

impl Period {
    /// Rejects ends that are the wrong way round. They would match nothing, which looks like an answer.
    pub(crate) fn range(self) -> Result<RangeInclusive<Timestamp>, Error> {
        let since = self.since.unwrap_or(Timestamp::MIN);
        let until = self.until.unwrap_or(Timestamp::MAX);
        if since > until {
            return Err(Error::new(format!(
                "--since ({since:.0}) is later than --until ({until:.0}). Swap them."
            )));
        }
        Ok(since..=until)
    }
}

/// The end of a length of time that starts now.
#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    pub end: Timestamp,
    /// Its minutes were written `M`, which elsewhere often means months.
    pub may_mean_months: bool,
}

pub(crate) fn expiry(text: &str) -> Result<Expiry, &'static str> {
    let expected = "expected a length of time with its unit, such as 90m, 12h, 30d or 3mo";
    let span = text
        .to_ascii_lowercase()
        .parse()
        .ok()
        .filter(Span::is_positive)
        .ok_or(expected)?;
    let has_capital_m = text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M");
    // ISO 8601 tells the two apart: P3M and PT3M.
    let may_mean_months = has_capital_m && !text.contains(['P', 'p']);
    Ok(Expiry {
        end: from_now(span).ok_or(expected)?,
        may_mean_months,
    })
}

/// As [`expiry`], but the length may be zero, which needs no unit.
pub(crate) fn overlap(text: &str) -> Result<Expiry, &'static str> {
    if text == "0" || text.parse().is_ok_and(|span: Span| span.is_zero()) {
        return Ok(Expiry {
            end: Timestamp::now(),
            may_mean_months: false,
        });
    }
    expiry(text).map_err(|_| "expected 0, or a length of time with its unit, such as 90m, 12h or 7d")
}
