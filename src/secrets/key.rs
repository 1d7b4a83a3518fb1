//! The text of a mask, `[secret:KIND:ID]`, and the key that its id is made with.
//!
//! The id is a keyed digest of the value, followed by a keyed check of the kind and that digest. By the check, a
//! gateway tells its own masks from text that only looks like one, without keeping a list of them.

use std::ops::Range;
use std::sync::LazyLock;

use hmac::{Hmac, KeyInit, Mac};
use memchr::memmem::Finder;
use regex::bytes::Regex;
use sha2::Sha256;

use super::width::Width;

const START: &str = "[secret:";
const DIGEST_DIGITS: usize = 10;
const CHECK_DIGITS: usize = 6;
/// No mask is longer, even in UTF-16.
pub(crate) const MAX_MASK_BYTES: usize = 2 * 80;

#[derive(Clone)]
pub(crate) struct MaskKey(Hmac<Sha256>);

/// Something in a text that has the shape of a mask.
pub(super) struct MaskShape {
    pub range: Range<usize>,
    pub width: Width,
    pub text: String,
}

impl MaskKey {
    #[expect(clippy::expect_used, reason = "HMAC takes a key of any length")]
    pub(crate) fn new(key: [u8; 32]) -> Self {
        Self(Hmac::new_from_slice(&key).expect("any length is valid"))
    }

    /// A keyed SHA-256 in hex. The first of `parts` names its purpose, so that no digest can stand in for another.
    pub(crate) fn digest(&self, parts: &[&[u8]]) -> String {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_le_bytes());
            mac.update(part);
        }
        hex::encode(mac.finalize().into_bytes())
    }

    pub(super) fn mask(&self, kind: &str, origin: &[u8], value: &[u8]) -> String {
        let digest = self.digest(&[b"mask", origin, value]);
        self.with_check(kind, digest.split_at(DIGEST_DIGITS).0)
    }

    fn with_check(&self, kind: &str, digest: &str) -> String {
        let check = self.digest(&[b"check", kind.as_bytes(), digest.as_bytes()]);
        format!("{START}{kind}:{digest}{check:.CHECK_DIGITS$}]")
    }

    pub(super) fn made(&self, shape: &MaskShape) -> bool {
        let (kind, id) = kind_and_id(&shape.text);
        id.get(..DIGEST_DIGITS)
            .is_some_and(|digest| self.with_check(kind, digest) == shape.text)
    }

    /// Where `bytes`, which begin at an even offset, hold masks that were made with this key.
    pub(crate) fn masks_in(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let own = mask_shapes(bytes).into_iter().filter(|shape| self.made(shape));
        own.map(|shape| shape.range).collect()
    }
}

/// Where `text` has the exact shape of a mask, whatever key made it.
pub(crate) fn mask_shaped(text: &str) -> Vec<Range<usize>> {
    let is_exact = |shape: &MaskShape| {
        let (_, id) = kind_and_id(&shape.text);
        shape.width == Width::Byte && id.len() == DIGEST_DIGITS + CHECK_DIGITS
    };
    let shapes = mask_shapes(text.as_bytes()).into_iter().filter(is_exact);
    shapes.map(|shape| shape.range).collect()
}

/// The one of the sorted `masks` that a cut at the offset `at` would split.
pub(crate) fn mask_around(masks: &[Range<usize>], at: usize) -> Option<&Range<usize>> {
    let next = masks.get(masks.partition_point(|mask| mask.end <= at));
    next.filter(|mask| mask.start < at)
}

/// What a mask may look like once a model has retyped or escaped it: where each such text begins, and the kind or the id
/// in it, in lower case. `bytes` must begin at an even offset of their file.
pub(super) fn mask_remnants(bytes: &[u8]) -> Vec<(usize, String)> {
    static REMNANT: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\[ ?secret ?: ?([a-z0-9-]{1,40})(?: ?: ?([0-9a-f]{16}))?|secret ?: ?[a-z0-9-]{1,40} ?: ?([0-9a-f]{16})").ok()
    });
    let mut remnants = Vec::new();
    for width in Width::possible_in(bytes) {
        let text = width.narrow(bytes);
        for found in REMNANT.iter().flat_map(|remnant| remnant.captures_iter(&text)) {
            let start = found.get_match().start() * width.bytes();
            let parts = found.iter().skip(1).flatten();
            remnants.extend(parts.map(|part| (start, String::from_utf8_lossy(part.as_bytes()).to_lowercase())));
        }
    }
    remnants
}

pub(super) fn kind_and_id(mask: &str) -> (&str, &str) {
    let inner = mask.trim_start_matches(START).trim_end_matches(']');
    inner.split_once(':').unwrap_or_default()
}

/// In order. `bytes` must begin at an even offset of their file.
pub(super) fn mask_shapes(bytes: &[u8]) -> Vec<MaskShape> {
    static NARROW: LazyLock<Finder> = LazyLock::new(|| Finder::new(START));
    // Without its outer NUL, it is the same in both byte orders.
    static WIDE: LazyLock<Finder> = LazyLock::new(|| Finder::new("[\0s\0e\0c\0r\0e\0t\0:"));
    let narrow = NARROW.find_iter(bytes).map(|at| (at, Width::Byte));
    let wide = WIDE.find_iter(bytes).map(|at| match at % 2 {
        0 => (at, Width::LittleEndian),
        _ => (at - 1, Width::BigEndian),
    });
    let mut shapes: Vec<_> = narrow
        .chain(wide)
        .filter_map(|(at, width)| shape_at(bytes, at, width))
        .collect();
    shapes.sort_unstable_by_key(|shape| shape.range.start);
    shapes
}

fn shape_at(bytes: &[u8], at: usize, width: Width) -> Option<MaskShape> {
    let end = bytes.len().min(at + MAX_MASK_BYTES / 2 * width.bytes());
    let narrowed = width.narrow(bytes.get(at..end)?);
    let text = str::from_utf8(narrowed.get(..=memchr::memchr(b']', &narrowed)?)?).ok()?;
    let (kind, id) = kind_and_id(text);
    let is_word =
        |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (text.starts_with(START) && is_word(kind) && is_word(id)).then(|| MaskShape {
        range: at..at + text.len() * width.bytes(),
        width,
        text: text.into(),
    })
}

/// Whether `term`, in any letter case, could match a part of a mask of one of `kinds`.
pub(super) fn could_overlap_mask<'a>(term: &str, mut kinds: impl Iterator<Item = &'a str>) -> bool {
    // A character beyond ASCII may fold to a letter, as the Kelvin sign does.
    let term = term.to_uppercase().to_lowercase();
    term.contains(['[', ']', ':'])
        || term.bytes().all(|byte| byte.is_ascii_hexdigit())
        || START.contains(&term)
        || kinds.any(|kind| kind.contains(&term))
}
