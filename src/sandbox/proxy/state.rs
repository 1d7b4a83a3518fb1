//! What the proxy keeps from one command to the next.

use std::collections::VecDeque;
use std::sync::OnceLock;

use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;

use super::credentials::Credential;
use super::tls::Authority;
use crate::base::failure::{Code, Outcome};
use crate::policy::Connection;

const MAX_HELD_BACK: usize = 256;

pub(in crate::trusted::sandbox) struct Proxy {
    pub(super) credentials: Vec<Credential>,
    /// The operator's own proxies, from the gateway's environment.
    pub(super) upstream: Matcher,
    /// Made for the first command that has a credential.
    authority: OnceLock<Authority>,
    /// The latest is last.
    held_back: Mutex<VecDeque<HeldBack>>,
}

/// A connection that needed an approval which its call could not have asked for: nobody knew that the name leads to a
/// private address, or which requests the command would make.
#[derive(Clone, PartialEq)]
pub(super) struct HeldBack {
    pub agent: String,
    /// The digest of the command line.
    pub line: String,
    pub connection: Connection,
}

impl Proxy {
    pub(in crate::trusted::sandbox) fn new(credentials: Vec<Credential>) -> Self {
        Self {
            credentials,
            upstream: Matcher::from_env(),
            authority: OnceLock::new(),
            held_back: Mutex::default(),
        }
    }

    pub(super) fn authority(&self) -> Outcome<&Authority> {
        if let Some(authority) = self.authority.get() {
            return Ok(authority);
        }
        let failed = |error| Code::Internal.because("no_authority", format!("Cannot make a certificate: {error}."));
        let made = Authority::new().map_err(failed)?;
        Ok(self.authority.get_or_init(|| made))
    }

    /// The agent's later calls then ask for it before they run.
    pub(super) fn hold_back(&self, new: HeldBack) {
        let mut all = self.held_back.lock();
        all.retain(|old| *old != new);
        if all.len() >= MAX_HELD_BACK {
            all.pop_front();
        }
        all.push_back(new);
    }

    pub(super) fn held_back(&self, agent: &str) -> Vec<HeldBack> {
        let all = self.held_back.lock();
        all.iter().filter(|held| held.agent == agent).cloned().collect()
    }
}
