//! The direct calls under way on stdio: their cancellation, progress and replies.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rmcp::model::RequestId;
use serde_json::{Value, json};
use tokio::sync::OwnedSemaphorePermit;

use super::Connection;
use crate::base::control::CallControl;
use crate::gateway::Reply;
use crate::transport::channel::Ticket;
use crate::transport::direct::{self, Answered, PlainCall};
use crate::transport::message;

pub(super) struct Progress {
    token: Option<Value>,
    /// The last that was sent.
    told: Option<u64>,
}

/// A call that has all it needs to run.
pub(super) struct Started {
    call: PlainCall,
    is_typed: bool,
    control: Arc<CallControl>,
    slot: OwnedSemaphorePermit,
    ticket: Option<Ticket>,
}

impl Progress {
    fn tell(&mut self, control: &CallControl, connection: &Connection) {
        if let Some(token) = &self.token
            && let Some(steps) = control.news(&mut self.told)
        {
            let params = json!({ "progressToken": token, "progress": steps as f64 });
            let progress = json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params });
            connection.inlet.send(progress.to_string(), None);
        }
    }
}

impl Connection {
    /// `None` if the call has to wait, or to be refused, which is left to rmcp's side.
    pub(super) fn start(&self, call: PlainCall, is_typed: bool) -> Option<Started> {
        self.core
            .runs_commands(&call.tool)
            .filter(|_| !self.inlet.is_unanswered(&call.id))?;
        let ticket = self.ticket();
        let slot = Arc::clone(&self.core.slots).try_acquire_owned().ok()?;
        let control = Arc::new(CallControl::new(self.core.limits.call_time));
        self.running.begin(
            &call.id,
            &control,
            Progress {
                token: call.progress_token.clone(),
                told: None,
            },
        )?;
        // A stop that comes after this finds the call among the running.
        if self.stop.is_cancelled() {
            self.running.withdraw(&call.id);
            return None;
        }
        Some(Started {
            call,
            is_typed,
            control,
            slot,
            ticket,
        })
    }

    pub(super) fn tell_progress(&self) {
        self.running.for_each(|control, progress| {
            if control.steps() > 0 {
                progress.tell(control, self)
            }
        });
    }

    /// With `out`, a buffer to reuse, this thread writes the reply itself. A thread of the runtime's
    /// must not, or a client that never reads would keep the process from ending.
    pub(super) fn finish(
        &self,
        Started {
            call,
            is_typed,
            control,
            slot,
            ticket,
        }: Started,
        out: Option<&mut Vec<u8>>,
    ) {
        let reply = self.core.call(&self.caller, &*call.tool, &call.arguments, &control);
        drop(slot);
        let (Some(reply), Some(mut progress)) = (reply, self.running.end(&call.id, &control)) else {
            return;
        };
        if control.is_announced() {
            progress.tell(&control, self);
        }
        // A reply must not overtake the progress that is queued.
        match out.filter(|_| progress.told.is_none()) {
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
