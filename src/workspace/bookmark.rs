//! Seals a place in a file, so that an agent can hand it back but can neither read nor make one.
//!
//! A place relates offsets in the masked text to offsets on the disk, which differ by the lengths of the secrets.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};

use crate::secrets::MaskKey;

const TAG_BYTES: usize = 12;

#[derive(Clone, Copy)]
pub(super) struct Bookmark {
    pub block: u64,
    /// In the block as the agent reads it, as is `length`. That differs if other values are masked by now.
    pub offset: u32,
    pub length: u32,
}

impl Bookmark {
    /// Only the same `context` opens it again. The tag is also the nonce, as in SIV.
    pub(super) fn seal(self, key: &MaskKey, context: &[u8]) -> String {
        let plain = (u128::from(self.block) << 64) | (u128::from(self.offset) << 32) | u128::from(self.length);
        let tag = tag(key, context, plain);
        BASE64.encode([&tag[..], &(plain ^ pad(key, &tag)).to_be_bytes()].concat())
    }

    pub(super) fn open(sealed: &str, key: &MaskKey, context: &[u8]) -> Option<Self> {
        let bytes = BASE64.decode(sealed).ok()?;
        let (given, hidden) = bytes.split_first_chunk::<TAG_BYTES>()?;
        let plain = u128::from_be_bytes(hidden.try_into().ok()?) ^ pad(key, given);
        (tag(key, context, plain) == *given).then_some(Self {
            block: (plain >> 64) as u64,
            offset: (plain >> 32) as u32,
            length: plain as u32,
        })
    }
}

fn tag(key: &MaskKey, context: &[u8], plain: u128) -> [u8; TAG_BYTES] {
    start_of(&key.digest(&[b"bookmark tag", context, &plain.to_be_bytes()]))
}

fn pad(key: &MaskKey, tag: &[u8]) -> u128 {
    u128::from_be_bytes(start_of(&key.digest(&[b"bookmark pad", tag])))
}

fn start_of<const BYTES: usize>(hex_digest: &str) -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    let _ = hex::decode_to_slice(hex_digest.split_at(2 * BYTES).0, &mut bytes);
    bytes
}
