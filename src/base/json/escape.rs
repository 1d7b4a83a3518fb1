//! Escapes the inside of a JSON string 32 bytes at a time, and counts what that would add.

#![expect(
    clippy::indexing_slicing,
    reason = "a block's buffer holds its longest escaped form, and a byte of marks indexes a table of 256"
)]

use std::io::{self, Write};

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16, u8x32, u8x64};

const STEP: usize = 32;
const BLOCK: usize = 8 * STEP;

/// The letter that stands for a control character, or 0 if it has none.
const LETTERS: [u8; 16] = *b"\0\0\0\0\0\0\0\0btn\0fr\0\0";

/// For each choice among 8 bytes, the shuffle that puts a ninth before each chosen one.
static SPREADS: [[u8; 16]; 256] = {
    let mut table = [[8; 16]; 256];
    let mut next = 0_usize;
    while next < 256 * 8 {
        let marks = next / 8;
        let at = next % 8;
        table[marks][at + (marks % (2 << at)).count_ones() as usize] = at as u8;
        next += 1;
    }
    table
};

/// Escapes all that is written to it. The text may be cut anywhere, as only ASCII is escaped.
pub(super) struct Escaping<W>(pub W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        dispatch!(Level::new(), simd => write_blocks(simd, text, &mut self.0)).map(|()| text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[inline(always)]
fn write_blocks<S: Simd>(simd: S, text: &[u8], out: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 6 * BLOCK];
    for block in text.chunks(BLOCK) {
        let (steps, rest) = block.as_chunks();
        let mut end = 0;
        for step in steps {
            end += escape_vector(simd, step, &mut buffer[end..]);
        }
        end += escape_bytes(rest, &mut buffer[end..]);
        out.write_all(&buffer[..end])?;
    }
    Ok(())
}

/// Writes the escaped bytes to `buffer` and returns their length, as does [`escape_bytes`].
#[inline(always)]
fn escape_vector<S: Simd>(simd: S, step: &[u8; STEP], buffer: &mut [u8]) -> usize {
    let bytes = u8x32::load_array_ref(simd, step);
    let letters = u8x32::block_splat(u8x16::load_array(simd, LETTERS)).swizzle_dyn_within_blocks(bytes.min(15));
    let is_control = bytes.simd_lt(0x20);
    let lettered = is_control.select(letters, bytes);
    if lettered.simd_eq(0).any_true() {
        return escape_bytes(step, buffer);
    }
    let marks = (is_control | bytes.simd_eq(b'"') | bytes.simd_eq(b'\\'))
        .to_bitmask()
        .to_le_bytes();
    let buffer = &mut buffer[..2 * STEP];
    let mut end = 0;
    for (eight, marks) in lettered.as_array().as_chunks::<8>().0.iter().zip(marks) {
        let mut source = [b'\\'; 16];
        source[..8].copy_from_slice(eight);
        let spread = u8x16::load_array(simd, source).swizzle_dyn_within_blocks(SPREADS[usize::from(marks)]);
        spread.store_slice(&mut buffer[end..end + 16]);
        end += 8 + marks.count_ones() as usize;
    }
    end
}

fn escape_bytes(bytes: &[u8], buffer: &mut [u8]) -> usize {
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    bytes.iter().fold(0, |end, &byte| {
        let (escaped, length) = match (byte, LETTERS[usize::from(byte.min(15))]) {
            (b'"' | b'\\', _) => ([b'\\', byte, 0, 0, 0, 0], 2),
            (0x20.., _) => ([byte, 0, 0, 0, 0, 0], 1),
            (_, 0) => ([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)], 6),
            (_, letter) => ([b'\\', letter, 0, 0, 0, 0], 2),
        };
        buffer[end..end + 6].copy_from_slice(&escaped);
        end + length
    })
}

/// How many bytes of a text get each kind of escape.
#[derive(Default)]
pub(super) struct EscapeCounts {
    /// Quotes and backslashes.
    pub quoted: usize,
    /// Such as `\n`.
    pub lettered: usize,
    /// Such as `\u0000`.
    pub numbered: usize,
}

impl EscapeCounts {
    pub(super) fn of(text: &str) -> Self {
        let (steps, rest) = text.as_bytes().as_chunks();
        let mut last = [b' '; 64];
        last[..rest.len()].copy_from_slice(rest);
        dispatch!(Level::new(), simd => Self::default().count(simd, steps).count(simd, &[last]))
    }

    #[inline(always)]
    fn count<S: Simd>(mut self, simd: S, steps: &[[u8; 64]]) -> Self {
        for step in steps {
            let bytes = u8x64::load_array_ref(simd, step);
            let lettered = ((bytes - 8).simd_lt(6) & bytes.simd_ne(11)).to_bitmask();
            self.quoted += (bytes.simd_eq(b'"') | bytes.simd_eq(b'\\')).to_bitmask().count_ones() as usize;
            self.lettered += lettered.count_ones() as usize;
            self.numbered += (bytes.simd_lt(0x20).to_bitmask() & !lettered).count_ones() as usize;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::platform::vector_levels;

    #[test]
    fn every_byte_is_escaped_and_counted_alike_with_any_vector_instructions() {
        for (level, byte) in vector_levels().flat_map(|level| (0..=255).map(move |byte| (level, byte))) {
            // Thinning out, so that the byte meets many places and neighbours.
            let text: [u8; 4 * 64] = std::array::from_fn(|at| if at % (1 + at / 32) == 0 { byte } else { b'a' });
            let mut expected = [0; 6 * BLOCK];
            let mut escaped = Vec::new();
            let length = escape_bytes(&text, &mut expected);
            dispatch!(level, simd => write_blocks(simd, &text, &mut escaped)).unwrap();
            assert_eq!(escaped, expected[..length], "{level:?}, {byte}");
            let counted = dispatch!(level, simd => EscapeCounts::default().count(simd, text.as_chunks().0));
            assert_eq!(
                text.len() + counted.quoted + counted.lettered + 5 * counted.numbered,
                length,
                "{level:?}, {byte}"
            );
        }
    }
}
