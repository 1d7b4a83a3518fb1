//! The roots, and the source of every handle into them.
//!
//! A tool gets an [`Access`] and asks it for permits. A permit is made only here, from a [`Proof`](crate::authz::Proof),
//! and offers only what the proof covers. The modules marked `pub(in crate::trusted)` deal in raw handles: the sandbox's
//! view uses them, and tools cannot.

mod access;
mod attributes;
mod bookmark;
mod claims;
mod command;
pub(in crate::trusted) mod commit;
pub(in crate::trusted) mod dry_run;
mod ewah;
mod exclude;
pub(in crate::trusted) mod git;
pub(in crate::trusted) mod git_index;
pub(in crate::trusted) mod handle;
mod ignores;
mod inert;
mod locks;
pub(in crate::trusted) mod masked_paths;
mod names;
mod network;
mod open_file;
pub(in crate::trusted) mod opener;
pub(in crate::trusted) mod previewer;
mod read;
mod resolve;
mod reveal;
pub(in crate::trusted) mod roots;
pub(in crate::trusted) mod secrecy;
mod transfer;
mod tree;
pub(in crate::trusted) mod undo;
mod walk;
mod write;
mod write_back;

pub(crate) use access::Access;
pub(in crate::trusted) use access::{Workspace, trace};
pub(crate) use attributes::Attributes;
pub(in crate::trusted) use claims::Reach;
pub(crate) use command::CommandPermit;
pub(in crate::trusted) use commit::{DiskFeatures, await_commits, probe_disk};
pub(in crate::trusted) use git_index::tracked_paths;
pub(in crate::trusted) use handle::remove_tree;
pub(crate) use network::Network;
pub(crate) use read::{EntryInfo, ReadPermit};
pub(crate) use roots::normalise;
pub(crate) use transfer::{Subject, Transfer};
pub(crate) use undo::Reason;
pub(in crate::trusted) use undo::{Diffs, KeptCall, Restoration, Store as UndoStore, Undo};
pub(crate) use walk::{Filter, Found, Selection, WalkPermit};
pub(crate) use write::WritePermit;
