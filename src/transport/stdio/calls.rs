//! The direct calls under way on stdio: their cancellation, progress and replies.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::RequestId;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::Connection;
use crate::pace::Pace;
use crate::tools::Reply;
use crate::transport::channel::Ticket;
use crate::transport::direct::{self, Answered, PlainCall};
use crate::transport::message;

#[derive(Default)]
pub(super) struct Running(Mutex<HashMap<RequestId, Watched>>);

struct Watched {
    pace: Arc<Pace>,
    progress_token: Option<Value>,
    /// The last progress sent.
    told: Option<u64>,
}

/// A call that has all it needs to run.
pub(super) struct Started {
    call: PlainCall,
    is_typed: bool,
    pace: Arc<Pace>,
    slot: OwnedSemaphorePermit,
    ticket: Option<Ticket>,
}

impl Watched {
    fn tell(&mut self, connection: &Connection) {
        let steps = self.pace.steps();
        // The protocol wants each value to be higher than the last.
        if let Some(token) = self.progress_token.as_ref().filter(|_| self.told < Some(steps)) {
            let params = json!({ "progressToken": token, "progress": steps as f64 });
            let progress = json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params });
            connection.inlet.send(progress.to_string(), None);
            self.told = Some(steps);
        }
    }
}

impl Running {
    pub(super) fn has(&self, id: &RequestId) -> bool {
        self.0.lock().contains_key(id)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// A cancelled call gets no answer.
    pub(super) fn cancel(&self, id: &RequestId) {
        self.0.lock().remove(id).iter().for_each(|call| call.pace.cancel());
    }

    pub(super) fn cancel_all(&self) {
        self.0.lock().values().for_each(|call| call.pace.cancel());
    }
}

impl Connection {
    /// `None` if the call has to wait, or to be refused, which is left to rmcp's side.
    pub(super) fn start(&self, call: PlainCall, is_typed: bool) -> Option<Started> {
        let is_new = !self.running.has(&call.id) && !self.inlet.is_unanswered(&call.id);
        self.core.runs_commands(&call.tool).filter(|_| is_new)?;
        let ticket = self.ticket();
        let slot = Arc::clone(&self.core.slots).try_acquire_owned().ok()?;
        let pace = Arc::new(Pace::new(self.core.limits.call_time));
        let watched = Watched { pace: Arc::clone(&pace), progress_token: call.progress_token.clone(), told: None };
        let mut running = self.running.0.lock();
        // Under the lock, so that `cancel_all` misses no call.
        (!self.stop.is_cancelled()).then(|| running.insert(call.id.clone(), watched))?;
        Some(Started { call, is_typed, pace, slot, ticket })
    }

    pub(super) fn tell_progress(&self) {
        self.running.0.lock().values_mut().filter(|call| call.pace.steps() > 0).for_each(|call| call.tell(self));
    }

    /// With `out`, a buffer to reuse, this thread writes the reply itself. A thread of the runtime's
    /// must not, or a client that never reads would keep the process from ending.
    pub(super) fn finish(&self, Started { call, is_typed, pace, slot, ticket }: Started, out: Option<&mut Vec<u8>>) {
        let reply = self.core.call(&self.caller, &*call.tool, &call.arguments, &pace);
        drop(slot);
        let watched = {
            let mut running = self.running.0.lock();
            let is_ours = running.get(&call.id).is_some_and(|watched| Arc::ptr_eq(&watched.pace, &pace));
            is_ours.then(|| running.remove(&call.id)).flatten()
        };
        let (Some(reply), Some(mut watched)) = (reply, watched) else { return };
        if pace.is_announced() {
            watched.tell(self);
        }
        // A reply must not overtake the progress that is queued.
        match out.filter(|_| watched.told.is_none()) {
            _ if reply.question.is_some() => self.hand_over(call, reply, ticket),
            Some(out) => {
                if write(&mut self.output.lock(), (&call.id, &reply, is_typed), out).is_err() {
                    self.stop.cancel();
                }
            }
            None => {
                let response = direct::response(&call.id, &reply, is_typed);
                self.inlet.send(String::from_utf8(response).unwrap_or_default(), ticket);
            }
        }
    }

    /// Only rmcp's side knows whether the client can ask its user, and how.
    fn hand_over(&self, call: PlainCall, reply: Reply, ticket: Option<Ticket>) {
        match message::parse(&call.into_json(), &self.core.limits) {
            Ok(message) => self.pass_on(message, Some(Answered(Arc::new(Some(reply).into()))), ticket),
            Err(rejection) => self.inlet.reject(&rejection, ticket),
        }
    }
}

fn write(output: &mut File, response: (&RequestId, &Reply, bool), out: &mut Vec<u8>) -> io::Result<()> {
    let mut spill = |out: &mut Vec<u8>| output.write_all(out).map(|()| out.clear());
    out.clear();
    direct::write_response(response, out, &mut spill)?;
    out.push(b'\n');
    spill(out)
}
