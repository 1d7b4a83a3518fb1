//! What a search for secrets gives.

use std::ops::Range;
use std::sync::Arc;

/// Where a secret's value lies in a text.
pub(crate) struct Finding {
    pub range: Range<usize>,
    /// One to 40 of `a-z`, `0-9` and `-`.
    pub kind: Arc<str>,
}

impl Finding {
    pub(in crate::secrets) fn new(range: Range<usize>, kind: &str) -> Self {
        Self {
            range,
            kind: kind.into(),
        }
    }
}

/// No finding is longer, so that a part of a file has the findings that the whole has.
pub(in crate::secrets) const MAX_FINDING_BYTES: usize = 16 << 10;

pub(super) const PRIVATE_KEY: &str = "private-key";
pub(super) const URL_PASSWORD: &str = "url-password";
pub(super) const AUTHORIZATION: &str = "authorization";
pub(super) const COOKIE: &str = "cookie";
pub(super) const PASSWORD: &str = "password";
pub(super) const NAMED_SECRET: &str = "named-secret";
pub(super) const KUBERNETES_SECRET: &str = "kubernetes-secret";
pub(in crate::secrets) const KNOWN_VALUE: &str = "known-value";

/// The kinds that are found by what surrounds them, and not by a pattern.
pub(super) const CONTEXT_KINDS: [&str; 7] = [
    PRIVATE_KEY,
    URL_PASSWORD,
    AUTHORIZATION,
    COOKIE,
    PASSWORD,
    NAMED_SECRET,
    KUBERNETES_SECRET,
];
