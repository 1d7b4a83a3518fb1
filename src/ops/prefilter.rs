//! Rules out text that cannot hold a term in any letter case, several times faster than a regex does.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Keeps the work at each place small, whatever the term and the text.
const LONGEST: usize = 16;

/// The part of a term around a stretch of ASCII that every match holds, in some case.
#[derive(Clone)]
pub(super) struct Prefilter {
    before: Vec<u8>,
    /// The stretch and what follows it.
    onward: Vec<u8>,
    /// Three of the stretch's bytes with their places, the same in either case.
    probes: [(usize, u8); 3],
}

#[expect(
    clippy::indexing_slicing,
    reason = "the stretch is in the term, and a window holds it at each of 64 places"
)]
impl Prefilter {
    /// `None` if the term has no stretch that would rule much out.
    pub(super) fn new(term: &str) -> Option<Self> {
        let stretch = term.split(|c| !stays_ascii(c)).max_by_key(|stretch| stretch.len())?;
        let length = Some(stretch.len().min(LONGEST)).filter(|length| *length >= 3)?;
        let (before, onward) = term.as_bytes().split_at(term.find(stretch)?);
        Some(Self {
            before: before[before.len().saturating_sub(LONGEST)..].into(),
            onward: onward[..onward.len().min(2 * LONGEST)].into(),
            probes: [0, length / 2, length - 1].map(|at| (at, onward[at] | 0x20)),
        })
    }

    pub(super) fn passes(&self, text: &[u8]) -> bool {
        dispatch!(Level::new(), simd => self.sift(simd, text))
    }

    /// Tries the probes at 64 places at once, and the rest only where they fit.
    #[inline(always)]
    fn sift<S: Simd>(&self, simd: S, text: &[u8]) -> bool {
        let probes = self.probes.map(|(at, byte)| (at % LONGEST, u8x64::splat(simd, byte)));
        let mut from = 0;
        while let Some(window) = text[from..].first_chunk::<{ 64 + LONGEST }>() {
            let mut places = u64::MAX;
            for (at, byte) in probes {
                places &= (u8x64::from_slice(simd, &window[at..at + 64]) | 0x20)
                    .simd_eq(byte)
                    .to_bitmask();
            }
            while places != 0 {
                if self.fits(text, from + places.trailing_zeros() as usize) {
                    return true;
                }
                places &= places - 1;
            }
            from += 64;
        }
        let is_probed = |place: usize| {
            self.probes
                .iter()
                .all(|(at, byte)| text.get(place + at).is_some_and(|found| found | 0x20 == *byte))
        };
        (from..text.len()).any(|place| is_probed(place) && self.fits(text, place))
    }

    fn fits(&self, text: &[u8], place: usize) -> bool {
        let (before, onward) = text.split_at(place);
        may_agree(self.onward.iter().zip(onward)) && may_agree(self.before.iter().rev().zip(before.iter().rev()))
    }
}

/// Only a difference within ASCII rules a match out. After any other, the bytes may no longer line up.
fn may_agree<'a>(mut pairs: impl Iterator<Item = (&'a u8, &'a u8)>) -> bool {
    let differing = pairs.find(|(wanted, found)| !(wanted.is_ascii() && wanted.eq_ignore_ascii_case(found)));
    differing.is_none_or(|(wanted, found)| !(wanted | found).is_ascii())
}

/// The Kelvin sign is a `k` too, and the long s an `s`.
fn stays_ascii(c: char) -> bool {
    c.is_ascii() && !matches!(c.to_ascii_lowercase(), 'k' | 's')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use regex::Regex;

    use super::*;
    use crate::platform::vector_levels;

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
        let prefilter = Prefilter::new("spin_lock_bh").unwrap();
        for (level, before) in vector_levels().flat_map(|level| (0..200).map(move |before| (level, before))) {
            let passes = |term| {
                let texts = [0, 90].map(|after| format!("{}{term}{}", " ".repeat(before), " ".repeat(after)));
                texts.map(|text| dispatch!(level, simd => prefilter.sift(simd, text.as_bytes())))
            };
            assert_eq!(passes("\u{17f}Pin_LOc\u{212a}_bh"), [true; 2], "{level:?}, {before}");
            for other in ["spin\x7flock_bh", "spin_lock_irq", "pin_lock_bh"] {
                assert_eq!(
                    passes(other),
                    [before == 0 && other.starts_with('p'); 2],
                    "{level:?}, {before}"
                );
            }
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_passes_whatever_the_regex_would_find(
            term in "[ak\u{212a}sſ@éÉİ]{0,20}[aB@`]{3,20}[aBk\u{212a}sſéẞ]{0,20}",
            around in ["[abAB@`é]{0,150}"; 2],
            cases: u64,
        ) {
            let alike = |c: char| {
                let regex = Regex::new(&format!("(?i){c}")).unwrap();
                Vec::from_iter("aAbB@`kK\u{212a}sSſéÉİßẞ".chars().filter(|other| regex.is_match(&other.to_string())))
            };
            let respelt = term.chars().zip(0..).map(|(c, at)| {
                let alike = alike(c);
                alike[cases.rotate_right(at) as usize % alike.len()]
            });
            let text = around.join(&String::from_iter(respelt));
            prop_assert!(Prefilter::new(&term).unwrap().passes(text.as_bytes()));
        }
    }
}
