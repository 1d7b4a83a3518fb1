//! Times in flags: `--since` and `--until` take a time, a date or an age, and `--expires` a length of time.

use std::ops::RangeInclusive;

use clap::Args;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp, civil::Time};

use crate::base::failure::Error;

const EXPECTED: &str =
    "expected a time such as 2026-03-14T09:15:00Z, a date such as 2026-03-14, or an age such as 90m, 2h, 7d or 3mo";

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

/// A date stands for its first moment.
pub(crate) fn since(text: &str) -> Result<Timestamp, &'static str> {
    parse(text.trim(), Time::MIN)
}

/// A date stands for its last moment.
pub(crate) fn until(text: &str) -> Result<Timestamp, &'static str> {
    parse(text.trim(), Time::MAX)
}

fn parse(text: &str, time_of_day: Time) -> Result<Timestamp, &'static str> {
    if let Ok(pieces) = Pieces::parse(text) {
        return match (pieces.time(), pieces.offset()) {
            (None, _) => Offset::UTC
                .to_timestamp(pieces.date().to_datetime(time_of_day))
                .map_err(|_| EXPECTED),
            (Some(_), None) => Err("the time has no zone: add Z for UTC, or an offset such as +01:00"),
            (Some(_), Some(_)) => text.parse().map_err(|_| EXPECTED),
        };
    }
    // jiff would read `02:30:00` as an age, but a person means a time of day by it.
    let age = text
        .parse::<Span>()
        .ok()
        .filter(|_| !text.contains(':'))
        .ok_or(EXPECTED)?;
    from_now(age.abs().negate()).ok_or("that is too long ago")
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

fn from_now(span: Span) -> Option<Timestamp> {
    Timestamp::now()
        .to_zoned_datetime(TimeZone::UTC)
        .checked_add(span)
        .ok()
        .map(|then| then.timestamp())
}
