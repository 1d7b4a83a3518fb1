//! Finds given values in a text: as they are, in base64, in a URL or in a JSON string.

mod form;
mod sampler;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input};

use self::form::{Form, forms_of};
use self::sampler::Sampler;
use super::detect::{Finding, KNOWN_VALUE, MAX_FINDING_BYTES, for_each_long_word, is_base64, is_guessable};
use super::format::is_listed;

/// A shorter value would be found all over ordinary text.
const MIN_VALUE_BYTES: usize = 4;
const COMMON_VALUES: &str = "true false null none localhost production development test debug info warn error";
/// A longer value is looked for in pieces. Escaping makes one up to six times as long.
const MAX_PIECE_BYTES: usize = MAX_FINDING_BYTES / 8;
/// Encoders wrap base64 at 60, 64 or 76 characters.
const MIN_WRAPPED_BYTES: usize = 60;

pub(crate) struct KnownValues {
    forms: Vec<Form>,
    longest: usize,
    /// `None` if some form is too short for it.
    sampler: Option<Sampler>,
    /// Built when a text first comes close to a value.
    automaton: OnceLock<AhoCorasick>,
}

impl KnownValues {
    /// Only those of `values` that are too long and random to guess. Masking another would confirm a guess.
    pub(crate) fn unguessable(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        Self::all(values.into_iter().filter(|value| !is_guessable(value)))
    }

    /// Short values too, but for those such as `1` and `true`, which ordinary text is full of.
    pub(crate) fn all(values: impl IntoIterator<Item = Vec<u8>>) -> Self {
        let mut forms = BTreeSet::new();
        for value in values {
            if value.trim_ascii().len() >= MIN_VALUE_BYTES && !is_listed(COMMON_VALUES, &value) {
                let piece_bytes = value.len().div_ceil(value.len().div_ceil(MAX_PIECE_BYTES));
                forms.extend(value.chunks(piece_bytes).flat_map(forms_of));
            }
        }
        let forms = Vec::from_iter(forms);
        Self {
            longest: forms.iter().map(|form| form.bytes.len()).max().unwrap_or(0),
            sampler: Sampler::new(&forms),
            forms,
            automaton: OnceLock::new(),
        }
    }

    pub(super) fn find(&self, text: &[u8]) -> Vec<Finding> {
        if self.forms.is_empty() {
            return Vec::new();
        }
        let mut ranges = self.ranges_in(text);
        for lines in wrapped_blocks(text) {
            ranges.extend(self.ranges_across(text, &lines));
        }
        ranges
            .into_iter()
            .map(|range| Finding::new(range, KNOWN_VALUE))
            .collect()
    }

    fn ranges_in(&self, text: &[u8]) -> Vec<Range<usize>> {
        let parts = match &self.sampler {
            Some(sampler) => sampler.likely_parts(text, self.longest),
            None => std::iter::once(0..text.len()).collect(),
        };
        let mut ranges = Vec::new();
        for part in parts {
            for found in self.automaton().find_overlapping_iter(Input::new(text).span(part)) {
                let form = self.forms.get(found.pattern().as_usize());
                let range = form.and_then(|form| form.whole_range(text, found.range()));
                // Several forms of one value match at one place.
                if range.as_ref() != ranges.last() {
                    ranges.extend(range);
                }
            }
        }
        ranges
    }

    /// What `lines` hold when they are joined.
    fn ranges_across(&self, text: &[u8], lines: &[Range<usize>]) -> Vec<Range<usize>> {
        let mut joined = Vec::new();
        // For each line, where it begins in `joined` and in `text`.
        let mut starts = Vec::new();
        for line in lines {
            starts.push((joined.len(), line.start));
            joined.extend_from_slice(text.get(line.clone()).unwrap_or_default());
        }
        let in_text = |at: usize| {
            let earlier = starts.split_at(starts.partition_point(|start| start.0 <= at)).0;
            earlier
                .last()
                .map_or(at, |(in_joined, in_text)| in_text + at - in_joined)
        };
        let ranges = self.ranges_in(&joined).into_iter();
        ranges
            .map(|range| in_text(range.start)..in_text(range.end - 1) + 1)
            .collect()
    }

