//! The gateway: the way of a call, which every tool, resource and transport takes.

pub(crate) mod approvals;
mod assemble;
mod builder;
mod catalog;
mod doctor;
pub(crate) mod dry_run;
mod introduction;
mod metrics;
mod origin;
mod reload;
mod shutdown;
mod warnings;
mod withdrawal;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use jiff::Timestamp;
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::Semaphore;

pub(crate) use approvals::Elicit;
pub use builder::Builder;
pub(crate) use catalog::Target;
use catalog::{Catalog, Listing};
pub(crate) use doctor::{Check, Health};
pub(crate) use metrics::Exposition;

use crate::audit::{CallRecorder, Log, Record};
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Error, Failure};
use crate::base::limits::Limits;
use crate::policy::Verdict;
use crate::tokens::Watched;
use crate::tools::{Executors, Failed, Reply, ResourceMethod};
use crate::workspace::{Consent, Workspace};

/// How often a call is decided afresh because someone took a name that it was about to give.
const MAX_RERUNS: usize = 16;

/// Roots, tools, a policy and an audit log, ready to serve. Clones share them.
#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Core>);

pub(crate) struct Core {
    catalog: Catalog,
    in_force: RwLock<reload::InForce>,
    /// Whether the latest edit was refused: of the policy, and of the draft on trial.
    is_stale: [AtomicBool; 2],
    reload: mpsc::Sender<()>,
    /// Its end stops the thread that sweeps the undo store.
    _sweeping: mpsc::Sender<()>,
    approvals: approvals::Store,
    tokens: Watched,
    elicit: Elicit,
    workspace: Workspace,
    executors: Executors,
    log: Arc<Log>,
    pub limits: Limits,
    /// A call holds one from before it starts until its record is written.
    pub slots: Arc<Semaphore>,
    /// A call holds one while it waits for the client's user to answer.
    pub questions: Semaphore,
    pub shutdown: shutdown::Shutdown,
    pub state_folder: PathBuf,
    metrics: metrics::Metrics,
}

impl Gateway {
    /// Starts describing a gateway.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Answers the calls under way, ends the open streams, and seals the audit log. Later calls are refused.
    pub async fn close(&self) -> Result<(), Error> {
        self.0.shutdown.drain(self.0.limits.drain_time).await;
        let _all = self.0.slots.acquire_many(self.0.limits.calls as u32).await;
        self.0.executors.sandbox.finish();
        self.0
            .log
            .seal()
            .map_err(|error| Error::new(format!("cannot seal the audit log: {error}")))
    }
}

