//! A moment as a person writes it: a time, a date or an age.

use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};
use jiff::{Span, Timestamp, civil::Time};

const EXPECTED: &str =
    "expected a time such as 2026-03-14T09:15:00Z, a date such as 2026-03-14, or an age such as 90m, 2h, 7d or 3mo";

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

pub(crate) fn from_now(span: Span) -> Option<Timestamp> {
    Timestamp::now()
        .to_zoned_datetime(TimeZone::UTC)
        .checked_add(span)
        .ok()
        .map(|then| then.timestamp())
}
