//! The resource of a request, in the form that the audit log and approvals store.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Command, Entry, Kind, absolute};

/// It holds enough to rebuild the Cedar entity, whose other attributes are derived from these fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum Resource {
    Tool {
        name: String,
    },
    Entry {
        root: String,
        path: String,
        kind: Kind,
        /// The file was looked at, and holds a secret.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        secret: bool,
        /// Whether the change was inert, if a verdict depended on that.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        inert: Option<bool>,
    },
    Command(Command),
}

impl From<&Entry> for Resource {
    fn from(entry: &Entry) -> Self {
        Self::Entry {
            root: entry.root().into(),
            path: entry.path().into(),
            kind: entry.kind(),
            secret: entry.is_secret(),
            inert: entry.inert(),
        }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tool { name } => write!(out, "the tool {name}"),
            Self::Entry { root, path, .. } => write!(out, "{}", absolute(root, path)),
            Self::Command(Command { root, path, line }) => write!(out, "`{}` in {}", line.line, absolute(root, path)),
        }
    }
}

impl Resource {
    /// Whether both name the same thing, whatever is known of its content.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self.place(), other.place()) {
            (None, None) => self == other,
            (own, others) => own == others,
        }
    }

    /// The `root`, `path` and `kind` of an entry.
    pub(crate) fn place(&self) -> Option<(&str, &str, Kind)> {
        match self {
            Self::Entry { root, path, kind, .. } => Some((root, path, *kind)),
            Self::Tool { .. } | Self::Command(_) => None,
        }
    }

    pub(crate) fn is_secret(&self) -> bool {
        matches!(self, Self::Entry { secret: true, .. })
    }

    pub(crate) fn inert(&self) -> Option<bool> {
        match self {
            Self::Entry { inert, .. } => *inert,
            Self::Tool { .. } | Self::Command(_) => None,
        }
    }

    /// The entry itself, or a command's working folder. A tool has neither.
    pub(crate) fn entry(&self) -> Option<Entry> {
        match self {
            Self::Tool { .. } => None,
            Self::Entry {
                root,
                path,
                kind,
                secret,
                inert,
            } => Some(
                Entry::in_root(root, path, *kind)
                    .with_secret(*secret)
                    .with_inert(*inert),
            ),
            Self::Command(Command { root, path, .. }) => Some(Entry::in_root(root, path, Kind::Directory)),
        }
    }
}
