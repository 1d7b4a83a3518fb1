//! Tells values that a generator drew from words, names and dates.
//!
//! The measure is the share of neighbouring characters that are odd in English and in identifiers. It is about four
//! fifths for random letters and digits, and seldom above a quarter for anything that a person made up.

/// For each letter, those that commonly follow it.
const FOLLOWERS: [&str; 26] = [
    "bcdgiklmnprstuvy",
    "aeiloruy",
    "aehiklortu",
    "aeiosu",
    "acdfglmnpqrstvwxy",
    "aeiloru",
    "aehioru",
    "aeiot",
    "abcdefglmnoprstvz",
    "eos",
    "ei",
    "adeiostuy",
    "abeiopu",
    "acdefgikostuv",
    "bcdfgiklmnprstuvw",
    "aehilortu",
    "u",
    "acdegikmnostuvy",
    "acehikloptuwy",
    "acehiorsuy",
    "abcegilmnprst",
    "aeio",
    "aehio",
    "pt",
    "ps",
    "e",
];

const MIN_UNGUESSABLE_BYTES: usize = 16;
/// A timestamp in nanoseconds has 19 digits.
const MIN_UNGUESSABLE_DIGITS: usize = 24;

/// Counts of the pairs of neighbouring bytes in a value. A pair with a separator is not counted.
#[derive(Default)]
struct Pairs {
    all: usize,
    odd: usize,
    /// Two digits that neither repeat nor count. They are ordinary in a date, and a sign of chance in a token.
    odd_digits: usize,
}

impl Pairs {
    fn of(value: &[u8]) -> Self {
        let mut pairs = Self::default();
        for (&first, &second) in value.iter().zip(value.iter().skip(1)) {
            if is_separator(first) || is_separator(second) {
                continue;
            }
            pairs.all += 1;
            if first.is_ascii_digit() && second.is_ascii_digit() {
                pairs.odd_digits += usize::from(first.abs_diff(second) > 1);
            } else {
                pairs.odd += usize::from(is_odd(first, second));
            }
        }
        pairs
    }
}

fn is_separator(byte: u8) -> bool {
    !byte.is_ascii_graphic() || matches!(byte, b'-' | b'_' | b'.' | b'/' | b':' | b',')
}

fn is_odd(first: u8, second: u8) -> bool {
    if first == second {
        return false;
    }
    if first.is_ascii_lowercase() && second.is_ascii_uppercase() {
        return true;
    }
    let followers = FOLLOWERS.get(usize::from(first.to_ascii_lowercase().wrapping_sub(b'a')));
    !followers.is_some_and(|followers| followers.as_bytes().contains(&second.to_ascii_lowercase()))
}

/// Whether `value` as a whole seems to be drawn by chance.
pub(super) fn looks_random(value: &[u8]) -> bool {
    let pairs = Pairs::of(value);
    let is_hex = value.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-');
    let odd = if is_hex && value.iter().any(u8::is_ascii_alphabetic) {
        pairs.odd + pairs.odd_digits
    } else {
        pairs.odd
    };
    // A short value has too few pairs for six odd ones to be sure, so half of them will do if nothing separates them.
    let is_short_and_odd = odd >= 4 && odd * 2 >= pairs.all && value.iter().all(u8::is_ascii_alphabetic);
    (is_short_and_odd || odd >= 6 && odd * 5 >= pairs.all * 2) && has_variety(value)
}

fn has_variety(value: &[u8]) -> bool {
    let seen = value.iter().fold(0_u128, |seen, byte| seen | 1 << (byte % 128));
    seen.count_ones() >= 6
}

/// Whether `value`, or a long part of it, seems to be drawn by chance.
pub(super) fn has_random_part(value: &[u8]) -> bool {
    let mut parts = value.split(|byte| !byte.is_ascii_alphanumeric());
    looks_random(value) || parts.any(|part| part.len() >= MIN_UNGUESSABLE_BYTES && looks_random(part))
}

/// Whether something with the shape of a token is only words or repetition. The shape is evidence already, so this
/// asks less than [`looks_random`].
pub(super) fn is_made_up(token: &[u8]) -> bool {
    let pairs = Pairs::of(token);
    let odd = pairs.odd + pairs.odd_digits;
    odd < 5 || (odd < 16 && odd * 4 < pairs.all)
}

/// Whether an agent could find `value` by trying candidates.
pub(crate) fn is_guessable(value: &[u8]) -> bool {
    if value.iter().all(u8::is_ascii_digit) {
        return value.len() < MIN_UNGUESSABLE_DIGITS || is_made_up(value);
    }
    value.len() < MIN_UNGUESSABLE_BYTES || !has_random_part(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn words_names_and_dates_are_guessable() {
        for value in [
            "autumn1987",
            "correct-horse-battery-staple",
            "MyVeryLongPassword2024!",
            "2024-01-15T10:30:00Z",
            "1700000000000000000",
            "my-app-db-prod-eu-west-1",
            "https://api.internal.example.com/v2/orders",
            "getElementsByTagNameNS",
            "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
        ] {
            assert!(is_guessable(value.as_bytes()), "{value}");
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn drawn_values_are_not(
            value in "[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9A-Za-z]{16,40}|[!-~]{24}|[0-9]{32}",
        ) {
            prop_assert!(!is_guessable(value.as_bytes()));
        }
    }
}
