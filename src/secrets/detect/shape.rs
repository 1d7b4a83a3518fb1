//! Passes over the long words that are plainly names, by a count of their characters.

/// A longer word is neither a name nor a token without a literal.
const MAX_GLANCED_BYTES: usize = 256;

/// What a glance at a word's characters shows.
#[derive(PartialEq)]
pub(super) enum Shape {
    /// It may hold a token that has a literal.
    Mixed,
    /// It may also end in a token that has none.
    Random,
}

impl Shape {
    /// `None` for names such as `snake_case`, `camelCase` and `UPPER_CASE`, which are most long words.
    pub(super) fn of(word: &[u8]) -> Option<Self> {
        if word.len() > MAX_GLANCED_BYTES {
            return Some(Self::Mixed);
        }
        let mut pieces = word
            .as_rchunks()
            .1
            .iter()
            .rev()
            .chain(word.first_chunk())
            .map(Counts::of);
        let last = pieces.next()?;
        let before = pieces.next()?;
        if last.is_name() && before.is_name() && pieces.all(|piece| piece.is_name()) {
            return None;
        }
        let digits = last.digits + before.digits;
        let capitals = last.capitals + before.capitals;
        let small = last.small + before.small;
        let is_random = digits + capitals >= 5 && small + capitals >= 3;
        let has_many_words = last.underscores + before.underscores >= 4;
        Some(if is_random && !has_many_words {
            Self::Random
        } else {
            Self::Mixed
        })
    }
}

/// The characters in a piece of a word.
struct Counts {
    digits: u8,
    capitals: u8,
    small: u8,
    underscores: u8,
}

/// For each byte, a one in the byte of its class, so that one sum counts all four classes.
#[expect(clippy::indexing_slicing, reason = "a constant cannot fail at run time")]
static CLASSES: [u32; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'0'..=b'9' => 1,
            b'A'..=b'Z' => 1 << 8,
            b'a'..=b'z' => 1 << 16,
            b'_' => 1 << 24,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

impl Counts {
    #[expect(clippy::indexing_slicing, reason = "the table has every byte")]
    fn of(piece: &[u8; 16]) -> Self {
        let sum = piece
            .iter()
            .fold(0_u32, |sum, byte| sum.wrapping_add(CLASSES[usize::from(*byte)]));
        let [digits, capitals, small, underscores] = sum.to_le_bytes();
        Self {
            digits,
            capitals,
            small,
            underscores,
        }
    }

    fn is_name(&self) -> bool {
        (self.digits == 0 && self.capitals <= 3) || (self.small <= 3 && self.digits <= 5 && self.underscores > 0)
    }
}
