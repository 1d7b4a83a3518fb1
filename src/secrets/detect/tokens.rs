//! Applies the built-in rules to the long words of a text.
//!
//! A rule is tried, and compiled, only when a word holds one of its literals or follows one of its keywords.

use std::ops::Range;
use std::sync::LazyLock;

use super::finding::{Finding, PRIVATE_KEY};
use super::long_words::for_each_long_word;
use super::placeholder::is_documented_example;
use super::private_keys;
use super::random::{is_made_up, looks_random};
use super::rules::{self, NEAR_BYTES, Rule};
use super::shape::Shape;
use super::text::{Cursor, byte_at, is_base64, is_name_byte, slice, words};
use crate::secrets::format::{Format, is_listed};

/// Three bytes, of five bits each. Letter case is in the bits that are left out.
const TRIGRAMS: usize = 1 << 15;
/// A value under a name that ends in one of these identifies something, whatever service is named near it.
const IDENTIFIER_NAMES: &str = "id ids sid uuid guid sha hash md commit rev revision ref digest checksum integrity \
    version etag fingerprint shasum head";

static BUILT_IN: LazyLock<BuiltIn> = LazyLock::new(BuiltIn::load);

struct BuiltIn {
    rules: Vec<Rule>,
    /// For each trigram, how many literals begin with it or a lesser one. It is zero if none begins with it.
    ends: Vec<u16>,
    /// Sorted by trigram.
    literals: Vec<Literal>,
}

struct Literal {
    trigram: usize,
    text: String,
    rule: usize,
    is_keyword: bool,
}

pub(super) fn built_in_rules() -> &'static [Rule] {
    &BUILT_IN.rules
}

pub(super) fn find(text: &[u8], format: Format) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    let mut fired = Vec::new();
    for_each_long_word(text, &mut |word| {
        let Some(shape) = Shape::of(slice(text, word.clone())) else {
            return;
        };
        // The word may be a further line of a wrapped key.
        if findings
            .last()
            .is_some_and(|last| *last.kind == *PRIVATE_KEY && last.range.end >= word.end)
        {
            return;
        }
        let wants_keywords = shape == Shape::Random && format != Format::Lock;
        BUILT_IN.collect_fired(text, word.clone(), wants_keywords, &mut fired);
        for rule in fired.drain(..).filter_map(|index| BUILT_IN.rules.get(index)) {
            apply(rule, text, word.clone(), &mut findings);
        }
    });
    findings
}

impl BuiltIn {
    #[expect(clippy::expect_used, reason = "the rules are compiled in, and every test reads them")]
    fn load() -> Self {
        let rules = rules::parse(include_str!("rules.toml")).expect("the built-in rules are valid");
        let mut literals = Vec::new();
        for (index, rule) in rules.iter().enumerate() {
            let is_keyword = rule.holds.is_empty();
            let texts = if is_keyword { &rule.near } else { &rule.holds };
            literals.extend(texts.iter().map(|text| Literal {
                trigram: text.bytes().take(3).fold(0, next_trigram),
                text: text.clone(),
                rule: index,
                is_keyword,
            }));
        }
        literals.sort_by_key(|literal| literal.trigram);
        let mut ends = vec![0; TRIGRAMS];
        for (literal, count) in literals.iter().zip(1..) {
            if let Some(end) = ends.get_mut(literal.trigram) {
                *end = count;
            }
        }
        Self { rules, ends, literals }
    }

    /// Adds to `fired`, in order, the rules that are worth trying on `word`.
    #[expect(
        clippy::indexing_slicing,
        reason = "the word is in the text, and a trigram is below TRIGRAMS"
    )]
    fn collect_fired(&self, text: &[u8], word: Range<usize>, wants_keywords: bool, fired: &mut Vec<usize>) {
        let ends = &self.ends[..TRIGRAMS];
        let text = &text[..word.end];
        let mut at = word.start.saturating_sub(if wants_keywords { NEAR_BYTES } else { 0 });
        let mut trigram = 0;
        // This loop runs for each byte, so it calls nothing that an unoptimised build would not inline.
        while at < word.end {
            trigram = (trigram << 5 | (text[at] & 31) as usize) & (TRIGRAMS - 1);
            at += 1;
            if ends[trigram] == 0 {
                continue;
            }
            let start = Cursor::new(text, at.saturating_sub(3));
            let literals = self.literals[..ends[trigram].into()].iter().rev();
            for literal in literals.take_while(|literal| literal.trigram == trigram) {
                let is_here = match literal.is_keyword {
                    true => wants_keywords && start.sees(&literal.text),
                    false => start.at >= word.start && literal.is_at(start),
                };
                if is_here && let Err(place) = fired.binary_search(&literal.rule) {
                    fired.insert(place, literal.rule);
                }
            }
        }
    }
}

