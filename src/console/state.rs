//! What the console keeps between requests, and who is making one.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::cached::Cached;
use super::door::Door;
use crate::admin::Operator;
use crate::admin::policy::in_force::{RunningServer, ServerWatch};
use crate::gateway::Builder;

/// Requests that work at once. The agents' calls need the other threads.
const MAX_AT_WORK: usize = 4;

pub(super) struct Console {
    /// Only its folders and its rules for secrets count.
    pub gateway: Builder,
    pub door: Door,
    pub slots: Semaphore,
    /// The number of requests that wait.
    pub waiting: Cached<u64>,
    pub verification: Cached<Value>,
    pub refusals: Cached<Value>,
    pub servers: Cached<Result<Vec<RunningServer>, String>>,
    pub server_watch: Arc<Mutex<ServerWatch>>,
}

/// One request of someone who was let in.
pub(super) struct Visit<'a> {
    pub console: &'a Console,
    pub operator: Operator,
}

impl Console {
    pub(super) fn new(gateway: Builder, door: Door) -> Self {
        Self {
            gateway,
            door,
            slots: Semaphore::new(MAX_AT_WORK),
            waiting: Cached::default(),
            verification: Cached::default(),
            refusals: Cached::default(),
            servers: Cached::default(),
            server_watch: Arc::default(),
        }
    }
}
