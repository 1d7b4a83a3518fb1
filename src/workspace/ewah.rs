//! Reads and writes the compressed bitmaps in a split git index. The format is in git's
//! `Documentation/technical/bitmap-format`.

const WORD_BITS: usize = 64;
/// A marker word has one bit to repeat, then how many words repeat it, then how many plain words follow.
const PLAIN_WORDS_SHIFT: u32 = 33;

/// Takes a bitmap off `rest`, and returns its first `length` bits. `None` if it is damaged, or a later bit is set.
pub(super) fn take(rest: &mut &[u8], length: usize) -> Option<Vec<bool>> {
    let count = u32::from_be_bytes(*rest.split_off(..8)?.last_chunk()?) as usize;
    let words = rest.split_off(..count.checked_mul(8)?)?.as_chunks().0;
    let mut words = words.iter().copied().map(u64::from_be_bytes);
    // The position of the last marker word.
    rest.split_off(..4)?;
    let mut bits = vec![false; length];
    let mut at = 0_usize;
    while let Some(marker) = words.next() {
        let end = at.checked_add(((marker >> 1) as u32 as usize).checked_mul(WORD_BITS)?)?;
        if marker & 1 == 1 {
            bits.get_mut(at..end)?.fill(true);
        }
        at = end;
        for _ in 0..marker >> PLAIN_WORDS_SHIFT {
            let word = words.next()?;
            for bit in (0..WORD_BITS).filter(|bit| word >> bit & 1 == 1) {
                *bits.get_mut(at.checked_add(bit)?)? = true;
            }
            at = at.checked_add(WORD_BITS)?;
        }
    }
    Some(bits)
}

/// One marker word, and every bit in plain words.
pub(super) fn to_bytes(bits: &[bool]) -> Vec<u8> {
    let word = |bits: &[bool]| bits.iter().rev().fold(0, |word, bit| word << 1 | u64::from(*bit));
    let count = bits.len().div_ceil(WORD_BITS) as u32;
    let mut bytes = [bits.len() as u32, count + 1].map(u32::to_be_bytes).concat();
    bytes.extend((u64::from(count) << PLAIN_WORDS_SHIFT).to_be_bytes());
    bytes.extend(bits.chunks(WORD_BITS).map(word).flat_map(u64::to_be_bytes));
    bytes.extend(0_u32.to_be_bytes());
    bytes
}
