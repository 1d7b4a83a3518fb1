//! Finds words of which every match of a search term must hold one outside any mask.
//!
//! A file without those words cannot match once it is masked, so a search need not mask it. And since the words say
//! nothing that the masked text would not, passing over the file tells the agent nothing of its secrets.

use regex_syntax::ParserBuilder;
use regex_syntax::hir::literal::Extractor;
use regex_syntax::hir::{Hir, HirKind};

/// A pattern's later parts are tried only up to here.
const MAX_PARTS_TRIED: usize = 32;

/// The words are to be matched in the same letter cases as the term.
pub(super) fn required_words(
    term: &str,
    is_regex: bool,
    could_overlap_mask: impl Fn(&str) -> bool,
) -> Option<Vec<String>> {
    let word_of = |literal: &str| {
        let words = literal.split(['[', ']', ':']).filter(|word| !could_overlap_mask(word));
        words.max_by_key(|word| word.len()).map(String::from)
    };
    if !is_regex {
        return Some(vec![word_of(term)?]);
    }
    let pattern = ParserBuilder::new().utf8(false).build().parse(term).ok()?;
    let parts = match pattern.kind() {
        HirKind::Concat(parts) => parts.as_slice(),
        _ => std::slice::from_ref(&pattern),
    };
    // Every match holds the start of a match of each of the pattern's tails.
    let words_of_tail = |first: usize| {
        let starts = Extractor::new().extract(&Hir::concat(parts.split_at(first).1.into()));
        let words = starts
            .literals()?
            .iter()
            .map(|start| word_of(start.as_bytes().utf8_chunks().next()?.valid()));
        words.collect::<Option<Vec<String>>>()
    };
    (0..parts.len().min(MAX_PARTS_TRIED))
        .filter_map(words_of_tail)
        .filter(|words| !words.is_empty())
        .max_by_key(|words| words.iter().map(String::len).min())
}
