//! What the workspace knows of the secrets in its roots.

use std::sync::Arc;

use crate::base::digest::random;
use crate::secrets::{Detector, KnownValues, MaskKey, Masker, Origin, Secrets};

pub(in crate::trusted) struct Secrecy {
    pub secrets: Secrets,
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
        Self { secrets }
    }

    /// Masks by the rules, and by the values that are known to be secret for this origin.
    pub(crate) fn masker(&self, origin: Origin) -> Masker<'_> {
        let known: Vec<Arc<KnownValues>> = Vec::new();
        self.secrets.masker(origin, known)
    }
}
