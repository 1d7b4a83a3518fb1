//! Who owns each session, and how many there may be.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::refusal::Refusal;
use crate::limits::Limits;

pub(super) const SESSION_HEADER: &str = "mcp-session-id";

/// Sessions by id, each with the transport's own `T`.
pub(super) struct Sessions<T>(Mutex<HashMap<String, Session<T>>>);

struct Session<T> {
    owner: String,
    last_used: Arc<Mutex<Instant>>,
    value: T,
}

/// A request or stream on a session. While there is one, the session is not idle.
pub(super) struct InUse(Arc<Mutex<Instant>>);

impl Drop for InUse {
    fn drop(&mut self) {
        *self.0.lock() = Instant::now();
    }
}

impl<T> Session<T> {
    fn idle_for(&self) -> Option<Duration> {
        (Arc::strong_count(&self.last_used) == 1).then(|| self.last_used.lock().elapsed())
    }
}

impl<T: Clone> Sessions<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    /// Adds a session, and returns the ids of those that were ended on the way.
    ///
    /// Most clients never end their sessions, so an agent at its limit loses its longest idle one.
    pub(super) fn open(
        &self,
        id: &str,
        owner: &str,
        value: T,
        limits: &Limits,
    ) -> (Result<InUse, Refusal>, Vec<String>) {
        let mut sessions = self.0.lock();
        let expired = sessions.extract_if(|_, session| session.idle_for() >= Some(limits.session_time));
        let mut ended: Vec<String> = expired.map(|(id, _)| id).collect();
        let own = || sessions.iter().filter(|(_, session)| session.owner == owner);
        let reached = if own().count() >= limits.agent_sessions {
            Some(format!("This agent has {} sessions in use (--max-sessions-per-agent).", limits.agent_sessions))
        } else {
            let is_full = sessions.len() >= limits.sessions;
            is_full.then(|| format!("The gateway has {} sessions (--max-sessions).", limits.sessions))
        };
        if let Some(reached) = reached {
            let Some((_, idlest)) = own().filter_map(|(id, session)| Some((session.idle_for()?, id.clone()))).max()
            else {
                let message = format!("{reached} Close one, or try again later.");
                return (Err(Refusal::busy("too_many_sessions", message, Duration::from_secs(5))), ended);
            };
            sessions.remove(&idlest);
            ended.push(idlest);
        }
        let last_used = Arc::new(Mutex::new(Instant::now()));
        sessions.insert(id.into(), Session { owner: owner.into(), last_used: Arc::clone(&last_used), value });
        (Ok(InUse(last_used)), ended)
    }

    /// Another agent's session gets the answer of one that does not exist; only the log tells them apart.
    pub(super) fn enter(&self, id: &str, agent: &str) -> Result<(InUse, T), Refusal> {
        let reason = match self.0.lock().get(id) {
            Some(session) if session.owner == agent => {
                return Ok((InUse(Arc::clone(&session.last_used)), session.value.clone()));
            }
            Some(_) => "foreign_session",
            None => "unknown_session",
        };
        Err(Refusal::new(StatusCode::NOT_FOUND, reason, "This agent has no such session. Begin a new one."))
    }

    pub(super) fn close(&self, id: &str) {
        self.0.lock().remove(id);
    }
}
