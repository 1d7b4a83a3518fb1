//! Has git leave alone the paths that it tracks, or once tracked, and that the command may not read.
//!
//! To git a masked file would look changed or deleted, and `git commit -a` would record that. A checkout would write a
//! stand-in to such a path. So each work tree is made a sparse checkout without those paths: it gets patterns that leave
//! them out, and an index in which they are marked skip-worktree, as git itself would mark them. The same is done with
//! all that a work tree has outside the roots.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::index_marks::{MarkedIndex, MarkedIndexCache, mark};
use super::mask_edit::MaskEdit;
use crate::platform::{self, Dir};
use crate::sandbox::view::git_syntax::pattern;
use crate::sandbox::view::listing::Visibility;
use crate::sandbox::view::masks::MaskKind;
use crate::workspace::git::{Holdings, MARKER, Scope, SkippedPaths, read_config, read_small_file};
use crate::workspace::{Access, Attributes};

pub(super) const PATTERNS: &str = "info/sparse-checkout";
/// Without the third, git takes the mark off each file that is there. The index must list every file, to be unmarked.
pub(super) const SPARSE_CONFIG: &str = "[core]\n\tsparseCheckout = true\n\tsparseCheckoutCone = false\n\
                                        [sparse]\n\texpectFilesOutsideOfPatterns = true\n[index]\n\tsparse = false\n";

/// A work tree as the command was given it.
pub(super) struct SparseTree {
    pub path: PathBuf,
    /// Its repository, and the folder that has its index. They differ for a linked work tree.
    pub git_dir: PathBuf,
    pub own_dir: PathBuf,
    pub skipped: SkippedPaths,
    pub scope: Scope,
    pub marked: Arc<MarkedIndex>,
    pub patterns: Vec<u8>,
    /// The first part of `patterns`, if the person has a sparse checkout.
    pub users_patterns: Option<Vec<u8>>,
}

/// Writes the files that a work tree is given to the run's folder.
pub(super) struct Sparsifier<'s> {
    pub access: &'s Access<'s>,
    pub cache: &'s MarkedIndexCache,
    pub run_dir: &'s Dir,
    pub run_dir_path: &'s Path,
    pub trees: Vec<SparseTree>,
}

impl Sparsifier<'_> {
    /// Adds those of the repository's work trees that have their index in the root of `masks`.
    pub(super) fn add(&mut self, holdings: &Holdings, masks: &mut MaskEdit) -> io::Result<()> {
        let mut by_own_dir = BTreeMap::<&Path, (&Path, SkippedPaths)>::new();
        for (tree, skipped) in &holdings.work_trees {
            let merged = by_own_dir
                .entry(&tree.git_dir)
                .or_insert((&tree.path, SkippedPaths::new()));
            merged.1.extend(skipped.clone());
        }
        for (own_dir, (path, skipped)) in by_own_dir {
            if masks.listing_at(own_dir).is_none() {
                continue;
            }
            let mut checkouts = self.access.workspace.roots.checkouts();
            let checkout = checkouts.find(|checkout| checkout.own_dir == own_dir);
            let mut tree = SparseTree {
                path: path.into(),
                git_dir: holdings.git_dir.clone(),
                own_dir: own_dir.into(),
                skipped,
                scope: checkout.map_or_else(Scope::whole, |checkout| checkout.scope.clone()),
                marked: Arc::default(),
                patterns: Vec::new(),
                users_patterns: None,
            };
            self.mark_index(&mut tree, masks)?;
            self.add_patterns(&mut tree, masks)?;
            self.trees.push(tree);
        }
        Ok(())
    }

    fn mark_index(&self, tree: &mut SparseTree, masks: &mut MaskEdit) -> io::Result<()> {
        let index = tree.own_dir.join("index");
        if masks.visibility(&index) != Some(Visibility::Readable) {
            return Ok(());
        }
        let handle = self.access.opener().entry_handle(&index)?;
        let (marked, attributes) = mark(self.cache, &handle, &tree.skipped, &tree.scope)?;
        if !marked.bytes.is_empty() {
            masks.add(&index, self.substitute("index", &marked.bytes, attributes)?);
        }
        tree.marked = marked;
        Ok(())
    }

    fn add_patterns(&self, tree: &mut SparseTree, masks: &mut MaskEdit) -> io::Result<()> {
        let mut opener = self.access.opener();
        let file = tree.own_dir.join(PATTERNS);
        let is_on = read_config(&mut opener, &[&tree.git_dir, &tree.own_dir])?.is_core_on("sparseCheckout");
        // The person's patterns would bring in paths outside the roots.
        if is_on && tree.scope.is_whole() && masks.visibility(&file) == Some(Visibility::Readable) {
            tree.users_patterns = read_small_file(&mut opener, &file)?;
        }
        // In a sparse checkout, git takes the mark off whatever the patterns include.
        let users_own = tree.marked.users_own.iter();
        let users_own = users_own.filter(|path| tree.users_patterns.is_none() && tree.scope.holds(path));
        let everything_in = |folder| format!("/{}*", pattern(&platform::path_from_bytes(folder)));
        let in_roots = || {
            Vec::from_iter(tree.scope.folders().map(everything_in))
                .join("\n")
                .into()
        };
        tree.patterns = tree.users_patterns.clone().unwrap_or_else(in_roots);
        tree.patterns.extend(format!("\n# {MARKER}\n").bytes());
        for path in tree.skipped.keys().chain(users_own) {
            tree.patterns
                .extend(format!("!/{}\n", pattern(&platform::path_from_bytes(path))).bytes());
        }
        let folder = masks
            .listing_at(&tree.own_dir)
            .map(|listing| listing.attributes)
            .unwrap_or_default();
        let attributes = Attributes {
            mode: folder.mode & 0o666,
            ..folder
        };
        masks.add(&file, self.substitute("patterns", &tree.patterns, attributes)?);
        Ok(())
    }

    fn substitute(&self, what: &str, bytes: &[u8], attributes: Attributes) -> io::Result<MaskKind> {
        let name = format!("{what}-{}", self.trees.len());
        self.run_dir.write(&name, bytes)?;
        Ok(MaskKind::Substitute {
            source: self.run_dir_path.join(name),
            attributes,
        })
    }
}