impl Core {
    /// The way of a call. It blocks. `None` means that there is no such tool.
    pub(crate) fn call<'a>(
        self: &Arc<Self>,
        caller: &Caller,
        target: impl Into<Target<'a>>,
        arguments: &Value,
        control: &CallControl,
    ) -> Option<Reply> {
        let target = target.into();
        let Some(listing) = self.catalog.get(target) else {
            self.record(&Record::invalid(caller, &format!("unknown tool {:.64}", target.name())));
            return None;
        };
        // A request for resources goes by its tool's name, so no rule on the tool can be got round.
        let name = &*listing.definition.name;
        let reload::InForce { policy, trial } = self.in_force();
        // The trail opens first, so that even an invalid call is on record.
        let recorder = CallRecorder::new(
            Some(&self.log),
            caller,
            name,
            listing.for_the_log(arguments),
            policy.digest(),
        );
        if let Some(draft) = &trial {
            recorder.tries(draft.digest());
        }
        if let Some(method) = listing.method {
            recorder.came_as(method.name());
        }
        if listing.set.runs_commands {
            recorder.is_command_in(self.executors.sandbox.settings.tier.name());
        }
        let watch = withdrawal::Watch::begin(self, caller, &policy, &recorder, control);
        let case = approvals::Case::new(self, caller, (target, arguments), &policy).under_way(&recorder, &watch);
        let consent = Consent::new(&case);
        let steps = || {
            // Only well-formed arguments reach the policy or a tool.
            listing.validate(arguments)?;
            // It may have waited for a slot, or for a person's answer.
            watch.check()?;

            let cache = policy.decision_cache(caller, recorder.started);
            let trial = trial
                .as_deref()
                .map(|draft| (draft, draft.decision_cache(caller, recorder.started)));
            let access = self
                .workspace
                .access((&policy, &cache), &recorder, control, &self.limits);
            let access = access.with(&consent, trial.as_ref().map(|(draft, cache)| (*draft, &**cache)));
            access.require_tool(name)?;

            // The tool gets no handle, only the means to ask for permits. Each is decided by
            // Cedar on the entry itself, and each change is on record before it lands.
            let run = || listing.run(&access, arguments, &self.executors);
            let mut result = run();
            // A command has had its effects, and is never run twice.
            for _ in (0..MAX_RERUNS).filter(|_| !listing.set.runs_commands) {
                if result.as_ref().is_err_and(|failure| failure.is_name_taken) {
                    result = run();
                }
            }
            let reply = match result? {
                result if recorder.has_changes() => Reply::of_change(result, &recorder.id, listing.set.success),
                result => (listing.set.success)(result),
            };
            if reply.size + 128 > self.limits.reply_bytes {
                return Err(self.limits.reply_too_large("Ask for a smaller part."));
            }
            Ok(reply)
        };
        let outcome = catch_unwind(AssertUnwindSafe(steps)).unwrap_or_else(|_| {
            Err(Code::Internal.because(
                "panic",
                "fsgate hit a bug of its own. Please report it with this call's id.",
            ))
        });
        let has_changes = recorder.has_changes() || outcome.as_ref().is_err_and(Failure::left_changes);
        let mut outcome = watch.settle(outcome, has_changes);
        case.end();
        // A message may quote an argument of any length.
        let question = outcome.as_mut().err().and_then(|failure| {
            failure.message.truncate(failure.message.floor_char_boundary(16 << 10));
            (failure.code == Code::ApprovalRequired).then(|| case.ask(consent.asked(), failure))?
        });
        if has_changes {
            self.executors.sandbox.roots_changed();
        }
        // No reply leaves before its record is written.
        let outcome = recorder.finish(outcome.as_ref().err()).and(outcome);
        self.metrics.count(
            name,
            outcome.as_ref().err().map(|failure| failure.code),
            control.elapsed(),
        );
        Some(outcome.unwrap_or_else(|failure| {
            let question = question.filter(|_| failure.code == Code::ApprovalRequired);
            let call_id = &recorder.id;
            let approval_id = question.as_ref().map(|question| &*question.approval_id);
            let failed = Failed {
                failure: &failure,
                call_id,
                approval_id,
                tool: name,
                arguments,
                executors: &self.executors,
            };
            let reply = Reply::error((listing.set.failure)(&failed));
            Reply { question, ..reply }
        }))
    }

    /// The definitions of the tools that `caller` may call, if need be with approval.
    pub(crate) fn tools(&self, caller: &Caller) -> Vec<rmcp::model::Tool> {
        let policy = self.in_force().policy;
        let cache = policy.decision_cache(caller, Timestamp::now());
        let allowed =
            |listing: &&Listing| policy.decide_tool(&cache, &listing.definition.name).verdict != Verdict::Deny;
        self.catalog
            .tools()
            .filter(allowed)
            .map(|listing| listing.definition.clone())
            .collect()
    }

    /// Whether there is such a tool, and it runs commands. `None` if there is none.
    pub(crate) fn runs_commands(&self, tool: &str) -> Option<bool> {
        self.catalog.get(tool.into()).map(|listing| listing.set.runs_commands)
    }

    pub(crate) fn has_resources(&self) -> bool {
        self.catalog.get(Target::Resources(ResourceMethod::List)).is_some()
    }

    /// Records something that never became a call. It is refused whether or not this succeeds.
    pub(crate) fn record(&self, record: &Record) {
        let _ = self.log.record(record);
    }

    pub(crate) fn can_record(&self) -> bool {
        self.log.is_writable()
    }
}

#[cfg(test)]
mod tests;