impl Literal {
    fn is_at(&self, start: Cursor) -> bool {
        // Three letters turn up in any base64. Such a literal is a token's prefix, and counts only where one can begin.
        let is_common = self.text.len() == 3 && self.text.bytes().all(|byte| byte.is_ascii_alphanumeric());
        start.ahead(self.text.len()) == self.text.as_bytes() && (!is_common || can_begin_token(start))
    }
}

fn next_trigram(trigram: usize, byte: u8) -> usize {
    (trigram << 5 | usize::from(byte & 31)) % TRIGRAMS
}

fn apply(rule: &Rule, text: &[u8], word: Range<usize>, findings: &mut Vec<Finding>) {
    for range in rule.values_in(text, word) {
        let value = slice(text, range.clone());
        let is_apart = match rule.holds.is_empty() {
            true => is_whole_value(text, range.clone()) && value.rchunks(32).take(1).chain([value]).any(looks_random),
            false => is_whole_token(text, range.clone()),
        };
        if !is_apart || is_made_up(value) || is_documented_example(value) {
            continue;
        }
        let end = Cursor::new(text, range.end);
        findings.push(Finding {
            range,
            kind: rule.id.clone(),
        });
        if *rule.id == *PRIVATE_KEY {
            private_keys::find_wrapped_lines(end, findings);
        }
    }
}

/// Whether a match is more than a chance part of a longer word.
fn is_whole_token(text: &[u8], range: Range<usize>) -> bool {
    let start = Cursor::new(text, range.start);
    // A prefix such as `ghp_` is rare enough to count whatever comes before it.
    let prefix = start.ahead(12).iter().position(|byte| !byte.is_ascii_alphanumeric());
    let has_rare_prefix = prefix.is_some_and(|length| length >= 3 && b"_-".contains(&byte_at(text, start.at + length)));
    (has_rare_prefix || can_begin_token(start)) && !byte_at(text, range.end).is_ascii_alphanumeric()
}

/// Whether no letter or digit comes before, other than that of an escape in a string, a URL or a terminal.
fn can_begin_token(start: Cursor) -> bool {
    match start.behind(3) {
        _ if !start.previous().is_ascii_alphanumeric() => true,
        [.., b'\\', _] | [b'%', _, _] => true,
        [.., b'[' | b'0'..=b'9', b'm' | b'K'] => start.behind(12).contains(&0x1b),
        _ => start.behind(6).starts_with(b"\\u"),
    }
}

/// Whether a match without any literal stands alone, and not under the name of an id or a hash.
fn is_whole_value(text: &[u8], range: Range<usize>) -> bool {
    let start = Cursor::new(text, range.start);
    let name_end = Cursor::new(text, start.start_of(8, |byte| b" \t\"'`=:\\>".contains(&byte)));
    let name = slice(text, name_end.start_of(40, is_name_byte)..name_end.at);
    let last_word = words(name).filter(|word| !word.iter().all(u8::is_ascii_digit)).last();
    b" \t\r\n\"'`=:,;>(|".contains(&start.previous())
        && !is_base64(byte_at(text, range.end))
        && !last_word.is_some_and(|word| is_listed(IDENTIFIER_NAMES, word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_rule_is_valid_and_can_fire() {
        for rule in built_in_rules() {
            rule.validate().unwrap();
            let literals = [&rule.holds[..], &rule.near].concat();
            assert!(!literals.is_empty(), "{}", rule.id);
            assert!(literals.iter().all(|literal| literal.len() >= 3), "{}", rule.id);
        }
    }
}
