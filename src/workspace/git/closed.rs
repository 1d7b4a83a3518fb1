//! What one caller may not have of the history in the roots, at one moment.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::id::{Format, Id};
use super::layout::WorkTree;
use super::outside_blobs::PackedBlobs;
use crate::base::failure::{Code, Failure};

/// Paths within a work tree that git must leave alone, each with whether it is hidden rather than merely unreadable.
pub(crate) type SkippedPaths = BTreeMap<Vec<u8>, bool>;

#[derive(Default)]
pub(crate) struct ClosedHistory {
    /// Only those in which something is withheld, skipped or guarded.
    pub repositories: Vec<Holdings>,
    /// The blobs and large files that are closed, and those that only `use_files` opens. None may get another path.
    pub(super) guarded: BTreeSet<Id>,
    /// Every path at which one of them has lain.
    pub(super) places: HashSet<PathBuf>,
    /// The contents that `use_files` opens, each with a path that it has lain at.
    pub used_versions: Vec<(PathBuf, Vec<u8>)>,
    /// Every file and folder that holds closed objects, or may.
    pub withheld: BTreeSet<PathBuf>,
    /// What commands neither see nor change in the git folders of outer repositories.
    pub(super) foreign: Vec<PathBuf>,
}

/// What one repository has of it.
#[derive(Default)]
pub(crate) struct Holdings {
    pub git_dir: PathBuf,
    pub has_reftable: bool,
    /// Whether it holds or borrows a guarded blob, or cannot be scanned.
    pub is_guarded: bool,
    /// Why none of its objects is open. The text completes "It has".
    pub excess: Option<&'static str>,
    /// The closed blobs that it holds or borrows, sorted.
    pub blobs: Vec<Id>,
    /// For an outer repository of which the roots cover a part: the blobs that have lain in a root. All others are closed.
    pub(super) inside: Option<Arc<HashSet<Id>>>,
    /// The loose ones of those others that are not among `blobs`, sorted.
    pub outside_blobs: Vec<Id>,
    /// All that it has, if it [`Self::hides_packs`].
    pub packs: Vec<HeldPack>,
    /// Large files that are closed, git's plain copies of closed files, and files whose objects are unknown.
    pub hidden: Vec<PathBuf>,
    pub work_trees: Vec<(WorkTree, SkippedPaths)>,
}

pub(crate) struct HeldPack {
    pub path: PathBuf,
    pub size: u64,
    /// Differs if the pack or its index is another file.
    pub version: Id,
    pub(super) format: Format,
    /// The closed blobs in it, sorted.
    pub blobs: Vec<Id>,
    /// Those that have never lain in a root.
    pub outside: Option<Arc<PackedBlobs>>,
}

impl ClosedHistory {
    /// Whether any blob must get no other path.
    pub(super) fn guards_blobs(&self) -> bool {
        !self.guarded.is_empty() || self.repositories.iter().any(Holdings::is_partial)
    }

    /// Whether a command may have been shown another content under this blob's name.
    pub(super) fn may_stand_in_for(&self, blob: &Id) -> bool {
        let is_outside = |holdings: &Holdings| holdings.outside_blobs.binary_search(blob).is_ok();
        self.guarded.contains(blob) || self.repositories.iter().any(is_outside)
    }

    pub(super) fn withholds(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.withheld.contains(path))
    }

    /// The innermost guarded repository that `path` lies in.
    pub(super) fn guarded_around(&self, path: &Path) -> Option<&Holdings> {
        let guarded = self.repositories.iter().filter(|holdings| holdings.is_guarded);
        let around = guarded.filter(|holdings| path.starts_with(&holdings.git_dir));
        around.max_by_key(|holdings| holdings.git_dir.as_os_str().len())
    }
}

impl Holdings {
    /// Whether it is an outer repository with history outside the roots.
    pub(crate) fn is_partial(&self) -> bool {
        self.inside.is_some()
    }

    /// Whether a command gets filtered copies in place of its packs.
    pub(crate) fn hides_packs(&self) -> bool {
        !self.blobs.is_empty() || self.is_partial()
    }

    /// For the agent, if none of the repository's objects is open.
    pub(crate) fn explain_excess(&self) -> Option<String> {
        Some(format!(
            "Git's objects in '{}' are withheld, as the gateway cannot tell which of them the policy closes: the \
             repository has {}. Ask the user to run git there, or to remove such objects with `git gc --prune=now`.",
            self.git_dir.display(),
            self.excess?
        ))
    }
}

pub(crate) fn refusal(message: String) -> Failure {
    Code::PolicyDenied.because("closed_history", message)
}

/// For a change to an outer repository that would reach beyond the roots.
pub(super) fn beyond_roots(message: String) -> Failure {
    Code::PolicyDenied.because("outer_repository", message)
}

pub(crate) fn touches_view(path: &Path) -> Failure {
    refusal(format!(
        "'{}' cannot be changed, because git's history holds files that the policy closes, and you are shown stand-ins \
         for them. The repository is not damaged. Leave `git gc`, `repack`, `prune`, `pack-refs`, `replace` and \
         `sparse-checkout`, and copies of the repository, to the user.",
        path.display()
    ))
}
