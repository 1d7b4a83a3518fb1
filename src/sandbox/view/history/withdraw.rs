//! Takes what a command was shown of history out of its upper layer, so that none of it is committed.
//!
//! Git copies a stand-in up when it merely sets its time, and such a copy is dropped. Any other change to one is refused.
//! A run that waits for approval comes here twice.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::index_marks::{MarkedIndex, SkippedEntries, covering, unmark};
use super::mask_edit::listing_at;
use super::tracked::{PATTERNS, SparseTree};
use crate::base::digest::common_prefix_len;
use crate::base::failure::{At, Code, Outcome, if_it_opens};
use crate::platform;
use crate::sandbox::view::index_file::IndexFile;
use crate::sandbox::view::layers::EndedView;
use crate::sandbox::view::listing::Listing;
use crate::sandbox::view::upper::UpperEntry;
use crate::workspace::Access;
use crate::workspace::git::{refusal, touches_view};
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::opener::Opener;

#[derive(Default)]
pub(crate) struct Withdrawn {
    /// The git folders that the command removed, or removed and made anew. Nothing of the view is left in those.
    pub replaced: Vec<PathBuf>,
    /// The closed files and hidden folders that stay, even if the command removed them or a folder above them.
    pub kept: BTreeSet<PathBuf>,
    /// The closed files that git's index has gained, lost or has another version of.
    pub changed_in_index: Vec<PathBuf>,
}

struct Withdrawal<'w> {
    access: &'w Access<'w>,
    view: &'w EndedView,
    uppers: &'w [Folder],
    withdrawn: Withdrawn,
}

impl EndedView {
    pub(in crate::trusted) fn withdraw_history(&self, access: &Access, uppers: &[Folder]) -> Outcome<Withdrawn> {
        let mut withdrawal = Withdrawal {
            access,
            view: self,
            uppers,
            withdrawn: Withdrawn::default(),
        };
        for upper in uppers {
            let mut shared_layers = self.history.shared_layers.iter();
            let shared = shared_layers.find(|shared| shared.folder.path == upper.path);
            let mut withdraw = || {
                self.originals
                    .make_readable(&upper.dir, ".".as_ref(), upper.dir.dir_metadata()?)?;
                shared.map_or(Ok(()), |shared| withdrawal.drop_copies(upper, &shared.folder))
            };
            withdraw().at(upper.path.display())?;
        }
        for tree in &self.history.sparse_trees {
            if !withdrawal.withdrawn.replaced.contains(&tree.git_dir) {
                withdrawal.restore(tree).at(tree.own_dir.display())?;
            }
        }
        Ok(withdrawal.withdrawn)
    }
}

