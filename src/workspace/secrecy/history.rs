//! Who wrote the versions of the file at one path. Each version is known by a keyed digest.

use std::time::SystemTime;

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// An undo can bring back an earlier version, so a few of each kind are remembered.
const MAX_VERSIONS: usize = 8;

/// The empty history is that of a path which no agent has changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct History {
    /// An agent has written here, so a part of any later version may be its work.
    is_touched: bool,
    /// What agents put here, oldest first.
    written: Vec<Written>,
    /// The versions by people that agents replaced or removed, oldest first.
    displaced: Vec<Displaced>,
    /// The file that was secret when a command could write into it.
    #[serde(skip_serializing_if = "Option::is_none")]
    sealed: Option<Inode>,
    /// For a root: since when commands have written to it without a commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    untracked_since: Option<Timestamp>,
}

/// A new file may get the number of a deleted one, but not its time of creation.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Inode {
    number: u64,
    created: Option<Timestamp>,
}

impl Inode {
    fn of(metadata: &Metadata) -> Self {
        Self {
            number: metadata.ino(),
            created: metadata.created().ok().and_then(|time| time.into_std().try_into().ok()),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Written {
    /// `None` if the file was too large to digest.
    digest: Option<String>,
    /// The agent, unless the version may hold bytes that it has not seen.
    owner: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Displaced {
    digest: String,
    /// No agent had written here before this version.
    is_untouched: bool,
}

impl History {
    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has_version_of(&self, agent: &str) -> bool {
        let mut owners = self.written.iter().map(|version| version.owner.as_deref());
        owners.any(|owner| owner == Some(agent))
    }

    /// Whether `agent` wrote this very version, and knows all that it holds.
    pub(crate) fn is_own(&self, agent: &str, digest: &str) -> bool {
        self.versions(digest)
            .any(|version| version.owner.as_deref() == Some(agent))
    }

    /// Whether an agent may have chosen all that this version holds.
    pub(crate) fn is_by_an_agent(&self, digest: &str) -> bool {
        let could_be = |version: &Written| version.digest.as_deref().is_none_or(|written| written == digest);
        self.by_a_person(digest).is_none() && self.written.iter().any(could_be)
    }

    /// Whether no part of this version can be an agent's.
    pub(crate) fn is_untouched(&self, digest: &str) -> bool {
        !self.is_touched || self.by_a_person(digest).is_some_and(|version| version.is_untouched)
    }

    /// Whether this version was a person's when an agent displaced it.
    pub(crate) fn has_displaced(&self, digest: &str) -> bool {
        self.by_a_person(digest).is_some()
    }

    pub(crate) fn is_sealed(&self, file: &Metadata) -> bool {
        self.sealed == Some(Inode::of(file))
    }

    pub(crate) fn seal(&mut self, file: &Metadata) {
        self.sealed = Some(Inode::of(file));
    }

    /// For a root: whether a change in it at `time` may have been a command's own.
    pub(crate) fn was_untracked_at(&self, time: SystemTime) -> bool {
        let time = Timestamp::try_from(time).unwrap_or(Timestamp::MAX);
        self.untracked_since.is_some_and(|since| time >= since)
    }

    pub(crate) fn lose_track(&mut self, now: Timestamp) {
        self.untracked_since.get_or_insert(now);
    }

    fn versions(&self, digest: &str) -> impl Iterator<Item = &Written> {
        self.written
            .iter()
            .filter(move |version| version.digest.as_deref() == Some(digest))
    }

    fn by_a_person(&self, digest: &str) -> Option<&Displaced> {
        self.displaced.iter().find(|version| version.digest == digest)
    }

    /// The version with this digest is about to be replaced or removed.
    pub(crate) fn displace(&mut self, digest: String) {
        if !self.is_by_an_agent(&digest) && !self.has_displaced(&digest) {
            let is_untouched = !self.is_touched;
            push_latest(&mut self.displaced, Displaced { digest, is_untouched });
        }
    }

    pub(crate) fn write(&mut self, digest: Option<String>, owner: Option<&str>) {
        self.is_touched = true;
        let owner = owner.map(Into::into);
        push_latest(&mut self.written, Written { digest, owner });
    }

    /// An undo brings a version back. That makes it nobody's own that it was not before.
    pub(crate) fn restore(&mut self, digest: Option<String>) {
        let known = digest.as_deref().unwrap_or_default();
        if let Some(version) = self.by_a_person(known) {
            self.is_touched = !version.is_untouched;
            // Otherwise an agent could write a guess in between, and see whether the restored file opens.
            self.written.retain(|version| version.digest != digest);
            return;
        }
        let owner = self.versions(known).find_map(|version| version.owner.clone());
        self.write(digest, owner.as_deref());
    }

    /// The file of `source` moves here. What was written here before must not vouch for it.
    pub(crate) fn take_over(&mut self, source: &Self) {
        self.is_touched = source.is_touched;
        self.sealed = source.sealed;
        self.written.clone_from(&source.written);
        for version in &source.displaced {
            push_latest(&mut self.displaced, version.clone());
        }
    }

    /// What holds while either the file of this history or that of `next` may be in place: the doubts of both.
    pub(crate) fn on_the_way_to(&self, next: &Self) -> Self {
        let mut both = self.clone();
        both.is_touched |= next.is_touched;
        both.sealed = next.sealed.or(self.sealed);
        both.displaced.clone_from(&next.displaced);
        for version in both.written.iter_mut().filter(|old| !next.written.contains(old)) {
            version.owner = None;
        }
        for version in next.written.iter().filter(|new| !self.written.contains(new)) {
            both.written.push(Written {
                digest: version.digest.clone(),
                owner: None,
            });
        }
        both
    }
}

fn push_latest<T: PartialEq>(versions: &mut Vec<T>, latest: T) {
    versions.retain(|version| *version != latest);
    versions.push(latest);
    versions.drain(..versions.len().saturating_sub(MAX_VERSIONS));
}
