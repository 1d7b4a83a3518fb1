//! Rules out text that cannot hold a term in any letter case, before the regex engine sees it.
//!
//! It compares three bytes at 64 positions at once. The engine alone takes about half as long again.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Keeps the work at each position small, whatever the term and the text.
const MAX_RUN_BYTES: usize = 16;
const WINDOW_BYTES: usize = 64 + MAX_RUN_BYTES;

/// The part of a term around a run of ASCII characters that every match holds, in some case.
#[derive(Clone)]
pub(super) struct Prefilter {
    before: Vec<u8>,
    /// The run and what follows it.
    from_run: Vec<u8>,
    /// Three of the run's bytes with their offsets, the same in either case.
    probes: [(usize, u8); 3],
}

#[expect(
    clippy::indexing_slicing,
    reason = "the run is in the term, and a window holds it at each of 64 positions"
)]
impl Prefilter {
    /// `None` if the term has no run that would rule much out.
    pub(super) fn new(term: &str) -> Option<Self> {
        let run = term.split(|c| !stays_ascii(c)).max_by_key(|run| run.len())?;
        let length = Some(run.len().min(MAX_RUN_BYTES)).filter(|length| *length >= 3)?;
        let (before, from_run) = term.as_bytes().split_at(term.find(run)?);
        Some(Self {
            before: before[before.len().saturating_sub(MAX_RUN_BYTES)..].into(),
            from_run: from_run[..from_run.len().min(2 * MAX_RUN_BYTES)].into(),
            probes: [0, length / 2, length - 1].map(|at| (at, from_run[at] | 0x20)),
        })
    }

    pub(super) fn passes(&self, text: &[u8]) -> bool {
        dispatch!(Level::new(), simd => self.scan(simd, text))
    }

    /// Tries the probes at 64 positions at once, and the rest only where they fit.
    #[inline(always)]
    fn scan<S: Simd>(&self, simd: S, text: &[u8]) -> bool {
        let probes = self
            .probes
            .map(|(at, byte)| (at % MAX_RUN_BYTES, u8x64::splat(simd, byte)));
        let mut from = 0;
        while let Some(window) = text[from..].first_chunk() {
            if self.fits_any(text, from, probed(simd, window, probes)) {
                return true;
            }
            from += 64;
        }
        // Most files are short, so their ends are worth vector instructions too.
        while from < text.len() {
            let rest = &text[from..];
            let mut window = [0; WINDOW_BYTES];
            window[..rest.len()].copy_from_slice(rest);
            let in_text = u64::MAX >> 64_usize.saturating_sub(rest.len());
            if self.fits_any(text, from, probed(simd, &window, probes) & in_text) {
                return true;
            }
            from += 64;
        }
        false
    }

    #[inline(always)]
    fn fits_any(&self, text: &[u8], from: usize, mut positions: u64) -> bool {
        while positions != 0 {
            if self.fits(text, from + positions.trailing_zeros() as usize) {
                return true;
            }
            positions &= positions - 1;
        }
        false
    }

    fn fits(&self, text: &[u8], position: usize) -> bool {
        let (before, from_run) = text.split_at(position);
        may_match(self.from_run.iter().zip(from_run)) && may_match(self.before.iter().rev().zip(before.iter().rev()))
    }
}

/// A bit for each of the first 64 positions at which all the probes fit.
#[inline(always)]
#[expect(clippy::indexing_slicing, reason = "a probe's offset is less than the longest run")]
fn probed<S: Simd>(simd: S, window: &[u8; WINDOW_BYTES], probes: [(usize, u8x64<S>); 3]) -> u64 {
    let mut positions = u64::MAX;
    for (at, byte) in probes {
        positions &= (u8x64::from_slice(simd, &window[at..at + 64]) | 0x20)
            .simd_eq(byte)
            .to_bitmask();
    }
    positions
}

/// Only a difference within ASCII rules a match out. After any other, the bytes may no longer line up.
fn may_match<'a>(mut pairs: impl Iterator<Item = (&'a u8, &'a u8)>) -> bool {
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
                texts.map(|text| dispatch!(level, simd => prefilter.scan(simd, text.as_bytes())))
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
