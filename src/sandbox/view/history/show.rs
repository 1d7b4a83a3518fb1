//! Puts stand-ins in a command's view for what is closed in history, and gives git the settings that go with them.

use std::collections::BTreeSet;
use std::path::Path;

use super::index_marks::MarkedIndexCache;
use super::mask_edit::MaskEdit;
use super::shared_layer::{Content, SharedLayer, files_for};
use super::tracked::{SPARSE_CONFIG, Sparsifier};
use crate::base::failure::{At, Outcome};
use crate::sandbox::run_dir::{InputDir, STATE};
use crate::sandbox::view::git_syntax::{include_for, pattern};
use crate::sandbox::view::layers::View;

const CONFIG_NAME: &str = "history.config";
const SPARSE_CONFIG_NAME: &str = "sparse.config";
/// Maintenance would pack the stand-ins, or prune the work trees that a command cannot see. The command's changes would
/// then be refused.
const NO_MAINTENANCE: &str = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n[receive]\n\tautogc = false\n\
                              [fetch]\n\twriteCommitGraph = false\n";

impl View<'_> {
    /// Returns files of git's config to give the command, each with its name. The first includes the others.
    pub(crate) fn show_history(
        &mut self,
        cache: &MarkedIndexCache,
        state: &Path,
        inputs: &InputDir,
    ) -> Outcome<Vec<(String, String)>> {
        let repositories = &self.history.closed.repositories;
        if repositories.is_empty() {
            return Ok(Vec::new());
        }
        let run_dir = inputs.get()?;
        let mut sparsifier = Sparsifier {
            access: self.access,
            cache,
            run_dir: &run_dir.dir,
            run_dir_path: &run_dir.path,
            trees: Vec::new(),
        };
        for layer in &mut self.layers {
            let mut masks = MaskEdit::new(&layer.path, &layer.listing, std::mem::take(&mut layer.masks));
            let mut files = Vec::new();
            for holdings in repositories {
                for path in &holdings.hidden {
                    masks.hide(path);
                }
                sparsifier.add(holdings, &mut masks).at(holdings.git_dir.display())?;
                files.extend(
                    files_for(holdings, |path| masks.visibility(path).is_some())
                        .into_iter()
                        .filter(|(path, _)| path.starts_with(masks.root)),
                );
            }
            let folders = files.iter().filter_map(|(path, content)| match content {
                Content::Opaque => Some(path.as_path()),
                _ => path.parent(),
            });
            for folder in folders.collect::<BTreeSet<_>>() {
                masks.add_folders(folder);
            }
            layer.masks = masks.finish();
            if !files.is_empty() {
                let shared = SharedLayer::get(self.access, state, &layer.path, &files).at(STATE)?;
                self.history.shared_layers.push(shared);
            }
        }
        let has_stand_ins = !self.history.shared_layers.is_empty();
        let has_outer = self.access.workspace.roots.git_folders().next().is_some();
        // `core.useReplaceRefs` is left at its default. If it is set, git 2.39 packs the stand-ins, and makes a bundle that
        // verifies but cannot be cloned.
        let mut config = String::from(if has_stand_ins || has_outer { NO_MAINTENANCE } else { "" });
        for tree in &sparsifier.trees {
            config += &include_for(&pattern(&tree.own_dir), SPARSE_CONFIG_NAME);
            // `git worktree add` copies the patterns to the new work tree.
            config += &include_for(&format!("{}/worktrees/*", pattern(&tree.git_dir)), SPARSE_CONFIG_NAME);
        }
        self.history.sparse_trees = sparsifier.trees;
        Ok(vec![
            (CONFIG_NAME.into(), config),
            (SPARSE_CONFIG_NAME.into(), SPARSE_CONFIG.into()),
        ])
    }
}
