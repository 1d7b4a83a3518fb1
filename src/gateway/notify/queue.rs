//! The bounded queue of messages, and the thread that delivers them one at a time.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::message::Message;
use super::webhook::Webhook;
use crate::authz::freezes::{FreezeStore, REREAD_AFTER};

const MAX_QUEUED: usize = 256;
/// So that one agent cannot crowd out the others. It has no more open requests than this either.
const MAX_QUEUED_PER_AGENT: usize = 32;
/// The seconds before each further attempt, unless the receiver asks for longer.
const PAUSES: [u64; 4] = [1, 2, 4, 8];
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// How long a server that stops waits for what is still queued.
const LAST_DELIVERIES: Duration = Duration::from_secs(2);

/// Dropping it ends its thread.
pub(crate) struct Notifier(Arc<Shared>);

struct Shared {
    console_url: Option<String>,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// Each with the agent that asks.
    requests: VecDeque<(String, Message)>,
    is_sending: bool,
    is_closing: bool,
}

impl Notifier {
    pub(crate) fn start(webhook: Webhook, freezes: FreezeStore, console_url: Option<String>) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            console_url,
            queue: Mutex::default(),
            changed: Condvar::new(),
        });
        let own = Arc::clone(&shared);
        let thread = std::thread::Builder::new().name("notify".into());
        thread.spawn(move || own.deliver_all(&webhook, &freezes))?;
        Ok(Self(shared))
    }

    /// Never waits for the webhook.
    pub(crate) fn announce_request(&self, id: &str, agent: &str, tool: &str) {
        let message = Message::of_request(id, agent, tool, self.0.console_url.as_deref());
        let mut queue = self.0.queue.lock();
        let own = queue.requests.iter().filter(|(other, _)| other == agent).count();
        if own < MAX_QUEUED_PER_AGENT && queue.requests.len() < MAX_QUEUED {
            queue.requests.push_back((agent.into(), message));
            self.0.changed.notify_all();
        } else {
            drop(queue);
            tracing::warn!("--notify-url is not told of {}, as its queue is full", message.id);
        }
    }

    pub(crate) fn close(&self) {
        let mut queue = self.0.queue.lock();
        queue.is_closing = true;
        self.0.changed.notify_all();
        let unsent = |queue: &Queue| queue.requests.len() + usize::from(queue.is_sending);
        let changed = &self.0.changed;
        changed.wait_while_for(&mut queue, |queue| unsent(queue) > 0, LAST_DELIVERIES);
        let left = unsent(&queue);
        queue.requests.clear();
        drop(queue);
        if left > 0 {
            tracing::warn!("the server stops before --notify-url has taken every message (left: {left})");
        }
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        self.0.queue.lock().is_closing = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    /// Freezes go first, and take no room in the queue: they wait in their store.
    fn deliver_all(&self, webhook: &Webhook, freezes: &FreezeStore) {
        let digest = webhook.digest();
        let mut has_warned = false;
        loop {
            let mut queue = self.queue.lock();
            let is_closing = queue.is_closing;
            // Set before the claim, so that a server which stops now waits for the freeze that it has claimed.
            queue.is_sending = true;
            drop(queue);
            // A server that stops leaves the freezes to the others.
            let claimed = if is_closing {
                Ok(None)
            } else {
                freezes.claim_announcement(&digest)
            };
            if let (Err(error), false) = (&claimed, has_warned) {
                tracing::warn!("--notify-url is told of no freeze for now: {error}");
            }
            has_warned = claimed.is_err();
            let freeze = claimed.ok().flatten();
            let freeze = freeze.map(|freeze| Message::of_freeze(&freeze, self.console_url.as_deref()));

            let mut queue = self.queue.lock();
            match freeze.or_else(|| Some(queue.requests.pop_front()?.1)) {
                Some(message) => {
                    drop(queue);
                    self.deliver(webhook, &message);
                }
                None => {
                    queue.is_sending = false;
                    self.changed.notify_all();
                    if queue.is_closing {
                        return;
                    }
                    self.changed.wait_for(&mut queue, REREAD_AFTER);
                }
            }
        }
    }

    fn deliver(&self, webhook: &Webhook, message: &Message) {
        let mut pauses = PAUSES.map(Duration::from_secs).into_iter();
        while let Err(failed) = webhook.post(message) {
            let mut queue = self.queue.lock();
            let Some(pause) = pauses.next().filter(|_| failed.is_passing && !queue.is_closing) else {
                drop(queue);
                return tracing::warn!("--notify-url was not told of {}: {}", message.id, failed.cause);
            };
            let pause = failed.retry_after.unwrap_or_default().clamp(pause, MAX_PAUSE);
            self.changed
                .wait_while_for(&mut queue, |queue| !queue.is_closing, pause);
        }
    }
}
