//! What an agent's commands share for as long as the server runs: a folder for temporary files, and a loopback
//! with the proxy on it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::child::Loopback;
use super::proxy::Listener;
use super::run_dir::{Cleaner, RunDir, STATE};
use crate::base::failure::{At, Outcome};

/// Beyond this many, the session that was used longest ago ends, unless a command of it is running.
const MAX_SESSIONS: usize = 64;

pub(super) struct Session {
    agent: String,
    pub tmp: PathBuf,
    network: OnceLock<(Loopback, Listener)>,
    _folder: RunDir,
}

/// The latest is last.
#[derive(Default)]
pub(super) struct Sessions(Mutex<Vec<Arc<Session>>>);

impl Session {
    pub(super) fn network(&self) -> Outcome<&(Loopback, Listener)> {
        if let Some(network) = self.network.get() {
            return Ok(network);
        }
        let loopback = Loopback::new()?;
        let listener = loopback.proxy_socket().and_then(Listener::start).at("the proxy")?;
        Ok(self.network.get_or_init(|| (loopback, listener)))
    }
}

impl Sessions {
    pub(super) fn of(&self, agent: &str, state: &Path, cleaner: &Arc<Cleaner>) -> Outcome<Arc<Session>> {
        let mut all = self.0.lock();
        let known = all.extract_if(.., |session| session.agent == agent).next();
        let session = known.map_or_else(
            || {
                let folder = RunDir::new(state, cleaner).at(STATE)?;
                Outcome::Ok(Arc::new(Session {
                    agent: agent.into(),
                    tmp: folder.create_folder("tmp")?,
                    network: OnceLock::new(),
                    _folder: folder,
                }))
            },
            Ok,
        )?;
        if all.len() >= MAX_SESSIONS
            && let Some(unused) = all.iter().position(|other| Arc::strong_count(other) == 1)
        {
            all.remove(unused);
        }
        all.push(Arc::clone(&session));
        Ok(session)
    }

    pub(super) fn clear(&self) {
        self.0.lock().clear();
    }
}
