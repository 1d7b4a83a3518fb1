//! Reads rules, which are data: the built-in ones of `rules.toml`, and an operator's in the same form.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use regex::bytes::{Regex, RegexBuilder};
use serde::Deserialize;
use toml::Spanned;

use super::finding::MAX_FINDING_BYTES;
use super::text::{Cursor, contains, slice};

/// How far before a match one of a rule's `near` words may begin.
pub(super) const NEAR_BYTES: usize = 80;
const MAX_ID_BYTES: usize = 40;
/// A pattern that matches less would mask ordinary text all over.
const MIN_MATCH_BYTES: usize = 4;
/// The name of the group that is masked, if not the whole match is.
const SECRET_GROUP: &str = "secret";

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as [acme-token], with a pattern in it"
)]
struct StoredRule {
    pattern: Spanned<String>,
    #[serde(default)]
    holds: Vec<String>,
    #[serde(default)]
    near: Vec<String>,
}

pub(super) struct Rule {
    pub id: Arc<str>,
    /// Every match holds one of these. They let a built-in rule stay uncompiled until a text has one.
    pub holds: Vec<String>,
    /// In lower case. If there are any, a match counts only shortly after one of them.
    pub near: Vec<String>,
    /// The offset of its id in its file.
    pub offset: usize,
    pattern: Spanned<String>,
    regex: OnceLock<Result<Regex, regex::Error>>,
}

/// What is wrong with a file of rules, and at which offset.
#[derive(Debug)]
pub(super) struct Fault {
    pub offset: usize,
    pub problem: String,
}

pub(super) fn parse(text: &str) -> Result<Vec<Rule>, Fault> {
    let stored: BTreeMap<Spanned<String>, StoredRule> = toml::from_str(text).map_err(|error| Fault {
        offset: error.span().unwrap_or_default().start,
        problem: format!(
            "{}. Write each rule as a line [ID], then a line pattern = 'REGEX' in single quotes",
            error.message().trim_end_matches('.')
        ),
    })?;
    let rule = |(id, stored): (Spanned<String>, StoredRule)| Rule {
        offset: id.span().start,
        id: id.into_inner().into(),
        holds: stored.holds,
        near: stored.near.iter().map(|word| word.to_ascii_lowercase()).collect(),
        pattern: stored.pattern,
        regex: OnceLock::new(),
    };
    let mut rules: Vec<Rule> = stored.into_iter().map(rule).collect();
    rules.sort_by_key(|rule| rule.offset);
    Ok(rules)
}

impl Rule {
    fn regex(&self) -> &Result<Regex, regex::Error> {
        let compile = || RegexBuilder::new(self.pattern.get_ref()).unicode(false).build();
        self.regex.get_or_init(compile)
    }

    /// Compiles the rule, and checks that it can be used.
    pub(super) fn validate(&self) -> Result<(), Fault> {
        let is_id_byte = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        let id = &self.id;
        if !(1..=MAX_ID_BYTES).contains(&id.len()) || !id.bytes().all(is_id_byte) {
            return Err(Fault {
                offset: self.offset,
                problem: format!("{id:?} cannot be a rule's id. Use 1 to {MAX_ID_BYTES} of a-z, 0-9 and -"),
            });
        }
        self.validate_pattern().map_err(|problem| Fault {
            offset: self.pattern.span().start,
            problem: format!("the pattern of {id} {problem}"),
        })
    }

    fn validate_pattern(&self) -> Result<(), String> {
        let mut parser = regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build();
        let syntax = parser.parse(self.pattern.get_ref()).map_err(|error| {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            format!("is not valid: {cause}. Correct it, in the syntax of Rust's regex crate")
        })?;
        let properties = syntax.properties();
        if properties.minimum_len().is_none_or(|length| length < MIN_MATCH_BYTES) {
            return Err(format!(
                "can match fewer than {MIN_MATCH_BYTES} bytes, and would mask ordinary text. Give it a least length, as in [a-z0-9]{{20,}}"
            ));
        }
        if properties.look_set().contains_anchor_haystack() {
            return Err(r"has ^ or $, which would match only at the ends of a file. Use \b, or (?mR) for lines".into());
        }
        if self.pattern.get_ref().contains('\u{8}') {
            return Err(r"has a backspace, which is what \b means in double quotes. Use single quotes".into());
        }
        let regex = self.regex().as_ref();
        let regex = regex.map_err(|error| format!("cannot be compiled: {error} Make it simpler"))?;
        match regex.capture_names().flatten().find(|name| *name != SECRET_GROUP) {
            Some(name) => Err(format!("has a group {name:?}. Name the part to mask {SECRET_GROUP:?}")),
            None => Ok(()),
        }
    }

    /// The values that it finds in the part of `text` at `within`.
    pub(super) fn values_in<'a>(&'a self, text: &'a [u8], within: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let part = slice(text, within.clone());
        let regex = self.regex().iter();
        let values = regex.flat_map(move |regex| {
            regex
                .find_iter(part)
                .filter_map(move |found| match regex.captures_len() {
                    1 => Some(found),
                    _ => regex
                        .captures_at(part, found.start())?
                        .name(SECRET_GROUP)
                        .or(Some(found)),
                })
        });
        values
            .map(move |value| {
                let start = within.start + value.start();
                start..start + value.len().min(MAX_FINDING_BYTES)
            })
            .filter(move |value| self.is_near_its_word(Cursor::new(text, value.start)))
    }

    fn is_near_its_word(&self, start: Cursor) -> bool {
        self.near.is_empty() || {
            let before = start.behind(NEAR_BYTES).to_ascii_lowercase();
            self.near.iter().any(|word| contains(&before, word))
        }
    }
}
