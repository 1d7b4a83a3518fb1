//! What is closed in history for one command, and what the command was given in its place.

use std::path::{Path, PathBuf};

use super::shared_layer::SharedLayer;
use super::tracked::SparseTree;
use crate::base::failure::Outcome;
use crate::sandbox::closed_files::GitHints;
use crate::sandbox::view::listing::Listing;
use crate::sandbox::view::masks::{Mask, MaskKind};
use crate::workspace::CommandPermit;
use crate::workspace::git::{ClosedHistory, Holdings, Survey, is_object_subfolder};

pub(crate) struct ShownHistory {
    pub(in crate::trusted) closed: ClosedHistory,
    /// Every folder named `objects` that may be git's.
    pub(in crate::trusted) stores: Vec<PathBuf>,
    pub(super) shared_layers: Vec<SharedLayer>,
    pub(super) sparse_trees: Vec<SparseTree>,
}

impl ShownHistory {
    /// Each of `roots` comes with its listing and its masks. Nothing is shown in place of what is closed yet.
    pub(in super::super) fn find<'l>(
        permit: &CommandPermit,
        roots: impl Iterator<Item = (&'l Path, &'l Listing, &'l [Mask])>,
    ) -> Outcome<Self> {
        let mut survey = Survey::default();
        for (root, listing, masks) in roots {
            add_repositories(&mut survey, &mut root.to_owned(), listing);
            let withheld = masks.iter().filter(|mask| mask.withholds());
            let withheld = withheld.map(|mask| (mask.path.clone(), matches!(mask.kind, MaskKind::Hidden { .. })));
            survey.withheld.extend(withheld);
        }
        let used: Vec<PathBuf> = permit.used_paths().map(Into::into).collect();
        Ok(Self {
            closed: permit.access.closed_history(&survey, &used)?,
            stores: survey.object_folders.into_keys().collect(),
            shared_layers: Vec::new(),
            sparse_trees: Vec::new(),
        })
    }

    /// The layer to lie between the masks of `root` and the root itself.
    pub(crate) fn shared_layer(&self, root: &Path) -> Option<PathBuf> {
        let layer = self.shared_layers.iter().find(|layer| layer.folder.path == root)?;
        Some(layer.path.clone())
    }

    /// For a sandbox that can put nothing in their place: masks over the files below `top` that hold closed blobs.
    pub(crate) fn masks_below(&self, top: &Path) -> impl Iterator<Item = Mask> {
        let below = self.closed.withheld.iter().filter(move |path| path.starts_with(top));
        below.map(|path| Mask {
            path: path.clone(),
            kind: MaskKind::Unreadable,
        })
    }

    /// The secret values of the earlier versions of the files that the command uses.
    pub(crate) fn used_values(&self, permit: &CommandPermit) -> Outcome<Vec<Vec<u8>>> {
        permit.values_of_versions(&self.closed.used_versions)
    }

    /// Why git may fail in the command.
    pub(crate) fn git_hints(&self, permit: &CommandPermit) -> GitHints {
        let repositories = &self.closed.repositories;
        let root = permit.access.workspace.roots.outermost(&permit.working_dir);
        GitHints {
            excess: repositories.iter().find_map(Holdings::explain_excess),
            lacks_repository: root.is_some_and(|root| root.lacks_repository),
            has_history_outside: repositories.iter().any(Holdings::is_partial),
        }
    }
}

fn add_repositories(survey: &mut Survey, path: &mut PathBuf, listing: &Listing) {
    let git = ".git".as_ref();
    if listing.visibility(git).is_some() && listing.folder(git).is_none() {
        survey.git_links.push(path.join(git));
    }
    if path.ends_with("objects") && listing.folders().any(|(name, ..)| is_object_subfolder(name)) {
        let below = listing.folders().map(|(_, _, below)| below?.stamp);
        survey
            .object_folders
            .insert(path.clone(), below.chain([listing.stamp]).collect());
    }
    for (name, _, below) in listing.folders() {
        if let Some(below) = below.filter(|below| below.has_git_names || name == "objects") {
            path.push(name);
            add_repositories(survey, path, below);
            path.pop();
        }
    }
}