impl Withdrawal<'_> {
    fn listing_at(&self, path: &Path) -> Option<&Listing> {
        let mut layers = self.view.layers.iter();
        layers.find_map(|layer| listing_at(&layer.path, &layer.listing, path))
    }

    /// Looks at each entry of `upper` that lies over one of `shared`.
    fn drop_copies(&mut self, upper: &Folder, shared: &Folder) -> io::Result<()> {
        for (name, _) in upper.entries()?.collect::<io::Result<Vec<_>>>()? {
            let Some(given) = shared.metadata_of(&name)? else {
                continue;
            };
            let handle = upper.entry_handle(&name);
            let shared = shared.entry_handle(&name);
            match self.view.originals.upper_entry(&handle)? {
                UpperEntry::Entry(left) if left.is_file() && given.is_file() && left.len() == given.len() => {
                    let [ours, theirs] =
                        [shared.open_file()?.0, handle.open_file()?.0].map(|file| self.access.control.reader(file));
                    if common_prefix_len(ours, theirs)? != given.len() {
                        return Err(touches_view(&handle.path).into());
                    }
                    upper.dir.remove_file(&name)?;
                }
                UpperEntry::Entry(left) if left.is_dir() && given.is_dir() => {
                    let (folder, _) = handle.open_folder()?;
                    if platform::is_opaque(&folder.dir)? {
                        self.note_replaced(&handle.path)?;
                        continue;
                    }
                    self.drop_copies(&folder, &shared.open_folder()?.0)?;
                    // A folder that only the view has is kept only for what the command put in it.
                    if self.listing_at(&handle.path).is_none() && folder.entries()?.next().is_none() {
                        upper.dir.remove_dir(&name)?;
                    }
                }
                _ => self.note_replaced(&handle.path)?,
            }
        }
        Ok(())
    }

    /// Only whole repositories may go.
    fn note_replaced(&mut self, path: &Path) -> Outcome<()> {
        let git_dirs = self
            .view
            .history
            .closed
            .repositories
            .iter()
            .map(|holdings| &holdings.git_dir);
        let inside: Vec<_> = git_dirs.filter(|git_dir| git_dir.starts_with(path)).cloned().collect();
        if inside.is_empty() {
            return Err(touches_view(path));
        }
        self.withdrawn.replaced.extend(inside);
        Ok(())
    }

    /// The entry at `path` in the upper layer, or the first one on the way there that is no folder.
    fn toward(&self, path: &Path) -> io::Result<Option<EntryHandle>> {
        let Some(mut folder) = self.uppers.iter().find(|upper| path.starts_with(&upper.path)).cloned() else {
            return Ok(None);
        };
        for name in path.iter().skip(folder.path.iter().count()) {
            let handle = folder.entry_handle(name);
            match self.view.originals.upper_entry(&handle)? {
                UpperEntry::Entry(left) if left.is_dir() && handle.path != path => folder = handle.open_folder()?.0,
                _ => return Ok(handle.metadata()?.map(|_| handle)),
            }
        }
        Ok(None)
    }

    /// The regular file that the command left at `path`.
    fn file_at(&self, path: &Path) -> io::Result<Option<EntryHandle>> {
        let Some(handle) = self.toward(path)?.filter(|handle| handle.path == path) else {
            return Ok(None);
        };
        Ok(handle.metadata()?.filter(|left| left.is_file()).map(|_| handle))
    }

    fn has_patterns(&self, file: &EntryHandle, tree: &SparseTree) -> io::Result<bool> {
        let mut left = Vec::new();
        file.open_file()?
            .0
            .take(tree.patterns.len() as u64 + 1)
            .read_to_end(&mut left)?;
        Ok(left == tree.patterns)
    }

    fn restore(&mut self, tree: &SparseTree) -> io::Result<()> {
        let patterns = tree.own_dir.join(PATTERNS);
        if let Some(left) = self.toward(&patterns)?.filter(|left| left.path == patterns) {
            if self.file_at(&patterns)?.is_none() || !self.has_patterns(&left, tree)? {
                return Err(touches_view(&patterns).into());
            }
            left.folder.dir.remove_file(&left.name)?;
        }
        if let Some(index) = self.file_at(&tree.own_dir.join("index"))? {
            let real = if_it_opens(self.access.opener().folder(&tree.own_dir))?;
            let entries = unmark(&index, real, &tree.skipped, &tree.scope, &tree.marked)?;
            self.require_hidden_kept(tree, &entries)?;
            self.keep_skipped_files(tree, &entries)?;
        }
        self.restore_new_work_trees(tree)
    }

    /// Git loses the marks when it builds an index anew, and then takes a hidden file for a deleted one. At an unreadable
    /// file it stops with an error, so that one is only ever dropped on purpose.
    fn require_hidden_kept(&self, tree: &SparseTree, entries: &SkippedEntries) -> io::Result<()> {
        let is_hidden = |path: &[u8]| covering(&tree.skipped, path).is_some_and(|(_, is_hidden)| *is_hidden);
        let marked = tree.marked.entries.keys().map(Vec::as_slice);
        let lost: Vec<&[u8]> = marked
            .filter(|path| !entries.contains_key(*path) && is_hidden(path))
            .collect();
        if lost.is_empty()
            || self
                .access
                .is_absence_inherited([&tree.git_dir, &tree.own_dir], self.uppers, &lost)?
        {
            return Ok(());
        }
        let message = "Git would stop tracking a file that the policy hides from you. Ask the user to do this step.";
        Err(Code::PolicyDenied.because("protected_file", message).into())
    }

    /// To apply a stash that changes a skipped file, git makes `NAME.stash.XXXXXX` and moves the file there. That fails,
    /// and leaves the stash half applied.
    fn require_no_stash_applied(&self, file: &Path) -> io::Result<()> {
        let Some(parent) = file.parent() else { return Ok(()) };
        let mut upper = Opener::new(self.uppers.to_vec());
        let mut prefix = file.file_name().unwrap_or_default().to_owned();
        prefix.push(".stash.");
        let entries = if_it_opens(upper.folder(parent).and_then(|folder| folder.entries()))?;
        for entry in entries.into_iter().flatten() {
            if entry?.0.as_encoded_bytes().starts_with(prefix.as_encoded_bytes()) {
                return Err(refusal(format!(
                    "The stash changes '{}', which the policy closes, so git cannot apply it here. Ask the user to do \
                     this step.",
                    file.display()
                ))
                .into());
            }
        }
        Ok(())
    }

    /// When a checkout adds a skipped path to the index or drops it, git removes the file that is there, whatever the
    /// person has changed in it.
    fn keep_skipped_files(&mut self, tree: &SparseTree, entries: &SkippedEntries) -> io::Result<()> {
        let in_tree = |path: &[u8]| tree.path.join(platform::path_from_bytes(path));
        let before = &tree.marked.entries;
        let all = before.keys().chain(entries.keys());
        let changed: BTreeSet<&Vec<u8>> = all.filter(|path| before.get(*path) != entries.get(*path)).collect();
        let covers = changed.iter().filter_map(|path| covering(&tree.skipped, path));
        let mut kept: BTreeSet<&Vec<u8>> = covers.map(|(path, _)| path).collect();
        for path in &kept {
            self.require_no_stash_applied(&in_tree(path))?;
        }
        // One line may have gone to another commit and come back.
        for name in ["HEAD", "ORIG_HEAD", "reftable/tables.list"] {
            if self.file_at(&tree.own_dir.join(name))?.is_some() {
                kept.extend(tree.skipped.keys());
            }
        }
        self.withdrawn.kept.extend(kept.into_iter().map(|path| in_tree(path)));
        self.withdrawn
            .changed_in_index
            .extend(changed.into_iter().map(|path| in_tree(path)));
        Ok(())
    }

    /// A work tree that was added from `tree` has a copy of its patterns, and marks to match.
    fn restore_new_work_trees(&self, tree: &SparseTree) -> io::Result<()> {
        let linked = tree.git_dir.join("worktrees");
        let left = self.toward(&linked)?.filter(|left| left.path == linked);
        let Some((folder, _)) = left.map(|left| if_it_opens(left.open_folder())).transpose()?.flatten() else {
            return Ok(());
        };
        for entry in folder.entries()? {
            let own_dir = folder.path_of(&entry?.0);
            let Some(copy) = self.file_at(&own_dir.join(PATTERNS))? else {
                continue;
            };
            if self.listing_at(&own_dir).is_some() || !self.has_patterns(&copy, tree)? {
                continue;
            }
            match &tree.users_patterns {
                Some(patterns) => IndexFile::open(&copy)?.rewrite(patterns)?,
                None => copy.folder.dir.remove_file(&copy.name)?,
            }
            if let Some(index) = self.file_at(&own_dir.join("index"))? {
                unmark(&index, None, &tree.skipped, &tree.scope, &MarkedIndex::default())?;
            }
        }
        Ok(())
    }
}
