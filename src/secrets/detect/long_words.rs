//! Finds the long words of a text, which are the only places where a token can be.
//!
//! It classifies 64 bytes at once, so that ordinary text and code are passed over at several gigabytes a second.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Every built-in rule's match has this many word bytes in a row.
const MIN_WORD_BYTES: usize = 20;

/// Calls `visit` with each run of at least 20 letters, digits and `-./:_+~=%`, in order.
pub(in crate::secrets) fn for_each_long_word(text: &[u8], visit: &mut dyn FnMut(Range<usize>)) {
    dispatch!(Level::new(), simd => scan(simd, text, visit));
}

#[inline(always)]
fn scan<S: Simd>(simd: S, text: &[u8], visit: &mut dyn FnMut(Range<usize>)) {
    let (chunks, rest) = text.as_chunks::<64>();
    let mut last = [b' '; 64];
    last.split_at_mut(rest.len()).0.copy_from_slice(rest);
    // How many word bytes the chunks so far end with.
    let mut carried = 0;
    let mut offset = 0;
    for chunk in chunks.iter().chain([&last]) {
        let mask = word_bytes(simd, chunk);
        if mask == u64::MAX {
            carried += 64;
            offset += 64;
            continue;
        }
        let leading = mask.trailing_ones() as usize;
        if carried + leading >= MIN_WORD_BYTES {
            visit(offset - carried..offset + leading);
        }
        carried = mask.leading_ones() as usize;
        let inner = mask & (u64::MAX << leading) & (u64::MAX >> carried);
        let mut starts = starts_of_long_runs(inner);
        while starts != 0 {
            let start = starts.trailing_zeros() as usize;
            let end = start + (inner >> start).trailing_ones() as usize;
            visit(offset + start..offset + end);
            starts &= u64::MAX << end;
        }
        offset += 64;
    }
}

/// A bit for each byte that can be part of a word.
#[inline(always)]
fn word_bytes<S: Simd>(simd: S, chunk: &[u8; 64]) -> u64 {
    let bytes = u8x64::from_slice(simd, chunk);
    let letters = ((bytes | 0x20) - b'a').simd_le(b'z' - b'a');
    let digits_and_dots = (bytes - b'-').simd_le(b':' - b'-');
    let joiners = bytes.simd_eq(b'_') | bytes.simd_eq(b'+') | bytes.simd_eq(b'~');
    (letters | digits_and_dots | joiners | bytes.simd_eq(b'=') | bytes.simd_eq(b'%')).to_bitmask()
}

/// The bits from which on 20 bits are set.
#[inline(always)]
fn starts_of_long_runs(mask: u64) -> u64 {
    let two = mask & (mask >> 1);
    let four = two & (two >> 2);
    let eight = four & (four >> 4);
    let sixteen = eight & (eight >> 8);
    sixteen & (four >> 16)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn it_finds_the_words_that_a_regex_does(text in "([a-zA-Z0-9_+~=%:./-]{0,90}[ ,;@`{é\n\\[]){0,8}[a-z]{0,30}") {
            let regex = regex::Regex::new("[a-zA-Z0-9_+~=%:./-]{20,}").unwrap();
            let expected = Vec::from_iter(regex.find_iter(&text).map(|word| word.range()));
            for level in crate::platform::vector_levels() {
                let mut found = Vec::new();
                dispatch!(level, simd => scan(simd, text.as_bytes(), &mut |word| found.push(word)));
                prop_assert_eq!(&found, &expected);
            }
        }
    }
}
