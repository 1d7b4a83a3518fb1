//! What a command sees of the files, and what becomes of its changes.
//!
//! A command gets an overlay of each root, with [`Mask`]s over what the policy closes. Its changes collect in the
//! overlay's upper layer. `upper_diff` finds them, `plan` has each one checked, and `commit` hands them to the workspace.
//! `history` does the same for the blobs that are closed in git's history.
//! This folder reads the roots through the workspace's handles, and changes them only through its commit.

mod appends;
mod commit;
mod copier;
mod excludes;
mod git_stat;
mod git_syntax;
mod history;
mod index_file;
mod layers;
mod listing;
mod masks;
mod moves;
mod outside;
mod plan;
mod policy_change;
mod upper;
mod upper_diff;
mod used_files;
mod value_search;

pub(super) use commit::{Committed, commit_changes};
pub(super) use excludes::{GlobalGitFiles, read_in_home};
pub(super) use git_syntax::quoted;
pub(super) use history::MarkedIndexCache;
pub(super) use layers::{EndedView, ListingCache, View};
pub(super) use masks::{Mask, MaskKind};
pub(super) use outside::{OutsideMasks, ScanMode};
pub(in crate::trusted) use policy_change::closes_anything;
pub(super) use value_search::ValueSearch;
