//! Case folding: one spelling for the names that a case-insensitive file system treats as the same.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// Unicode's canonical case folding, in NFC.
pub(crate) fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.nfd().default_case_fold().nfc().collect()
    }
}
