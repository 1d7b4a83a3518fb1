//! The audit log: chained, signed JSON Lines. It touches only the audit and state folders, and the
//! archives and checkpoint files that an operator names.
//!
//! Each process writes one *stream* of records, which is stored in numbered files called *segments*.
//!
//! | Job | Modules |
//! |---|---|
//! | The format | `header`, `record` |
//! | Writing | `recorder` (a call), `traffic`, `log`, `stream`, `chain_end`, `operator` |
//! | Keys | `key`, `rotate`, `rotation` |
//! | Verifying | `verify`, `chain`, `link`, `checkpoint_file`, `pruned` |
//! | Reading | `segments`, `merge`, `event`, `filter`, `describe`, `summary`, `replay`, `position` |
//! | Archiving and deleting | `archive`, `prune` |

mod archive;
mod chain;
mod chain_end;
mod checkpoint_file;
mod describe;
mod event;
mod filter;
mod header;
mod key;
mod link;
mod log;
mod masking;
mod merge;
mod newest;
mod operator;
mod position;
mod prune;
mod pruned;
mod record;
mod recorder;
pub(in crate::trusted) mod replay;
mod rotate;
mod rotation;
mod sections;
pub(in crate::trusted) mod segments;
mod stream;
mod summary;
#[cfg(test)]
mod tests;
mod traffic;
mod verify;

pub(in crate::trusted) use archive::{Archiving, Moved, served_roots};
pub(in crate::trusted) use chain::{DeadStream, Finding};
pub(in crate::trusted) use checkpoint_file::Checkpoint;
pub(in crate::trusted) use event::Event;
pub(in crate::trusted) use filter::{Filter, PathPattern};
pub(in crate::trusted) use key::{has_signing_key, mask_key, public_key, signing_key, stored_mask_key};
pub(in crate::trusted) use log::{Intent, Log};
pub(crate) use masking::RecordMasker;
pub(in crate::trusted) use merge::{Found, Merge};
pub(in crate::trusted) use newest::{live_streams, newest_first};
pub(in crate::trusted) use operator::OperatorRecorder;
pub(in crate::trusted) use position::{Position, changes_at};
pub(in crate::trusted) use prune::{PruneTotals, Pruning};
pub(crate) use record::{Answer, Appended, Approval, Change, Decision, Reads, Status, Via, summarise};
pub(crate) use record::{AnsweredRequest, OperatorAction, Record, Recovery, Rejected, Reload, Reloaded, Start};
pub(crate) use record::{StandingApproval, Traffic};
pub(in crate::trusted) use recorder::{CallRecorder, Decisions};
pub(in crate::trusted) use rotate::KeyLock;
pub(in crate::trusted) use sections::sections;
pub(in crate::trusted) use summary::{Activity, Summary};
pub(in crate::trusted) use traffic::TrafficLog;
pub(in crate::trusted) use verify::{Report, Trust, verify};
