//! How ASCII is stored in a file: one byte a character, or two as in UTF-16.
//!
//! Every other charset that an agent can name keeps ASCII as it is. So a search in each width finds a secret whatever
//! the charset is said to be, and nothing has to guess the right one.

use std::borrow::Cow;

/// Stands for any character beyond ASCII in narrowed text.
const NOT_ASCII: u8 = 0x80;
/// No secret is shorter.
const MIN_WIDE_RUN: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Width {
    Byte,
    LittleEndian,
    BigEndian,
}

impl Width {
    /// The widths in which `bytes`, which begin at an even offset, may hold text.
    pub(super) fn possible_in(bytes: &[u8]) -> impl Iterator<Item = Self> {
        let has_nul = memchr::memchr(0, bytes).is_some();
        let wide = [Self::LittleEndian, Self::BigEndian].into_iter();
        std::iter::once(Self::Byte).chain(wide.filter(move |width| has_nul && width.has_ascii_run(bytes)))
    }

    /// Looks around each NUL and skips a run of them, so that other binary data costs little.
    fn has_ascii_run(self, bytes: &[u8]) -> bool {
        static NULS: [u8; 256] = [0; 256];
        let mut rest = bytes;
        while let Some(nul) = memchr::memchr(0, rest) {
            rest = rest.split_at(nul & !1).1;
            let run = rest.get(..2 * MIN_WIDE_RUN);
            if run.is_some_and(|run| self.units(run).all(|unit| (0x20..0x7f).contains(&unit))) {
                return true;
            }
            let step = if rest.starts_with(&NULS) { NULS.len() } else { 2 };
            rest = rest.get(step..).unwrap_or_default();
        }
        false
    }

    pub(super) fn bytes(self) -> usize {
        if self == Self::Byte { 1 } else { 2 }
    }

    fn units(self, bytes: &[u8]) -> impl Iterator<Item = u16> {
        bytes.as_chunks().0.iter().map(move |pair| match self {
            Self::BigEndian => u16::from_be_bytes(*pair),
            _ => u16::from_le_bytes(*pair),
        })
    }

    /// One byte for each character. A byte order mark becomes a line break, so that the first line has a start.
    pub(super) fn narrow(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        let narrow = |unit| match unit {
            0..0x80 => unit as u8,
            0xfeff => b'\n',
            _ => NOT_ASCII,
        };
        match self {
            Self::Byte => bytes.into(),
            _ => self.units(bytes).map(narrow).collect(),
        }
    }

    /// UTF-16 as UTF-8. Other bytes stay as they are.
    pub(super) fn decode(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Byte => bytes.into(),
            _ => String::from_utf16_lossy(&Vec::from_iter(self.units(bytes)))
                .into_bytes()
                .into(),
        }
    }

    pub(super) fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Byte => text.into(),
            Self::LittleEndian => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::BigEndian => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
