//! The one engine that changes the roots. A call hands it authorized changes, and it makes all of them or none.
//!
//! `transaction` runs these phases in order:
//!
//! 1. Stage: `staging` builds each new entry under a hidden name beside its target.
//! 2. Check: `precheck` confirms that each entry to be removed is as it was when it was authorized, and not in use.
//! 3. Record: the intent goes into the audit log and the `plan` into the `journal`, and both are synced.
//! 4. Apply: each `swap` exchanges a staged entry with its target, and `recheck` examines the displaced entry again.
//!    Around that, `authorship` notes who wrote each file for secrets.
//! 5. Clean up: `cleanup` moves the displaced files into the undo store, or removes them.
//!
//! A failure in phase 4 is rolled back at once. After a crash, `recovery` finishes or rolls back from the journal.

mod authorship;
mod change;
mod cleanup;
mod in_place;
mod in_use;
mod journal;
mod journal_v1;
mod plan;
mod precheck;
mod probe;
mod recheck;
mod recovery;
mod renames;
mod staging;
mod step;
mod swap;
mod transaction;
mod under_way;

pub(crate) use authorship::Authorship;
pub(crate) use change::{Cache, EntryChange, Form, Version};
pub(crate) use in_place::is_appendable;
pub(crate) use in_use::{OtherProcesses, Writing, in_use, lock_failed};
pub(crate) use journal::{Header, Journal, JournalContents};
pub(crate) use plan::Touch;
pub(crate) use probe::{DiskFeatures, probe_disk};
pub(crate) use staging::Staging;
pub(crate) use step::{Operation, Step};
pub(crate) use transaction::ChangeSet;
pub(crate) use under_way::await_commits;
