//! Runs a command's call on a thread of its own, so that it can go on as a job after its reply.

use std::sync::{Arc, mpsc};

use serde_json::Value;

use super::catalog::Listing;
use super::core::Core;
use super::exit::{Reply, early_reply};
use crate::base::control::CallControl;
use crate::base::failure::{Code, Outcome};
use crate::base::limits::STACK_BYTES;

enum Answer {
    Early(Outcome<Value>),
    Final(Option<Reply>),
}

impl Core {
    /// `call` takes the steps of the call, and returns its id and its reply. A job holds no slot, so whoever closes the
    /// gateway waits for the jobs too.
    pub(super) fn in_background(
        self: &Arc<Self>,
        listing: &Listing,
        arguments: &Value,
        control: &Arc<CallControl>,
        call: impl FnOnce(&Arc<Self>) -> Option<(String, Reply)> + Send + 'static,
    ) -> Option<Reply> {
        let (sender, answers) = mpsc::channel();
        let early = sender.clone();
        control.allow_early_reply(move |result| drop(early.send(Answer::Early(result))));
        let core = Arc::clone(self);
        let thread = std::thread::Builder::new()
            .name("command".into())
            .stack_size(STACK_BYTES);
        let started = thread.spawn(move || {
            let finished = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| call(&core)));
            let reply = finished.ok().flatten().map(|(id, reply)| {
                let policy = core.in_force().policy;
                let jobs = &core.executors.sandbox.jobs;
                jobs.conclude(&id, reply.body.fields(), policy.digest());
                reply
            });
            let _ = sender.send(Answer::Final(reply));
        });
        let result = match started.map(|_| answers.recv()) {
            Ok(Ok(Answer::Final(reply))) => return reply,
            Ok(Ok(Answer::Early(result))) => result,
            _ => Err(Code::Io.because("io_error", "The host has no thread to spare. Try again.")),
        };
        Some(early_reply(self, listing, arguments, result))
    }
}
