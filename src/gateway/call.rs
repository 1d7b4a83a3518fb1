//! The steps of a call. Every tool call and resource request comes through [`Core::call`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::Value;

use super::catalog::{Listing, Target};
use super::core::{Core, InForce};
use super::exit::{Exit, Reply};
use super::withdrawal::AccessWatch;
use crate::approval::{self, CallRequest};
use crate::audit::{Answer, CallRecorder, Record, RecordMasker};
use crate::authz::Authorizer;
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Outcome};
use crate::policy::Policy;
use crate::secrets::Origin;
use crate::workspace::Access;

/// How often a call is run again because someone took a name that it was about to create.
const MAX_RERUNS: usize = 16;

impl Core {
    /// Runs one call, and blocks until it has a reply. `None` means that there is no such tool.
    pub(crate) fn call<'a>(
        self: &Arc<Self>,
        caller: &Caller,
        target: impl Into<Target<'a>>,
        arguments: &Value,
        control: &Arc<CallControl>,
    ) -> Option<Reply> {
        self.executors.sandbox.jobs.note_call(&caller.agent);
        let target = target.into();
        let listing = self.find_tool(caller, target)?;
        let arguments = listing.as_meant(arguments);
        if !listing.runs_command() {
            return Some(self.take_steps(caller, listing, &arguments, control).1);
        }
        let name = target.name().to_owned();
        let own_caller = caller.clone();
        let own_arguments = Value::clone(&arguments);
        let own_control = Arc::clone(control);
        self.in_background(listing, &arguments, control, move |core| {
            let listing = core.catalog.get(Target::Tool(&name))?;
            Some(core.take_steps(&own_caller, listing, &own_arguments, &own_control))
        })
    }

    /// Returns the call's id and its reply, once it has ended and is recorded.
    fn take_steps(
        self: &Arc<Self>,
        caller: &Caller,
        listing: &Listing,
        arguments: &Value,
        control: &Arc<CallControl>,
    ) -> (String, Reply) {
        // Take in the secrets that people have saved since the last call, so that this one masks them.
        self.workspace.secrecy.refresh();

        // Open the call's record first, so that even an invalid call is logged.
        let in_force = self.in_force();
        let recorder = self.open_record(caller, listing, arguments, &in_force);
        let _listed = self.activity.list_call(caller, &recorder, arguments, control);

        // Set up what decides for this call, and what stops it if its access is withdrawn.
        let watch = AccessWatch::begin(self, caller, &in_force.policy, &recorder, control);
        let request = self.approval_request(caller, listing, arguments, &in_force.policy);
        let authorizer = Authorizer::new(
            &self.workspace.boundary,
            &self.workspace,
            &in_force.policy,
            caller,
            recorder.started,
            &recorder,
        )
        .for_agent(request, in_force.trial.as_deref(), &*watch);
        let exit = Exit {
            core: self,
            listing,
            arguments,
            authorizer: &authorizer,
            watch: &watch,
            control,
        };

        let content = catch_panic(|| {
            // Validate the arguments against the tool's schema.
            listing.validate(arguments)?;
            // Check that the caller still has access: the call may have waited for a slot or a person.
            watch.check()?;
            // Authorize the tool. A request for resources goes by its tool's name.
            let access = self.workspace.access(&authorizer, control, &self.limits);
            authorizer.authorize_tool(recorder.tool, || {
                // The tools for jobs act without a permit, and need nothing further.
                if listing.runs_command() || !listing.set.runs_commands {
                    let _ = listing.run(&access, arguments, &self.executors);
                }
            })?;
            // Run it. It gets no handle: `Access` has each file authorized, and each change recorded beforehand.
            exit.shape(self.run_tool(listing, &access, arguments)?)
        });

        // Record the outcome, and only then reply.
        (recorder.id.clone(), exit.release(content))
    }

    /// Stores the answer that a client's user gave to the request `id`. It counts only if that is this very call's.
    pub(crate) fn answer(
        &self,
        caller: &Caller,
        target: Target,
        arguments: &Value,
        id: &str,
        approves: bool,
        answer: Answer,
    ) {
        if let Some(listing) = self.catalog.get(target) {
            self.approval_request(caller, listing, &listing.as_meant(arguments), &self.in_force().policy)
                .answer(id, approves, answer);
        }
    }

    fn find_tool(&self, caller: &Caller, target: Target) -> Option<&Listing> {
        let listing = self.catalog.get(target);
        if listing.is_none() {
            self.workspace.secrecy.refresh();
            let mut name = format!("{:.4096}", target.name());
            self.record_masker().mask(&mut name);
            self.record(&Record::invalid(caller, &format!("unknown tool {name:.64}")));
        }
        listing
    }

    fn record_masker(&self) -> RecordMasker<'_> {
        RecordMasker::new(self.workspace.secrecy.masker(Origin::Message))
    }

    fn open_record<'a>(
        &'a self,
        caller: &'a Caller,
        listing: &'a Listing,
        arguments: &Value,
        in_force: &'a InForce,
    ) -> CallRecorder<'a> {
        let recorder = CallRecorder::new(
            Some(&self.log),
            caller,
            &listing.definition.name,
            listing.for_the_log(arguments),
            in_force.policy.digest(),
        )
        .masked_by(self.record_masker());
        if let Some(draft) = &in_force.trial {
            recorder.set_trial_policy(draft.digest());
        }
        if let Some(method) = listing.method {
            recorder.set_method(method.name());
        }
        if listing.runs_command() {
            recorder.set_sandbox_tier(self.executors.sandbox.settings.tier.name());
        }
        recorder
    }

    fn approval_request<'a>(
        &'a self,
        caller: &'a Caller,
        listing: &'a Listing,
        arguments: &'a Value,
        policy: &'a Policy,
    ) -> CallRequest<'a> {
        let call = approval::Call {
            caller,
            tool: listing.method.map_or(&listing.definition.name, |method| method.name()),
            is_command: listing.runs_command(),
            arguments,
            policy,
            roots: self.workspace.boundary.roots(),
        };
        CallRequest::new(&self.approvals, call, self.limits.approval_time)
    }

    fn run_tool(&self, listing: &Listing, access: &Access, arguments: &Value) -> Outcome<Value> {
        // A command has had its effects, so it is never run twice.
        let mut reruns_left = if listing.runs_command() { 0 } else { MAX_RERUNS };
        loop {
            match listing.run(access, arguments, &self.executors) {
                Err(failure) if failure.is_name_taken && reruns_left > 0 => reruns_left -= 1,
                result => return result,
            }
        }
    }
}

fn catch_panic<T>(steps: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(steps)).unwrap_or_else(|_| {
        Err(Code::Internal.because(
            "panic",
            "fsgate hit a bug of its own. Please report it with this call's id.",
        ))
    })
}
