//! Sizes, dates, URLs and the order of names, as JavaScript gives them.

use std::path::Path;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub(super) fn size(bytes: u64) -> String {
    let power = bytes.checked_ilog(1024).unwrap_or(0).min(4);
    let Some(unit) = power
        .checked_sub(1)
        .and_then(|index| "KMGT".chars().nth(index as usize))
    else {
        return format!("{bytes} B");
    };
    // A half rounds up, where Rust's formatting would round it to even.
    let hundredths = (u128::from(bytes) * 200 / 1024_u128.pow(power)).div_ceil(2);
    format!("{}.{:02} {unit}B", hundredths / 100, hundredths % 100)
}

pub(super) fn date(time: Option<SystemTime>) -> String {
    let rounded = time.and_then(|time| Timestamp::try_from(time.checked_add(Duration::from_micros(500))?).ok());
    let local = rounded.unwrap_or_default().to_zoned_datetime(TimeZone::system());
    let text = local.strftime("%a %b %d %Y %H:%M:%S GMT%z (%Z)").to_string();
    text.replace("(UTC)", "(Coordinated Universal Time)")
}

pub(super) fn file_url(path: &Path) -> String {
    const ESCAPED: AsciiSet = {
        let mut set = NON_ALPHANUMERIC.union(AsciiSet::EMPTY);
        let mut plain = b"!$&'()*+,-./:;=@_".as_slice();
        while let [byte, rest @ ..] = plain {
            set = set.remove(*byte);
            plain = rest;
        }
        set
    };
    format!(
        "file://{}",
        percent_encode(path.as_os_str().as_encoded_bytes(), &ESCAPED)
    )
}

/// A Markdown code block whose fence is longer than any run of backticks in it.
pub(super) fn fenced(diff: &str) -> String {
    let longest = diff.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}diff\n{diff}{fence}\n\n")
}

/// Unicode's default order, for Latin scripts: by letters, then by accents, then lower case first.
pub(super) fn collation_key(name: &str) -> impl Ord + use<> {
    const SIGNS: &str = "\t\n\r _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$";
    let letters = name.nfd().filter(|c| !is_combining_mark(*c));
    let weight = |c: char| (SIGNS.find(c).unwrap_or(SIGNS.len()), c.is_alphanumeric(), c);
    let base: Vec<_> = letters.clone().flat_map(char::to_lowercase).map(weight).collect();
    let accents: Vec<_> = name.nfd().map(|c| is_combining_mark(c).then_some(c)).collect();
    (base, accents, Vec::from_iter(letters.map(char::is_uppercase)))
}
