//! What a request is about, in the form that logs and approvals store.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Action, Command, DecisionCache, Entry, Kind, Policy, Ruling};

/// Enough to rebuild the Cedar entity: the other attributes follow from these.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "type")]
pub(crate) enum Resource {
    Tool { name: String },
    Entry { root: String, path: String, kind: Kind },
    Command(Command),
}

impl From<&Entry> for Resource {
    fn from(entry: &Entry) -> Self {
        Self::Entry {
            root: entry.root().into(),
            path: entry.path().into(),
            kind: entry.kind(),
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
    /// The entry itself, or a command's working folder.
    pub(crate) fn place(&self) -> Option<Entry> {
        match self {
            Self::Tool { .. } => None,
            Self::Entry { root, path, kind } => Some(entry(root, path, *kind)),
            Self::Command(Command { root, path, .. }) => Some(entry(root, path, Kind::Directory)),
        }
    }
}

/// The whole path of a resource with this `root` and `path`.
pub(crate) fn absolute(root: &str, path: &str) -> String {
    format!("{}{path}", root.trim_end_matches('/'))
}

pub(super) fn entry(root: &str, path: &str, kind: Kind) -> Entry {
    Entry::new(Path::new(root), Path::new(&absolute(root, path)), kind)
}

impl Policy {
    pub(crate) fn decide(&self, cache: &DecisionCache, action: Action, resource: &Resource) -> Arc<Ruling> {
        match resource {
            Resource::Tool { name } => self.decide_tool(cache, name),
            Resource::Command(command) => Arc::new(self.decide_command(cache, action, command)),
            Resource::Entry { root, path, kind } => self.decide_entry(cache, &entry(root, path, *kind))(action),
        }
    }
}
