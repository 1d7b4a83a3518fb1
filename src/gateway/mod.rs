//! The gateway: the way of a call, which every tool, resource and transport takes.

mod assemble;
mod builder;
mod catalog;
mod doctor;
mod introduction;
mod metrics;
pub(crate) mod rehearsal;
mod shutdown;
mod warnings;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Semaphore;

pub use builder::Builder;
pub(crate) use catalog::Target;
use catalog::{Catalog, Listing};
pub(crate) use doctor::{Check, Health};
pub(crate) use metrics::Exposition;

use crate::audit::{Decision, Log, Record, Trail};
use crate::caller::Caller;
use crate::failure::{Code, Error};
use crate::limits::Limits;
use crate::pace::Pace;
use crate::policy::{Action, Policy, Resource, Verdict};
use crate::tools::{Arguments, Failed, Kit, Reply, ResourceMethod};
use crate::workspace::Workspace;

/// Roots, tools, a policy and an audit log, ready to serve. Clones share them.
#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Core>);

pub(crate) struct Core {
    catalog: Catalog,
    policy: Policy,
    workspace: Workspace,
    kit: Kit,
    log: Arc<Log>,
    pub limits: Limits,
    /// A call holds one from before it starts until its record is written.
    pub slots: Arc<Semaphore>,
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
        self.0.kit.sandbox.finish();
        self.0.log.seal().map_err(|error| Error::new(format!("cannot seal the audit log: {error}")))
    }
}

impl Core {
    /// The way of a call. It blocks. `None` means that there is no such tool.
    pub(crate) fn call<'a>(
        &self,
        caller: &Caller,
        target: impl Into<Target<'a>>,
        arguments: &Value,
        pace: &Pace,
    ) -> Option<Reply> {
        let target = target.into();
        let Some(listing) = self.catalog.get(target) else {
            self.record(&Record::invalid(caller, &format!("unknown tool {:.64}", target.name())));
            return None;
        };
        // A request for resources goes by its tool's name, so no rule on the tool can be got round.
        let name = &*listing.definition.name;
        // The trail opens first, so that even an invalid call is on record.
        let trail = Trail::new(Some(&self.log), caller, name, listing.for_the_log(arguments), self.policy.digest());
        if let Some(method) = listing.method {
            trail.came_as(method.name());
        }
        if listing.set.runs_commands {
            trail.is_command_in(self.kit.sandbox.settings.tier.name());
        }
        let steps = || {
            // Only well-formed arguments reach the policy or a tool.
            listing.validate(arguments)?;

            let judge = self.policy.judge(caller, trail.started);
            let ruling = self.policy.decide_tool(&judge, name);
            trail.decided(Decision::new(Action::Call, Resource::Tool { name: name.into() }, &ruling));
            if !ruling.allows() {
                return Err(ruling.refusal(Action::Call, &format!("the tool '{name}'")));
            }

            // The tool gets no handle, only the means to ask for permits. Each is decided by
            // Cedar on the entry itself, and each change is on record before it lands.
            let access = self.workspace.access((&self.policy, &judge), &trail, pace, &self.limits);
            let result = (listing.tool.run)(&access, &Arguments::new(arguments, &listing.properties), &self.kit)?;
            let reply = (listing.set.success)(result);
            if reply.size + 128 > self.limits.reply_bytes {
                return Err(self.limits.reply_too_large("Ask for a smaller part."));
            }
            Ok(reply)
        };
        let outcome = catch_unwind(AssertUnwindSafe(steps)).unwrap_or_else(|_| {
            Err(Code::Internal.because("panic", "fsgate hit a bug of its own. Please report it with this call's id."))
        });
        // No reply leaves before its record is written.
        let outcome = trail.finish(outcome.as_ref().err()).and(outcome);
        self.metrics.count(name, outcome.as_ref().err().map(|failure| failure.code), pace.elapsed());
        Some(outcome.unwrap_or_else(|mut failure| {
            // A message may quote an argument of any length.
            failure.message.truncate(failure.message.floor_char_boundary(16 << 10));
            let failed = Failed { failure: &failure, call_id: &trail.id, tool: name, arguments, kit: &self.kit };
            Reply::error((listing.set.failure)(&failed))
        }))
    }

    /// The definitions of the tools that `caller` may call, if need be with approval.
    pub(crate) fn tools(&self, caller: &Caller) -> Vec<rmcp::model::Tool> {
        let judge = self.policy.judge(caller, Timestamp::now());
        let allowed =
            |listing: &&Listing| self.policy.decide_tool(&judge, &listing.definition.name).verdict != Verdict::Deny;
        self.catalog.tools().filter(allowed).map(|listing| listing.definition.clone()).collect()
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
