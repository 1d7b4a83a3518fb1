//! What an action comes to, once all that it needs on the way is counted.
//!
//! The workspace takes these steps on real entries. Here they are taken on a name alone.

use std::path::Path;
use std::sync::Arc;

use super::{Action, DecisionCache, Entry, Kind, Policy, Resource, Ruling};

/// One decision that a request depends on.
#[derive(Clone)]
pub(crate) struct Step {
    pub action: Action,
    pub resource: Resource,
    pub ruling: Arc<Ruling>,
}

impl Step {
    /// The first of the two, unless the second is stricter.
    pub(crate) fn or_stricter(self, other: Option<Self>) -> Self {
        other
            .filter(|other| other.ruling.verdict > self.ruling.verdict)
            .unwrap_or(self)
    }
}

impl Action {
    /// The other actions that this one needs. A command needs `list` on its working folder.
    pub(super) fn prerequisites(self) -> &'static [Self] {
        match self {
            Self::Call | Self::List => &[],
            Self::Connect => &[Self::Execute, Self::List],
            Self::Read | Self::Create | Self::Write | Self::Delete | Self::Execute => &[Self::List],
        }
    }
}

impl Entry {
    pub(crate) fn location(&self) -> &Path {
        Path::new(self.absolute())
    }

    pub(crate) fn folders_above(&self) -> impl Iterator<Item = Self> {
        Self::folders_between(Path::new(self.root()), self.location())
    }

    /// The folders that lie below `root` and above `path`, the nearest first.
    pub(crate) fn folders_between(root: &Path, path: &Path) -> impl Iterator<Item = Self> {
        let above = path
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.as_os_str().len() > root.as_os_str().len());
        above.map(|folder| Self::new(root, folder, Kind::Directory))
    }
}

impl Policy {
    pub(crate) fn step(&self, cache: &DecisionCache, action: Action, resource: &Resource) -> Step {
        Step {
            action,
            resource: resource.clone(),
            ruling: self.decide(cache, action, resource),
        }
    }

    /// The strictest `list` above `entry`, of those that `blocks`.
    pub(crate) fn obstacle(
        &self,
        cache: &DecisionCache,
        entry: &Entry,
        blocks: impl Fn(&Entry, &Ruling) -> bool,
    ) -> Option<Step> {
        let blocking = entry.folders_above().filter_map(|folder| {
            let ruling = self.decide_entry(cache, &folder)(Action::List);
            blocks(&folder, &ruling).then(|| Step {
                action: Action::List,
                resource: (&folder).into(),
                ruling,
            })
        });
        blocking.max_by_key(|step| step.ruling.verdict)
    }

    /// The strictest of the request, its prerequisites, and any forbid on a folder above it.
    pub(crate) fn strictest_step(&self, cache: &DecisionCache, action: Action, resource: &Resource) -> Step {
        let own = self.step(cache, action, resource);
        let Some(place) = resource.place() else { return own };
        let listed = Resource::from(&place);
        let needed = action
            .prerequisites()
            .iter()
            .map(|&needed| Some(self.step(cache, needed, if needed == Action::List { &listed } else { resource })));
        needed
            .fold(own, Step::or_stricter)
            .or_stricter(self.obstacle(cache, &place, |_, ruling| ruling.forbids()))
    }
}