    #[expect(
        clippy::expect_used,
        reason = "only gigabytes of values exceed the automaton's limits"
    )]
    fn automaton(&self) -> &AhoCorasick {
        self.automaton.get_or_init(|| {
            // A DFA would take megabytes.
            let mut builder = AhoCorasick::builder();
            builder.kind(Some(AhoCorasickKind::ContiguousNFA));
            let forms = self.forms.iter().map(|form| &form.bytes);
            builder.build(forms).expect("the values are few enough")
        })
    }
}

/// The lines of each block of base64 that an encoder has wrapped.
fn wrapped_blocks(text: &[u8]) -> Vec<Vec<Range<usize>>> {
    let mut blocks: Vec<Vec<Range<usize>>> = Vec::new();
    for_each_long_word(text, &mut |word| {
        let rest = text.get(word.end..).unwrap_or_default();
        if word.len() < MIN_WRAPPED_BYTES || !matches!(rest.first(), Some(b'\n' | b'\r')) {
            return;
        }
        let gap = rest
            .iter()
            .take(80)
            .take_while(|byte| byte.is_ascii_whitespace())
            .count();
        let length = rest
            .iter()
            .skip(gap)
            .take(128)
            .take_while(|byte| is_base64(**byte) || **byte == b'=')
            .count();
        let next = word.end + gap..word.end + gap + length;
        match blocks.last_mut() {
            Some(lines) if lines.last() == Some(&word) => lines.push(next),
            _ => blocks.push(vec![word, next]),
        }
    });
    blocks
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// `text`, with `#` for each byte of a finding.
    fn struck(known: &KnownValues, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        for finding in known.find(text.as_bytes()) {
            bytes[finding.range].fill(b'#');
        }
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn short_values_are_found_only_as_words_and_only_if_asked_for() {
        let values = || ["1", "true", "4711", "hunter2"].map(Vec::from);
        let text = "1 true 4711 147110 hunter2";
        assert_eq!(struck(&KnownValues::all(values()), text), "1 true #### 147110 #######");
        assert_eq!(struck(&KnownValues::unguessable(values()), text), text);
    }

    proptest! {
        #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_bit_of_a_value_is_left_in_a_larger_blob_of_base64(
            value in "[!-~]{16,90}",
            before in "[a-z]{0,90}",
            after in "[a-z]{0,9}",
            width in prop::sample::select(&[64, 76, 999]),
        ) {
            let known = KnownValues::all([value.clone().into_bytes()]);
            for engine in [STANDARD, URL_SAFE] {
                let blob = engine.encode(format!("{before}{value}{after}"));
                let lines = Vec::from_iter(blob.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()));
                let shown = struck(&known, &lines.join("\n"));
                for at in before.len() * 8 / 6..((before.len() + value.len()) * 8).div_ceil(6) {
                    prop_assert_eq!(shown.as_bytes()[at + at / width], b'#', "{} in {}", at, shown);
                }
            }
        }

        #[test]
        fn a_value_is_found_as_it_is_in_a_url_and_in_json(value in "[A-Z0-9/+=&\"\\\\ é]{16,40}X", before in " {0,20}") {
            let known = KnownValues::all([value.clone().into_bytes()]);
            let upper = utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string();
            let lower = regex::Regex::new("%..").unwrap().replace_all(&upper, |found: &regex::Captures| found[0].to_lowercase());
            let json = serde_json::to_string(&value).unwrap();
            for form in [&value, &upper, &*lower, &json[1..json.len() - 1]] {
                let expected = format!("{before}<{}>", "#".repeat(form.len()));
                prop_assert_eq!(struck(&known, &format!("{before}<{form}>")), expected);
            }
        }
    }
}
