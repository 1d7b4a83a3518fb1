//! Rules out text that cannot hold a term in any letter case, several times faster than a regex does.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Keeps the work at each place small, whatever the term and the text.
const LONGEST: usize = 16;

/// A stretch of ASCII that every match holds, in some case.
#[derive(Clone)]
pub(super) struct Sieve(Vec<u8>);

impl Sieve {
    /// `None` if the term has no stretch that would rule much out.
    pub(super) fn new(term: &str) -> Option<Self> {
        let stretch = term.split(|c| !stays_ascii(c)).max_by_key(|stretch| stretch.len())?;
        (stretch.len() >= 3).then(|| Self(stretch.bytes().take(LONGEST).collect()))
    }

    pub(super) fn passes(&self, text: &[u8]) -> bool {
        dispatch!(Level::new(), simd => holds(simd, text, &self.0))
    }
}

/// The Kelvin sign is a `k` too, and the long s an `s`.
fn stays_ascii(c: char) -> bool {
    c.is_ascii() && !matches!(c.to_ascii_lowercase(), 'k' | 's')
}

/// Tries three of the stretch's bytes at 64 places at once, and all of it only where those fit.
#[inline(always)]
#[expect(clippy::indexing_slicing, reason = "a window holds a whole stretch at each of its 64 places")]
fn holds<S: Simd>(simd: S, mut text: &[u8], stretch: &[u8]) -> bool {
    let probes = [0, stretch.len() / 2, stretch.len() - 1].map(|at| (at % LONGEST, stretch[at] | 0x20));
    while let Some(window) = text.first_chunk::<{ 64 + LONGEST }>() {
        let mut places = u64::MAX;
        for (at, byte) in probes {
            places &= (u8x64::from_slice(simd, &window[at..at + 64]) | 0x20).simd_eq(byte).to_bitmask();
        }
        while places != 0 {
            if window[places.trailing_zeros() as usize..][..stretch.len()].eq_ignore_ascii_case(stretch) {
                return true;
            }
            places &= places - 1;
        }
        text = &text[64..];
    }
    text.windows(stretch.len()).any(|place| place.eq_ignore_ascii_case(stretch))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use regex::Regex;

    use super::*;

    #[test]
    fn no_other_ascii_has_a_case_outside_ascii() {
        let ascii: String = ('\0'..='\x7f').filter(|c| stays_ascii(*c)).collect();
        assert!(
            !Regex::new(&format!("(?i)[{}]", regex::escape(&ascii)))
                .unwrap()
                .is_match(&String::from_iter('\u{80}'..=char::MAX))
        );
    }

    #[test]
    fn a_term_is_found_at_every_place_and_in_its_odd_cases() {
        let sieve = Sieve::new("spin_lock_bh").unwrap();
        for (before, after) in (0..200).flat_map(|before| [(before, 0), (before, 90)]) {
            let text = |term| format!("{}{term}{}", " ".repeat(before), " ".repeat(after));
            assert!(sieve.passes(text("\u{17f}Pin_LOc\u{212a}_bh").as_bytes()), "{before}, {after}");
            assert!(!sieve.passes(text("spin\x7flock_bh").as_bytes()), "{before}, {after}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_agrees_with_a_plain_search(term in "[aB@`]{3,6}|[aB]{17}", mut text in "[abAB@`é]{0,300}", plants: bool) {
            if plants {
                text.insert_str(text.floor_char_boundary(text.len() / 2), &term.to_uppercase());
            }
            let start = &term[..term.len().min(LONGEST)];
            let expected = text.to_lowercase().contains(&start.to_lowercase());
            prop_assert_eq!(Sieve::new(&term).unwrap().passes(text.as_bytes()), expected);
        }
    }
}
