//! Finds secrets in bytes, masks them, and puts them back. Everything here is a function of its arguments: nothing
//! opens a file or asks a service.
//!
//! | Step | Files |
//! |---|---|
//! | What is a secret | `detect` by rules, and `known` by value. `format` says how a file's text is read |
//! | Whether a file with a guarded name is closed | `guarded` |
//! | What stands in its place | `mask`, with the ids of `key`. `width` covers UTF-16 |
//! | A file of any size | `blocks` |
//! | From masks back to values | `restore` |

mod blocks;
mod detect;
mod format;
pub(crate) mod guarded;
mod key;
mod known;
mod mask;
mod restore;
mod width;

pub(crate) use blocks::{BLOCK_BYTES, Block, Blocks, CONTEXT_BYTES, Stored};
pub(crate) use detect::{Detector, RulesFile, is_guessable};
pub(crate) use format::Format;
pub(crate) use key::{MAX_MASK_BYTES, MaskKey, mask_around, mask_shaped};
pub(crate) use known::KnownValues;
pub(crate) use mask::{Masker, Origin, Secrets};
pub(crate) use restore::{Restorer, StoredSecrets, misplaced_mask};
