//! What a command sees of the files, and what becomes of its changes.
//!
//! A command gets an overlay of each root, with [`Mask`]s over what the policy closes. Its changes collect in the
//! overlay's upper layer. `upper_diff` finds them, `plan` has each one checked, and `commit` hands them to the workspace.
//! `history` does the same for the blobs that are closed in git's history.
//! While the command runs, `follower` keeps up with what others change, and `opens` learns what it reads.
//! This folder reads the roots through the workspace's handles, and changes them only through its commit.

mod appends;
mod commit;
mod conflicts;
mod copier;
mod excludes;
mod follower;
mod git_stat;
mod git_syntax;
mod held_files;
mod history;
mod index_file;
mod layers;
mod listing;
mod masks;
mod mirror;
mod mirrored;
mod mounted;
mod moves;
mod object_folders;
mod open_indexes;
mod opens;
mod outside;
mod parts;
mod plan;
mod policy_change;
mod set_aside;
mod snapshot;
mod tree_watch;
mod upper;
mod upper_diff;
mod used_files;
mod value_search;

pub(super) use commit::{Committed, commit_changes};
pub(super) use excludes::{GlobalGitFiles, read_in_home};
pub(super) use follower::{EXPOSED, Follower, exposed};
pub(super) use git_syntax::quoted;
pub(super) use held_files::held_files;
pub(super) use history::MarkedIndexCache;
pub(super) use layers::{EndedView, View};
pub(super) use masks::{Mask, MaskKind};
pub(super) use mounted::{Mounted, as_folder};
pub(super) use outside::{OutsideMasks, ScanMode};
pub(super) use parts::Part;
pub(in crate::trusted) use policy_change::closes_anything;
pub(super) use set_aside::set_work_aside;
pub(super) use snapshot::{ListingCache, Snapshot};
pub(super) use value_search::ValueSearch;
