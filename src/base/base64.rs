//! Base64 as agents send it.

use base64::prelude::*;

/// `base64` and mail programs wrap their lines, and some encoders leave the padding off.
pub(crate) fn from_base64(text: &str) -> Option<Vec<u8>> {
    let joined: String = text.split_ascii_whitespace().collect();
    BASE64_STANDARD_NO_PAD.decode(joined.trim_end_matches('=')).ok()
}
