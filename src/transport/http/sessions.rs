//! Who owns each session, and how many there may be.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use parking_lot::Mutex;

use super::refusal::Refusal;
use crate::base::limits::Limits;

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

    /// Adds a session, and returns the ids of those that expired or were evicted.
    ///
    /// Most clients never end their sessions, so at a limit the longest idle one is evicted: the
    /// agent's own, or in a full gateway one of whoever has the most.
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
        let is_over_own = own().count() >= limits.agent_sessions;
        if is_over_own || sessions.len() >= limits.sessions {
            let mut held = HashMap::<&str, usize>::new();
            for session in sessions.values() {
                *held.entry(&session.owner).or_default() += 1;
            }
            let held_by = |agent: &str| held.get(agent).copied().unwrap_or_default();
            let may_evict = |other: &str| other == owner || (!is_over_own && held_by(other) > held_by(owner) + 1);
            let idle = sessions.iter().filter(|(_, session)| may_evict(&session.owner));
            let idle = idle.filter_map(|(id, session)| Some((held_by(&session.owner), session.idle_for()?, id)));
            let Some(idlest) = idle.max().map(|(.., id)| id.clone()) else {
                let message = if is_over_own {
                    format!(
                        "This agent has {} sessions in use (--max-sessions-per-agent). Close one.",
                        limits.agent_sessions
                    )
                } else {
                    format!(
                        "The gateway has {} sessions (--max-sessions). Try again later.",
                        limits.sessions
                    )
                };
                return (
                    Err(Refusal::busy("too_many_sessions", message, Duration::from_secs(5))),
                    ended,
                );
            };
            sessions.remove(&idlest);
            ended.push(idlest);
        }
        let last_used = Arc::new(Mutex::new(Instant::now()));
        sessions.insert(
            id.into(),
            Session {
                owner: owner.into(),
                last_used: Arc::clone(&last_used),
                value,
            },
        );
        (Ok(InUse(last_used)), ended)
    }

    /// Another agent's session gets the answer of one that does not exist; only the log tells them apart.
    pub(super) fn enter(&self, id: &str, agent: &str, limits: &Limits) -> Result<(InUse, T), Refusal> {
        let reason = match self
            .0
            .lock()
            .get(id)
            .filter(|session| session.idle_for() < Some(limits.session_time))
        {
            Some(session) if session.owner == agent => {
                return Ok((InUse(Arc::clone(&session.last_used)), session.value.clone()));
            }
            Some(_) => "foreign_session",
            None => "unknown_session",
        };
        Err(Refusal::new(
            StatusCode::NOT_FOUND,
            reason,
            "This agent has no such session. Begin a new one.",
        ))
    }

    pub(super) fn close(&self, id: &str) {
        self.0.lock().remove(id);
    }
}
