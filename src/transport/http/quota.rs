//! Each agent's share of the server, so that a busy one does not starve another.

use std::collections::HashMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::Refusal;
use crate::base::limits::Limits;

/// An agent may spend this many seconds' worth of its rate at once.
const BURST_SECONDS: u32 = 2;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Quotas {
    rate: NonZero<u32>,
    calls: usize,
    streams: usize,
    /// The shares by agent, and when the unused ones were last removed.
    agents: Mutex<(HashMap<String, Share>, Instant)>,
}

struct Share {
    rate: DefaultDirectRateLimiter,
    calls: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    last_seen: Instant,
}

impl Quotas {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            rate: NonZero::new(limits.agent_rate).unwrap_or(NonZero::<u32>::MIN),
            calls: limits.agent_calls,
            // A client that reconnects has two streams for a moment.
            streams: 2 * limits.agent_sessions,
            agents: Mutex::new((HashMap::new(), Instant::now())),
        }
    }

    fn share<T>(&self, agent: &str, take: impl FnOnce(&Share) -> T) -> T {
        let (agents, swept) = &mut *self.agents.lock();
        let now = Instant::now();
        if now - *swept > SWEEP_INTERVAL {
            let is_in_use = |share: &Share| Arc::strong_count(&share.calls) + Arc::strong_count(&share.streams) > 2;
            agents.retain(|_, share| share.last_seen > *swept || is_in_use(share));
            *swept = now;
        }
        let share = agents.entry(agent.into()).or_insert_with(|| Share {
            rate: RateLimiter::direct(Quota::per_second(self.rate).allow_burst(self.burst())),
            calls: Arc::new(Semaphore::new(self.calls)),
            streams: Arc::new(Semaphore::new(self.streams)),
            last_seen: now,
        });
        share.last_seen = now;
        take(share)
    }

    pub(super) fn request(&self, agent: &str) -> Result<(), Refusal> {
        let wait = self.share(agent, |share| {
            share
                .rate
                .check()
                .map_err(|next| next.wait_time_from(share.rate.clock().now()))
        });
        wait.map_err(|wait| {
            let message = format!(
                "This agent is over {} requests a second (--rate-limit), counting each message of a batch. Slow down.",
                self.rate
            );
            Refusal::busy("rate_limited", message, wait)
        })
    }

    /// How many requests an agent can send at once, after a pause.
    pub(super) fn burst(&self) -> NonZero<u32> {
        self.rate
            .saturating_mul(NonZero::<u32>::MIN.saturating_add(BURST_SECONDS - 1))
    }

    pub(super) fn call(&self, agent: &str) -> Result<OwnedSemaphorePermit, Refusal> {
        self.share(agent, |share| Arc::clone(&share.calls).try_acquire_owned())
            .map_err(|_| {
                let message = format!(
                    "This agent has {} calls in flight (--max-calls-per-agent). Wait for one to end.",
                    self.calls
                );
                Refusal::busy("too_many_calls", message, Duration::ZERO)
            })
    }

    pub(super) fn stream(&self, agent: &str) -> Result<OwnedSemaphorePermit, Refusal> {
        self.share(agent, |share| Arc::clone(&share.streams).try_acquire_owned())
            .map_err(|_| {
                let message = format!(
                    "This agent has {} streams open (twice --max-sessions-per-agent). Close one.",
                    self.streams
                );
                Refusal::busy("too_many_streams", message, Duration::ZERO)
            })
    }
}
