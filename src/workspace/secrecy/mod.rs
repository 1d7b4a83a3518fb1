//! What the workspace knows of the secrets in its roots. It reads files without a permit, and gives out only verdicts
//! and masks.
//!
//! | Question | Files |
//! |---|---|
//! | Is this file secret? | `look` answers the authorizer with `judge`, which uses `examples` and caches in `verdicts` |
//! | Did an agent write it? | `history` for one path, and `authors` stores them. A commit updates them, or else `direct_writes` |
//! | Is it another name of a closed file? | `hard_links`, with `link_index` and `link_cache` |
//! | Which values are secret anywhere? | `value_scan` finds them, and `known_values` keeps them |
//! | Did a command write the values of a closed file into it? | `written_values` |
//! | Which values of open files could a command print? | `nearby_values` finds them, and `open_values` keeps them |

mod authors;
mod direct_writes;
mod examples;
mod hard_links;
mod history;
mod judge;
mod known_values;
mod link_cache;
mod link_index;
mod look;
mod nearby_values;
mod open_values;
mod scan_state;
mod stamp;
mod sweep;
mod value_scan;
mod verdicts;
mod written_values;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use authors::Authors;
pub(super) use authors::{AuthorsLock, Histories, make_room};
pub(super) use history::History;
use known_values::LearnedValues;
pub(super) use link_cache::LinkCache;
use open_values::OpenValues;
use scan_state::ValueScan;
pub(in crate::trusted) use stamp::Stamp;
use verdicts::Verdicts;
use written_values::WrittenValues;

use crate::base::digest::random;
use crate::secrets::{Detector, MaskKey, Masker, Origin, Secrets};

pub(in crate::trusted) struct Secrecy {
    pub secrets: Secrets,
    pub written_values: WrittenValues,
    pub open_values: OpenValues,
    pub(super) authors: Authors,
    verdicts: Verdicts,
    values: LearnedValues,
    /// Only a server has one.
    scan: OnceLock<ValueScan>,
}

/// The built-in rules and a key that is stored nowhere, for a workspace that serves no agent.
impl Default for Secrecy {
    fn default() -> Self {
        Self::new(Secrets {
            detector: Detector::default(),
            key: MaskKey::new(random()),
        })
    }
}

impl Secrecy {
    pub(crate) fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            written_values: WrittenValues::default(),
            open_values: OpenValues::default(),
            authors: Authors::default(),
            verdicts: Verdicts::default(),
            values: LearnedValues::default(),
            scan: OnceLock::new(),
        }
    }

    /// The same, with the histories in this state folder. Without them, no file for secrets can be changed.
    pub(crate) fn with_state(self, state: &Path, roots: Vec<PathBuf>) -> Self {
        Self {
            written_values: WrittenValues::new(state, roots),
            authors: Authors::new(state),
            ..self
        }
    }

    /// What a history keeps of a file. Guesses at the file cannot be tested against it without the key.
    pub(super) fn version_digest(&self, sha256: &str) -> String {
        self.secrets.key.digest(&[b"version", sha256.as_bytes()])
    }

    /// Masks by the rules, and by the values that are known to be secret for this origin as of the latest `refresh`.
    pub(crate) fn masker(&self, origin: Origin) -> Masker<'_> {
        let known = self
            .values
            .search()
            .into_iter()
            .chain(self.written_values.for_origin(&origin));
        self.secrets.masker(origin, known.collect())
    }
}
