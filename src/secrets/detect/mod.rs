//! Finds secrets by rules.
//!
//! Two fast passes pick the few places of a text that are worth a closer look:
//!
//! | Pass | What looks closer |
//! |---|---|
//! | `long_words` | `shape`, then `tokens` with the patterns of `rules.toml` |
//! | `cues` | `private_keys`, `credentials`, `kubernetes`, and `named` with `assignment`, `lists`, `place`, `names` and `values` |
//!
//! `random` and `placeholder` judge a value for both. A finding depends on at most 32 KiB of text to either side, and
//! the time is linear in the text.

mod assignment;
mod credentials;
mod cues;
mod detector;
mod finding;
mod kubernetes;
mod lists;
mod long_words;
mod named;
mod names;
mod place;
mod placeholder;
mod private_keys;
mod random;
mod rules;
mod shape;
mod text;
mod tokens;
mod values;

pub(crate) use detector::{Detector, RulesFile};
pub(crate) use finding::Finding;
pub(super) use finding::{KNOWN_VALUE, MAX_FINDING_BYTES};
pub(super) use long_words::for_each_long_word;
pub(super) use names::is_secret_name;
pub(super) use placeholder::is_placeholder;
pub(crate) use random::is_guessable;
pub(super) use text::is_base64;
