//! The parts that a file of any layout is read into.

use std::rc::Rc;

use super::words::{NameKind, name_kind};

/// Each item of a list is judged with the list's name, so a longer name would make the time grow with the square.
const MAX_NAME_BYTES: usize = 96;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) enum Field {
    /// `text` is unquoted and unescaped.
    Value { name: Name, text: String },
    /// A comment, a heading or a name: text that no program takes for a value.
    Remark(String),
    /// What does not parse.
    Unparsed(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Name {
    pub text: Rc<str>,
    /// A table or section that holds it has the name of a secret.
    pub is_in_secret: bool,
}

impl Name {
    /// The name `text` in the table that has this name.
    pub(super) fn child(&self, text: &str) -> Self {
        let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_NAME_BYTES));
        // These two hold the values of a Kubernetes Secret.
        let is_secret = matches!(&*self.text, "data" | "stringData") || name_kind(&self.text) == NameKind::Secret;
        Self {
            text: text.split_at(start).1.into(),
            is_in_secret: self.is_in_secret || is_secret,
        }
    }
}

#[derive(Default)]
pub(super) struct Fields(pub Vec<Field>);

impl Fields {
    /// A name can be a secret too, as in a table from tokens to users.
    pub(super) fn name(&mut self, table: &Name, text: &str) -> Name {
        self.remark(text);
        table.child(text)
    }

    pub(super) fn value(&mut self, name: &Name, text: impl Into<String>) {
        self.0.push(Field::Value {
            name: self.name_given_before(name).unwrap_or_else(|| name.clone()),
            text: text.into(),
        });
    }

    pub(super) fn remark(&mut self, text: &str) {
        self.0.push(Field::Remark(text.into()));
    }

    pub(super) fn unparsed(&mut self, text: &str) {
        self.0.push(Field::Unparsed(text.into()));
    }

    /// Finds the real name in `{name: PASSWORD, value: x}` and in `[--password, x]`.
    fn name_given_before(&self, name: &Name) -> Option<Name> {
        self.0.iter().rev().take(2).find_map(|field| {
            let Field::Value { name: before, text } = field else {
                return None;
            };
            let is_pair = &*name.text == "value" && matches!(&*before.text, "name" | "key");
            let is_flag = before == name && text.starts_with("--") && !text.contains('=');
            (is_pair || is_flag).then(|| name.child(text))
        })
    }
}
