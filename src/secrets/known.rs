//! Finds given values in a text, as they are or encoded.

use super::detect::Finding;

pub(crate) struct KnownValues(Vec<Vec<u8>>);

impl KnownValues {
    /// Only those of `values` that are too long and random to guess. Masking another would confirm a guess.
    pub(crate) fn unguessable(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self::all(values.into_iter().filter(|value| !super::detect::is_guessable(value)))
    }

    pub(crate) fn all(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self(values.into_iter().collect())
    }

    pub(super) fn find(&self, text: &[u8]) -> Vec<Finding> {
        let mut findings = Vec::new();
        for value in &self.0 {
            findings.extend(memchr::memmem::find_iter(text, value).map(|at| Finding {
                range: at..at + value.len(),
                kind: "known-value".into(),
            }));
        }
        findings
    }
}
