//! What the workspace knows of the secrets in its roots. It reads files without a permit, and gives out only verdicts
//! and masks.
//!
//! | Question | Files |
//! |---|---|
//! | Is this file secret? | `look` answers the authorizer with `judge`, which uses `examples` and caches in `verdicts` |
//! | Did an agent write it? | `history` for one path, and `authors` stores them. A commit updates them |
//! | Did a command write the values of a closed file into it? | `written_values` |

mod authors;
mod examples;
mod history;
mod judge;
mod look;
mod stamp;
mod verdicts;
mod written_values;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use authors::Authors;
pub(super) use authors::{AuthorsLock, Histories, make_room};
pub(super) use history::History;
pub(in crate::trusted) use stamp::Stamp;
use verdicts::Verdicts;
use written_values::WrittenValues;

use crate::base::digest::random;
use crate::secrets::{Detector, KnownValues, MaskKey, Masker, Origin, Secrets};

pub(in crate::trusted) struct Secrecy {
    pub secrets: Secrets,
    pub written_values: WrittenValues,
    pub(super) authors: Authors,
    verdicts: Verdicts,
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
            authors: Authors::default(),
            verdicts: Verdicts::default(),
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

    /// It changes whenever the known values do.
    fn known_values_version(&self) -> u64 {
        0
    }

    /// Masks by the rules, and by the values that are known to be secret for this origin.
    pub(crate) fn masker(&self, origin: Origin) -> Masker<'_> {
        let known: Vec<Arc<KnownValues>> = self.written_values.for_origin(&origin).into_iter().collect();
        self.secrets.masker(origin, known)
    }
}
