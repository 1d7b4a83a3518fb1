//! The tests that rules make on a resource or a connection: an attribute matched against a pattern.

use super::glob::Glob;
use crate::policy::{CommandLine, Entry};

/// The attributes of an entry come first, in the order of [`Entry::ATTRIBUTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attribute {
    Root,
    Path,
    Name,
    Extension,
    Kind,
    Absolute,
    Folded,
    Secret,
    Inert,
    Line,
    Shell,
    Program,
    FirstArg,
    Tool,
    Host,
    Credential,
    Method,
    UrlPath,
}

impl Attribute {
    /// `name` is that of an attribute, or that of an entity type, which stands for the id of the entity.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "root" => Self::Root,
            "path" => Self::Path,
            "name" => Self::Name,
            "extension" => Self::Extension,
            "kind" => Self::Kind,
            "absolute" | "Entry" => Self::Absolute,
            "folded" => Self::Folded,
            "secret" => Self::Secret,
            "inert" => Self::Inert,
            "line" | "Command" => Self::Line,
            "shell" => Self::Shell,
            "program" => Self::Program,
            "first_arg" => Self::FirstArg,
            "Tool" => Self::Tool,
            _ => return None,
        })
    }

    /// The texts in the context of a connection.
    pub(super) fn in_context(name: &str) -> Option<Self> {
        Some(match name {
            "host" => Self::Host,
            "credential" => Self::Credential,
            "method" => Self::Method,
            "url_path" => Self::UrlPath,
            _ => return None,
        })
    }

    pub(super) fn is_of_connection(self) -> bool {
        self >= Self::Host
    }

    pub(super) fn is_of_entry(self) -> bool {
        self <= Self::Inert
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Check {
    pub attribute: Attribute,
    pub glob: Glob,
}

/// A check, and the result that it must have.
pub(super) type Constraint<'a> = (&'a Check, bool);

impl Check {
    pub(super) fn equals(attribute: Attribute, text: &str) -> Self {
        Self {
            attribute,
            glob: Glob::exactly(text),
        }
    }

    /// The only check on `secret`.
    pub(super) fn is_secret() -> Self {
        Self::equals(Attribute::Secret, "true")
    }

    pub(super) fn on_entry(&self, entry: &Entry) -> bool {
        if self.attribute == Attribute::Secret {
            return entry.is_secret();
        }
        if self.attribute == Attribute::Inert {
            return entry.is_inert();
        }
        entry
            .values()
            .get(self.attribute as usize)
            .is_some_and(|value| self.glob.matches(value))
    }

    pub(super) fn on_line(&self, line: &CommandLine) -> bool {
        self.glob.matches(match self.attribute {
            Attribute::Shell if line.shell => "true",
            Attribute::Shell => "false",
            Attribute::Program => &line.program,
            Attribute::FirstArg => &line.first_arg,
            _ => &line.line,
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Test {
    /// A check on the resource itself.
    Own(Check),
    /// A check on a folder above the resource. All such tests are about the same folder.
    Above(Check),
    /// Whether some folder above the resource has the paired result on every check.
    AnyAbove(Vec<(Check, bool)>),
}
