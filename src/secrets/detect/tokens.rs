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
    /// Whether any literal begins with a trigram.
    is_start: Vec<bool>,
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

pub(super) fn find(text: &[u8], format: Format, findings: &mut Vec<Finding>) {
    let mut fired = Vec::new();
    for_each_long_word(text, &mut |word| {
        let Some(shape) = Shape::of(slice(text, word.clone())) else {
            return;
        };
        let wants_keywords = shape == Shape::Random && format != Format::Lock;
        BUILT_IN.collect_fired(text, word.clone(), wants_keywords, &mut fired);
        for rule in fired.drain(..).filter_map(|index| BUILT_IN.rules.get(index)) {
            apply(rule, text, word.clone(), findings);
        }
    });
}

/// What a glance at a word's characters shows.
#[derive(PartialEq)]
enum Shape {
    /// It may hold a token that has a literal.
    Mixed,
    /// It may also end in a token that has none.
    Random,
}

impl Shape {
    /// `None` for names such as `snake_case` and `UPPER_CASE`, which are most long words.
    fn of(word: &[u8]) -> Option<Self> {
        let (head, tail) = word.split_at(word.len().saturating_sub(32));
        let count = |class: Range<u8>| {
            tail.iter()
                .fold(0_u8, |sum, byte| sum.wrapping_add(class.contains(byte).into()))
        };
        let digits = count(b'0'..b'9' + 1);
        let capitals = count(b'A'..b'Z' + 1);
        let small = count(b'a'..b'z' + 1);
        let underscores = count(b'_'..b'_' + 1);
        if underscores < 4 && ((digits >= 4 && small + capitals >= 3) || (capitals >= 6 && small >= 6)) {
            return Some(Self::Random);
        }
        let is_name = (digits == 0 && capitals == 0) || (small == 0 && underscores >= 3);
        // A token has 20 bytes or more, so one that is not in the tail needs a head of some length.
        (!is_name || head.len() >= 16).then_some(Self::Mixed)
    }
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
        let mut is_start = vec![false; TRIGRAMS];
        for literal in &literals {
            if let Some(is_start) = is_start.get_mut(literal.trigram) {
                *is_start = true;
            }
        }
        Self {
            rules,
            is_start,
            literals,
        }
    }

    /// Adds to `fired`, in order, the rules that are worth trying on `word`.
    #[expect(
        clippy::indexing_slicing,
        reason = "the word is in the text, and a trigram is below TRIGRAMS"
    )]
    fn collect_fired(&self, text: &[u8], word: Range<usize>, wants_keywords: bool, fired: &mut Vec<usize>) {
        let is_start = &self.is_start[..TRIGRAMS];
        let text = &text[..word.end];
        let mut at = word.start.saturating_sub(if wants_keywords { NEAR_BYTES } else { 0 });
        let mut trigram = 0;
        // This loop runs for each byte, so it calls nothing that an unoptimised build would not inline.
        while at < word.end {
            trigram = (trigram << 5 | (text[at] & 31) as usize) & (TRIGRAMS - 1);
            at += 1;
            if !is_start[trigram] {
                continue;
            }
            let start = Cursor::new(text, at.saturating_sub(3));
            let first = self.literals.partition_point(|literal| literal.trigram < trigram);
            for literal in self.literals[first..].iter().take_while(|next| next.trigram == trigram) {
                let is_here = match literal.is_keyword {
                    true => wants_keywords && start.sees(&literal.text),
                    false => start.at >= word.start && start.ahead(literal.text.len()) == literal.text.as_bytes(),
                };
                if is_here && let Err(place) = fired.binary_search(&literal.rule) {
                    fired.insert(place, literal.rule);
                }
            }
        }
    }
}

fn next_trigram(trigram: usize, byte: u8) -> usize {
    (trigram << 5 | usize::from(byte & 31)) % TRIGRAMS
}

fn apply(rule: &Rule, text: &[u8], word: Range<usize>, findings: &mut Vec<Finding>) {
    for range in rule.values_in(text, word) {
        let value = slice(text, range.clone());
        let is_apart = match rule.holds.is_empty() {
            true => is_whole_value(text, range.clone()) && looks_random(value),
            false => is_whole_token(text, range.clone()),
        };
        if !is_apart || is_made_up(value) || is_documented_example(value) {
            continue;
        }
        if *rule.id == *PRIVATE_KEY {
            private_keys::find_wrapped_lines(Cursor::new(text, range.end), findings);
        }
        findings.push(Finding {
            range,
            kind: rule.id.clone(),
        });
    }
}

/// Whether a match is more than a chance part of a longer word.
fn is_whole_token(text: &[u8], range: Range<usize>) -> bool {
    let start = Cursor::new(text, range.start);
    // A prefix such as `ghp_` is rare enough to count whatever comes before it.
    let prefix = start.ahead(12).iter().position(|byte| !byte.is_ascii_alphanumeric());
    let has_rare_prefix = prefix.is_some_and(|length| length >= 3 && b"_-".contains(&byte_at(text, start.at + length)));
    let is_after_escape = match start.behind(3) {
        [.., b'\\', _] | [b'%', _, _] => true,
        [.., b'[' | b'0'..=b'9', b'm' | b'K'] => start.behind(12).contains(&0x1b),
        _ => start.behind(6).starts_with(b"\\u"),
    };
    let is_start = !start.previous().is_ascii_alphanumeric() || has_rare_prefix || is_after_escape;
    is_start && !byte_at(text, range.end).is_ascii_alphanumeric()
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
