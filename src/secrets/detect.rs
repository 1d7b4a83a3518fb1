//! Finds secrets by rules.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::Format;

/// Where a secret's value lies in a text.
pub(crate) struct Finding {
    pub range: Range<usize>,
    /// One to 40 of `a-z`, `0-9` and `-`.
    pub kind: Arc<str>,
}

#[derive(Default)]
pub(crate) struct Detector {}

impl Detector {
    /// In any order. Findings may overlap and span lines.
    pub(crate) fn find(&self, text: &[u8], _format: Format) -> Vec<Finding> {
        static TOKEN: LazyLock<Option<regex::bytes::Regex>> = LazyLock::new(|| "ghp_[A-Za-z0-9]{36}".parse().ok());
        let finding = |found: regex::bytes::Match| Finding {
            range: found.range(),
            kind: "github-token".into(),
        };
        TOKEN
            .iter()
            .flat_map(|token| token.find_iter(text))
            .map(finding)
            .collect()
    }

    /// Every kind that a finding can have, those of known values too.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = &str> {
        ["github-token", "known-value"].into_iter()
    }
}

/// Whether an agent could find `value` by trying candidates.
pub(crate) fn is_guessable(value: &[u8]) -> bool {
    value.len() < 16
}
