//! Applies a delta, which builds one object from pieces of another. The format is in git's `gitformat-pack`.

use std::io;

use super::object::{damaged, require_small};

/// The sizes of the base and of the result, with which a delta begins.
pub(super) fn take_sizes(delta: &mut &[u8]) -> Option<[u64; 2]> {
    Some([take_size(delta)?, take_size(delta)?])
}

/// A number in groups of seven bits, the lowest first.
pub(super) fn take_size(rest: &mut &[u8]) -> Option<u64> {
    let mut size = 0;
    for shift in (0..63).step_by(7) {
        let byte = *rest.split_off_first()?;
        size |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Some(size);
        }
    }
    None
}

pub(super) fn apply(base: &[u8], mut delta: &[u8]) -> io::Result<Vec<u8>> {
    let [base_size, size] = take_sizes(&mut delta).ok_or_else(damaged)?;
    let size = require_small(size)?;
    let mut result = Vec::with_capacity(size);
    while !delta.is_empty() {
        let piece = take_piece(base, &mut delta).filter(|piece| result.len() + piece.len() <= size);
        result.extend_from_slice(piece.ok_or_else(damaged)?);
    }
    if base_size == base.len() as u64 && result.len() == size {
        Ok(result)
    } else {
        Err(damaged())
    }
}

fn take_piece<'a, 'd: 'a>(base: &'a [u8], delta: &mut &'d [u8]) -> Option<&'a [u8]> {
    let instruction = *delta.split_off_first()?;
    if instruction & 0x80 == 0 {
        return delta
            .split_off(..usize::from(instruction))
            .filter(|piece| !piece.is_empty());
    }
    // Each bit of the instruction says whether one byte of the offset or the length is stored.
    let mut number = |bits: std::ops::Range<u8>| {
        let mut value = 0_usize;
        for (place, bit) in bits.enumerate() {
            if instruction & (1 << bit) != 0 {
                value |= usize::from(*delta.split_off_first()?) << (8 * place);
            }
        }
        Some(value)
    };
    let offset = number(0..4)?;
    let length = number(4..7)?;
    base.get(offset..)?.get(..if length == 0 { 0x10000 } else { length })
}
