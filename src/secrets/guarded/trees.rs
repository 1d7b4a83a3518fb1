//! Reads JSON, YAML and TOML. Each function returns `None` if the text does not parse.
//!
//! JSON and YAML are read as streams of tokens, which keeps repeated keys and needs no recursion.

use std::sync::LazyLock;

use granit_parser::{Event, Parser};
use jsonc_parser::tokens::Token;
use jsonc_parser::{Scanner, ScannerOptions};
use regex::{Captures, Regex};

use super::field::{Fields, Name};
use super::lines::split_comment;
use super::words::regex;

/// Follows the nesting of tables and lists, and tells their keys from their values.
pub(super) struct Tree<'a> {
    pub fields: &'a mut Fields,
    levels: Vec<Level>,
}

struct Level {
    name: Name,
    is_table: bool,
    /// In a table, the key whose value comes next.
    key: Option<Name>,
}

impl<'a> Tree<'a> {
    pub(super) fn new(fields: &'a mut Fields) -> Self {
        Self {
            fields,
            levels: Vec::new(),
        }
    }

    pub(super) fn open(&mut self, is_table: bool) {
        let name = self.take_name();
        self.levels.push(Level {
            name,
            is_table,
            key: None,
        });
    }

    /// Returns `None` if nothing is open, or a key lacks its value.
    pub(super) fn close(&mut self) -> Option<()> {
        self.levels.pop()?.key.is_none().then_some(())
    }

    pub(super) fn scalar(&mut self, text: &str) {
        match self.levels.last_mut() {
            Some(level) if level.is_table && level.key.is_none() => {
                level.key = Some(self.fields.name(&level.name, text))
            }
            Some(_) => {
                let name = self.take_name();
                self.fields.value(&name, text);
            }
            None if text.is_empty() => {}
            None => self.fields.unparsed(text),
        }
    }

    pub(super) fn finish(self) -> Option<()> {
        self.levels.is_empty().then_some(())
    }

    fn take_name(&mut self) -> Name {
        let level = self.levels.last_mut();
        level.map_or_else(Name::default, |level| {
            level.key.take().unwrap_or_else(|| level.name.clone())
        })
    }
}

pub(super) fn read_json(text: &str, fields: &mut Fields) -> Option<()> {
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let mut tree = Tree::new(fields);
    while let Some(token) = scanner.scan().ok()? {
        match token {
            Token::OpenBrace => tree.open(true),
            Token::OpenBracket => tree.open(false),
            Token::CloseBrace | Token::CloseBracket => tree.close()?,
            Token::Comma | Token::Colon => {}
            Token::CommentLine(comment) | Token::CommentBlock(comment) => tree.fields.remark(comment),
            Token::Null => tree.scalar(""),
            scalar => tree.scalar(scalar.as_str()),
        }
    }
    tree.finish()
}

pub(super) fn read_yaml(text: &str, fields: &mut Fields) -> Option<()> {
    read_comments(text, fields);
    let text = without_templates(text, fields);
    let mut tree = Tree::new(fields);
    for event in Parser::new_from_str(&text) {
        match event.ok()?.0 {
            Event::MappingStart { .. } => tree.open(true),
            Event::SequenceStart { .. } => tree.open(false),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => tree.close()?,
            Event::Scalar { value, .. } => tree.scalar(if value == "~" { "" } else { &value }),
            // A secret's name makes this secret, as the value that it stands for would be.
            Event::Alias { .. } => tree.scalar("0"),
            _ => {}
        }
    }
    tree.finish()
}

/// A Helm chart's template is YAML only once its actions are gone. An action with a literal stands for that literal,
/// and any other for a reference.
fn without_templates(text: &str, fields: &mut Fields) -> String {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| regex(r"\$?\{\{[^{}\n]*\}\}"));
    let literal = |action: &str| {
        let is_label = |before: &str| {
            ["include", "template", "define", "required"]
                .iter()
                .any(|word| before.trim_end().ends_with(word))
        };
        let parts: Vec<&str> = action.split('"').collect();
        let mut pairs = parts.as_chunks().0.iter();
        pairs.find_map(|[before, literal]| (!is_label(before)).then(|| literal.to_string()))
    };
    let mut yaml = String::with_capacity(text.len());
    for line in text.lines() {
        if ACTION.replace_all(line, "").trim().is_empty() {
            fields.remark(line);
        } else {
            yaml += &ACTION.replace_all(line, |action: &Captures| {
                literal(action.get_match().as_str()).unwrap_or_else(|| "$TEMPLATE".into())
            });
        }
        yaml.push('\n');
    }
    yaml
}

pub(super) fn read_toml(text: &str, fields: &mut Fields) -> Option<()> {
    read_comments(text, fields);
    let mut pending = vec![(Name::default(), toml::Value::Table(text.parse().ok()?))];
    while let Some((name, value)) = pending.pop() {
        match value {
            toml::Value::Table(table) => {
                pending.extend(table.into_iter().map(|(key, value)| (fields.name(&name, &key), value)));
            }
            toml::Value::Array(items) => pending.extend(items.into_iter().rev().map(|item| (name.clone(), item))),
            toml::Value::String(text) => fields.value(&name, text),
            other => fields.value(&name, other.to_string()),
        }
    }
    Some(())
}

/// The parsers drop comments. A `#` in a string is taken for one too, which only has that text judged twice.
fn read_comments(text: &str, fields: &mut Fields) {
    let comments = text.lines().map(|line| split_comment(line).1);
    comments
        .filter(|comment| !comment.is_empty())
        .for_each(|comment| fields.remark(comment));
}
