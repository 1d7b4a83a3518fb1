//! Holds git's history to the policy. A blob is *closed* if it ever lay under a path that the policy closes or hides,
//! unless it is empty or equals an open working file.
//!
//! A repository is untrusted input, and git is never run on it. Everything is read through the roots' handles.
//!
//! | Step | Files |
//! |---|---|
//! | Read git's formats | `id`, `object`, `pack_index`, `delta`, `pack`, `object_folder`, `objects`, `commits`, `refs` |
//! | Find the repositories and their work trees | `survey`, `layout`, `tops` |
//! | Record where each blob has lain, whatever the policy | `scan` fills a `ledger`, `ledger_file` stores it, and `repository` keeps it current |
//! | Ask the policy | `for_call` makes a `context`. Then `judgement` for one repository, `working_files` for what is on disk, and `closure` for all, less the `exceptions`. `holdings` and `copies` find the files, and `closed` is the result |
//! | Enforce it | `file_tools`, `removals` and `arrivals`. The sandbox builds a command's view with `pack_filter` and `stand_in`, and asks `inherited` about its index |
//! | Give commands a repository outside the roots | `discovery` finds each `checkout`. `outside_blobs` and `outer_files` say what is closed in it, and `outer_changes` checks a command's changes with `outside_diff` |
//!
//! Apart from that, `inert` tells which changes to git's own files add nothing that runs, with `config`, `inert_config`
//! and `remote_url`.

mod arrivals;
mod checkout;
mod closed;
mod closure;
mod commits;
mod config;
mod context;
mod copies;
mod delta;
mod discovery;
mod exceptions;
mod file_tools;
mod for_call;
mod holdings;
mod id;
mod inert;
mod inert_config;
mod inherited;
mod judgement;
mod layout;
mod ledger;
mod ledger_file;
mod object;
mod object_folder;
mod objects;
mod outer_changes;
mod outer_files;
mod outside_blobs;
mod outside_diff;
mod pack;
mod pack_filter;
mod pack_index;
mod refs;
mod remote_url;
mod removals;
mod repository;
mod scan;
mod stand_in;
mod survey;
mod tops;
mod working_files;

pub(in crate::trusted) use checkout::{Checkout, Scope};
pub(in crate::trusted) use closed::{ClosedHistory, HeldPack, Holdings, SkippedPaths, refusal, touches_view};
pub(super) use closure::Repositories;
pub(in crate::trusted) use config::Config;
pub(super) use copies::{is_in_git_dir, may_be_copy};
pub(in crate::trusted) use discovery::{add_outer_repositories, note_outer_repositories};
pub(super) use file_tools::holds_compressed_objects;
pub(in crate::trusted) use id::Id;
pub(super) use inert::Format;
pub(in crate::trusted) use layout::{WorkTree, read_config, read_small_file};
pub(in crate::trusted) use ledger_file::{STATE_FOLDER, wait_for_lock};
pub(in crate::trusted) use object_folder::{is_loose_object, is_unfinished_object};
pub(in crate::trusted) use pack_filter::filter_pack;
pub(in crate::trusted) use stand_in::{MARKER, StandIn};
pub(in crate::trusted) use survey::{Survey, is_object_subfolder};
