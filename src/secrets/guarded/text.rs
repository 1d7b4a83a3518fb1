//! A file's bytes as text, however it was saved.

use encoding_rs::{Encoding, UTF_8};

pub(super) struct Text {
    /// It has no byte order mark, and its lines end with `\n`.
    pub string: String,
    pub is_binary: bool,
    /// The bytes are not UTF-8, and each became the character of its number.
    is_bytewise: bool,
}

impl Text {
    pub(super) fn decode(bytes: &[u8]) -> Self {
        let (encoding, mark_bytes) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let bytes = bytes.split_at(mark_bytes).1;
        let decoded = encoding.decode_without_bom_handling_and_without_replacement(bytes);
        let is_bytewise = decoded.is_none();
        let mut string: String = decoded.map_or_else(|| bytes.iter().copied().map(char::from).collect(), Into::into);
        // Dropping NULs also reads UTF-16 without a mark, and UTF-16 that a shell appended to UTF-8.
        string.retain(|character| !matches!(character, '\0' | '\u{feff}'));
        let is_control = |character: char| character.is_ascii_control() && !character.is_ascii_whitespace();
        Self {
            is_binary: string.contains(is_control),
            string: string.replace("\r\n", "\n").replace('\r', "\n"),
            is_bytewise,
        }
    }

    /// The bytes that a program gets for a part of this text.
    pub(super) fn encode(&self, value: &str) -> Vec<u8> {
        let bytewise = || value.chars().map(|character| u8::try_from(character).ok()).collect();
        self.is_bytewise
            .then(bytewise)
            .flatten()
            .unwrap_or_else(|| value.into())
    }
}
